description: Finish a job by its deadline on cheap machines that can vanish at any hour.
objective: >-
  Write decide(state), which is called once an hour and returns "spot", "on_demand" or "wait". Finish the job
  by its deadline at the lowest cost.
background: |
  An hour costs 1 on a spot machine and 3 on demand. Waiting is free and gives up the machine. Spot machines
  come and go; asking for one when there is none is the same as waiting. Every new machine first spends
  `restart` paid hours that do no work.

  state is a dict:
  - work_left, hours_left: hours of work to do, and hours until the deadline
  - spot_available: whether there is a spot machine this hour
  - running: "spot" or "on_demand" if that is what ran last hour, else "wait"
  - restart: the hours that a new machine needs; restart_left: those that the running one still needs

  The score is the percentage achieved of the saving, against running on demand throughout, that is possible
  with hindsight. A missed deadline scores 0. Globals last for one job.
seed: seed.py
evaluator: evaluate.py
requirements: [numpy, scipy]
train: train.jsonl
val: val.jsonl
test: test.jsonl
range: [0, 100]
deterministic: true
suites: [applied]
