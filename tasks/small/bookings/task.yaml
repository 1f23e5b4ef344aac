description: A greedy rule that accepts bookings of one room.
objective: >-
  Write priority(start, end, pay), which returns a number. Bookings of one room are accepted in order of
  highest priority, unless they overlap. Earn the most pay.
seed: seed.py
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
