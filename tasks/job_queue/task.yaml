description: A rule that orders jobs with deadlines on one machine. Small enough for the embedded model.
objective: >-
  Write priority(hours, fine, deadline), which returns a number. One machine runs jobs in order of highest
  priority. A job takes `hours`, and costs `fine` for each hour that it ends after its deadline. Pay the least.
seed: seed.py
evaluator: evaluate.py
range: [0, 100]
deterministic: true
