first = {}


def decide(state):
    """Spend the slack evenly, so that spot machines can still be used late in the job."""
    slack, restart = state["hours_left"] - state["work_left"], state["restart"]
    share = first.setdefault("share", slack / state["work_left"])
    on_spot = state["running"] == "spot" and state["spot_available"]
    if on_spot and slack - state["restart_left"] >= restart:
        return "spot"
    if slack <= 2 * restart:
        return "on_demand"
    if state["spot_available"]:
        return "spot"
    behind = slack < 2 * restart + 0.5 * share * state["work_left"]
    return "on_demand" if behind or state["running"] == "on_demand" else "wait"
