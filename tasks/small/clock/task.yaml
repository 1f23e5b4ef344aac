description: Write a number of seconds as a media player does.
objective: >-
  Write clock(seconds), which returns minutes and seconds as text: 75 gives "1:15", and 605 gives "10:05".
  From one hour on, 3675 gives "1:01:15".
seed: seed.py
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
stop_at_score: 100
