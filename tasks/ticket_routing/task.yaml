description: A prompt that routes support tickets by house rules, which only feedback reveals.
objective: >-
  Write a prompt under which the model names the right queue for a support ticket. The queues and the rules
  for choosing among them must be learnt from the expected answers.
prompt: Which team should handle this support ticket?
train: train.csv
val: val.csv
test: test.csv
input: ticket
expected: queue
scorer: exact
temperature: 0
stop_at_score: 1
suites: [applied]
