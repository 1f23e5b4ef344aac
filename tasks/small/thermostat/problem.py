"""The score is the mean closeness to the target over 60 steps. The heater is limited, and acts late."""

from statistics import fmean

from scoring import evaluator, settings

STEPS = 60


@evaluator
def evaluate(candidate: str) -> tuple[float, str]:
    kp, ki, kd = settings(candidate, ["kp", "ki", "kd"])
    element, total, heat = 0.0, 0.0, [0.0, 0.0]
    for _ in range(STEPS):
        total += (error := 1 - heat[-1])
        power = min(4, max(0, kp * error + ki * total - kd * (heat[-1] - heat[-2])))
        heat.append(heat[-1] + (element - heat[-1]) / 10)
        element += (power - element) / 4
    return fmean(max(0, 1 - abs(1 - each)) for each in heat[2:]), (
        f"The oven peaked at {max(heat):.0%} of its target, and ended at {heat[-1]:.0%}."
    )
