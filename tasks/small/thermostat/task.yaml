description: Three gains of a PID controller, as JSON.
objective: >-
  Tune the gains of a PID controller, as JSON with the numbers kp, ki and kd. It should heat an oven to its
  target quickly, without overshoot.
seed: seed.json
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
