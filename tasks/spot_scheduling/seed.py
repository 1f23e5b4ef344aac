def decide(state):
    if state["spot_available"] and state["running"] != "on_demand":
        return "spot"
    return "on_demand"
