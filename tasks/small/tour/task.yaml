description: The cost that steers a nearest-neighbour tour.
objective: >-
  Write cost(dx, dy, home), which returns a number. A courier always goes next to the stop with the lowest
  cost. That stop is dx east and dy north of him, and at distance `home` from the depot. Make the round trip
  short.
seed: seed.py
evaluator: ../evaluate.py
range: [0, 100]
bounds: [0, 100]
deterministic: true
