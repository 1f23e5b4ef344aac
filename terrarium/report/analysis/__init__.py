"""The leaderboard, pairwise comparisons, curves, notes and verdict, computed from `Records`."""
