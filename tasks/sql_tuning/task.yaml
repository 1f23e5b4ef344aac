description: Rewrite a slow SQLite report so that it gives the same rows with less work.
objective: >-
  Rewrite this SQLite query so that it returns the same rows, in the same order, in fewer steps of SQLite's
  virtual machine. The candidate is one SELECT statement.
background: |
  customers(id INTEGER PRIMARY KEY, name TEXT, region TEXT)
  orders(id INTEGER PRIMARY KEY, customer_id INTEGER, placed TEXT, status TEXT, total INTEGER, discount INTEGER)
  refunds(order_id INTEGER)

  The only index is on orders(placed), which holds dates such as '2024-03-31'. orders.discount and
  refunds.order_id can be NULL, and an order can have several refunds. Each example is another database.

  The score is log2(1 + speed-up), so the original query scores 1. Wrong rows score 0.
seed: seed.sql
evaluator: evaluate.py
train: train.jsonl
val: val.jsonl
test: test.jsonl
range: [0, 10]
deterministic: true
suites: [applied]
