description: Find the host name in a URL.
objective: >-
  Write host(url), which returns the host name of a URL in lower case, without "www." or a port. For
  example, "https://www.shop.example:80/cart" gives "shop.example".
seed: seed.py
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
stop_at_score: 100
