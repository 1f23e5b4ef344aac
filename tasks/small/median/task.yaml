description: The median of readings, some of which are missing.
objective: >-
  Write median(values), which returns the median of a list of numbers. Ignore any None in the list. If no
  number is left, return None.
seed: seed.py
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
stop_at_score: 100
