description: The number of days in a month.
objective: >-
  Write days_in_month(year, month), which returns the number of days in that month. January is 1. Mind leap
  years.
seed: seed.py
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
stop_at_score: 100
