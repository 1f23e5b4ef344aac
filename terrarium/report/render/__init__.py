"""Output formats of a report: tables, figures, the HTML page and the terminal summary."""
