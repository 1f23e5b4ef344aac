description: The longest run of equal values in a list.
objective: >-
  Write longest_run(items), which returns the length of the longest run of equal neighbours in a list. For
  example, [1, 2, 2, 2, 1] gives 3.
seed: seed.py
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
stop_at_score: 100
