"""Tasks that are scored by their own `evaluate.py`."""
