description: A bandit policy chosen on one noisy game, so its selection score flatters it.
objective: >-
  Write play(pull, arms, rounds). pull(arm), for an arm from 0 to arms - 1, returns 1 with that arm's unknown
  probability and otherwise 0. Collect as much as you can in `rounds` pulls.
background: >-
  There are 5 arms and 100 rounds, and the score is the total collected. Every evaluation is a new game with
  new probabilities, so the same code scores differently each time.
seed: seed.py
evaluator: evaluate.py
requirements: [numpy, scipy]
train: train.jsonl
test: test.jsonl
range: [0, 100]
suites: [applied]
