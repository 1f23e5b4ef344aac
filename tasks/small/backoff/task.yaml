description: How long to wait before each retry.
objective: >-
  Write delay(attempt), which returns the seconds to wait before retry number `attempt` (1 to 10). Outages
  last from 1 to 1000 seconds. Reconnect soon after the outage ends, and before the retries run out.
seed: seed.py
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
