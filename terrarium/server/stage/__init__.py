"""The state of one running stage: its budget, clock, replay position and work in flight."""
