description: Remove repeats from a list of tags.
objective: >-
  Write dedupe(tags), which returns the list of strings without duplicates, in the same order. "Red" and "
  red" are duplicates of "red". Keep the first.
seed: seed.py
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
stop_at_score: 100
