description: Pack 26 circles into the unit square with the largest sum of radii.
objective: >-
  Write pack(), which returns 26 circles as [x, y, radius] that lie inside the unit square and do not
  overlap. Maximize the sum of the radii.
background: >-
  The check is exact, with no tolerance: shrink radii a little to stay clear of rounding. The code runs for
  at most 30 seconds of CPU time. Do not use the clock or the system's entropy; `random` and `numpy.random`
  are seeded for you.
seed: seed.py
evaluator: evaluate.py
requirements: [numpy, scipy]
# The best sum known is just under 2.636.
range: [0, 2.636]
deterministic: true
suites: [applied]
