description: Turn titles into URL slugs, learning the rules from feedback. Small enough for the embedded model.
objective: >-
  Write slugify(title), which returns a URL slug: lowercase ASCII words joined by single hyphens, with no
  punctuation. For example, "Hello,  World!" becomes "hello-world".
seed: seed.py
evaluator: evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
stop_at_score: 100
