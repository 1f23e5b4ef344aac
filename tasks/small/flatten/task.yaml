description: Collect the numbers in nested lists and dicts.
objective: >-
  Write flatten(items), which returns a flat list of all the numbers in a nested list. For example, [1, [2,
  [3]], None, {"a": 4}] gives [1, 2, 3, 4].
seed: seed.py
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
stop_at_score: 100
