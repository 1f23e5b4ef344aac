description: Read an amount of money from text.
objective: >-
  Write parse_price(text), which returns the price as a float. For example, "$1,200.50" gives 1200.5, "8
  USD" gives 8.0 and "3k" gives 3000.0.
seed: seed.py
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
stop_at_score: 100
