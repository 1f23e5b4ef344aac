description: Find the formula behind measured stopping distances.
objective: >-
  Write distance(speed), a formula for the metres that a car needs to stop. Measured: speed 10 needs 18,
  speed 20 needs 52, and speed 40 needs 168.
seed: seed.py
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
stop_at_score: 100
