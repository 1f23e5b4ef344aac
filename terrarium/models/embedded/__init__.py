"""A small open model, served on the CPU by llama.cpp."""
