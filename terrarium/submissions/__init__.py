"""The files of a leaderboard directory. docs/leaderboard.md describes them."""
