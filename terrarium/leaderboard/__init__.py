"""`publish`, `submit` and `verify`: a leaderboard that others can join and check."""
