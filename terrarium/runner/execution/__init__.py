"""Execute one run: start its stages, supervise their engines, and record the result."""
