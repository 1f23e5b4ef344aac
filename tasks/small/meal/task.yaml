description: Portions that meet three nutritional targets, as JSON.
objective: >-
  Choose the grams of rice, beans and cheese in a meal, as JSON with three numbers. It should have 30 g of
  protein, 90 g of carbohydrate and 20 g of fat.
seed: seed.json
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
suites: [demo]
