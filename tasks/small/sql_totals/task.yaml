description: A SQLite query that totals each customer's orders.
objective: >-
  Write a SQLite query on orders(customer, amount, status). Return each customer and the sum of their
  amounts. Leave out orders whose status is 'cancelled'.
seed: seed.sql
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
stop_at_score: 100
