description: English plurals, with train, val and test words. Small enough for the embedded model.
objective: >-
  Write plural(word), which returns the plural of an English noun, such as cat: cats, box: boxes,
  city: cities, wolf: wolves.
seed: seed.py
evaluator: evaluate.py
train: train.jsonl
val: val.jsonl
test: test.jsonl
range: [0, 100]
bounds: [0, 100]
deterministic: true
stop_at_score: 100
