description: A hash function that keeps similar keys apart.
objective: >-
  Write hash_key(key), which returns an integer made from the characters of a string, with ord(). Different
  keys, such as "ab1" and "ba1", should get different numbers.
seed: seed.py
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
stop_at_score: 100
