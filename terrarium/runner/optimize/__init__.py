"""Execute a single run for `optimize` and the Python API, and test its gain over the seed."""
