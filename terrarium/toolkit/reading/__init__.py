"""Read a model's reply as a candidate, as no candidate, or as ambiguous."""
