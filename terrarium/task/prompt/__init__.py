"""Tasks whose candidate is a prompt, scored on a file of cases."""
