description: Count the words in a line.
objective: >-
  Write count_words(text), which returns the number of words in the text. Numbers and punctuation are not
  words.
seed: seed.py
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
stop_at_score: 100
suites: [demo]
