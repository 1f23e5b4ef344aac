description: A SQLite query that filters a library's loans.
objective: >-
  Write a SQLite query on loans(id, days, returned, kind). Select the id of each overdue loan: returned is
  0, and days is over 14, or over 7 if kind is 'film'.
seed: seed.sql
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
stop_at_score: 100
