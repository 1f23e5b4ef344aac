def decide(state):
    slack = state["hours_left"] - state["work_left"]
    if state["running"] == "on_demand" or slack <= 2 * state["restart"]:
        return "on_demand"
    return "spot"
