description: A derivative-free optimizer for a family of shifted and rotated functions.
objective: >-
  Write minimize(f, dimensions, budget), a derivative-free optimizer. f takes a list of `dimensions` numbers
  from -5 to 5 and returns a number of at least 0. Reach as low a value as you can in `budget` calls of f.
background: >-
  The functions are shifted and rotated, and each has a minimum of 0. Some are badly scaled, not smooth, or
  full of local minima. The lowest value that f returned counts; what minimize returns is ignored. The score
  is 100 for a value 10^8 times below that at the origin, and in proportion for fewer powers of ten. Points
  are clipped to the bounds, and a call past the budget ends the search. Use at most 5 seconds of CPU time.
  Do not use the clock or the system's entropy; `random` and `numpy.random` are seeded for you.
seed: seed.py
evaluator: evaluate.py
requirements: [numpy, scipy]
train: train.jsonl
val: val.jsonl
test: test.jsonl
range: [0, 100]
deterministic: true
suites: [applied]
