description: An eviction policy for a small cache under popular keys, scans, loops and shifts.
objective: >-
  Write evict(requests, cached), which returns the key to drop from a full cache. Get as many hits as you can.
background: >-
  The cache holds 24 keys, which are integers. evict is called at each miss once the cache is full. `requests`
  lists the keys asked for since the last call, and ends with the one that missed, which always enters the
  cache. `cached` lists the keys in the order in which they entered. Globals last for one trace of 800
  requests. The score is the percentage achieved of the hits that are possible with hindsight. Use the Python
  standard library only, and at most 3 seconds of CPU time a trace.
seed: seed.py
evaluator: evaluate.py
train: train.jsonl
val: val.jsonl
test: test.jsonl
range: [0, 100]
deterministic: true
suites: [applied]
