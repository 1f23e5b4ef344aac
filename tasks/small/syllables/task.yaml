description: Estimate the syllables of an English word.
objective: >-
  Write syllables(word), which estimates the number of syllables in an English word from its vowels. For
  example, "rain" has 1, "stone" has 1 and "table" has 2.
seed: seed.py
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
stop_at_score: 100
