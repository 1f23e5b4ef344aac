description: A likeness of words that corrects typing errors.
objective: >-
  Write similarity(a, b), which returns a number that is higher when two words are more alike. A misspelt
  word, such as "stnoe", is corrected to the most similar word, "stone".
seed: seed.py
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
stop_at_score: 100
