type: default
checker: chk.cc
time: 2s
memory: 256m
subtasks:
  - score: 100
    n_cases: 4
