description: A regular expression for e-mail addresses.
objective: >-
  Write find_emails(text), which uses a regular expression to return all the email addresses in the text.
seed: seed.py
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
stop_at_score: 100
