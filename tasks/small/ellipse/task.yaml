description: A formula for the perimeter of an ellipse.
objective: >-
  Write perimeter(a, b), a short formula that estimates the perimeter of an ellipse with semi-axes a and b.
seed: seed.py
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
stop_at_score: 100
