description: A greedy rule for a knapsack with two limits. Small enough for the embedded model.
objective: >-
  Write priority(value, weight, volume), which returns a number. Items are packed in order of highest
  priority while they fit. The bag holds weight 300 and volume 100. Pack the most total value.
seed: seed.py
evaluator: evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
