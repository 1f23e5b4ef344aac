"""Templates for new engines and tasks, and the contract checks that they must pass."""
