description: Predict the next value of a series.
objective: >-
  Write forecast(sales), which predicts the next number in a list of six sales figures. Sales follow a
  trend, with some noise.
seed: seed.py
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
