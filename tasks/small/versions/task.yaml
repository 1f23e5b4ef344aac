description: Pick the latest of some version numbers.
objective: >-
  Write latest(versions), which returns the highest version in a list of strings. For example, ["1.9",
  "1.10", "1.2"] gives "1.10".
seed: seed.py
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
stop_at_score: 100
