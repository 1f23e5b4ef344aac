"""Compare two texts by their vocabulary."""


def compute_similarity(first: str, second: str) -> float:
    """Return the Jaccard index of the whitespace-separated tokens of `first` and `second`."""
    first_tokens, second_tokens = set(first.split()), set(second.split())
    return len(first_tokens & second_tokens) / (len(first_tokens | second_tokens) or 1)


def contains_lines(container: str, text: str) -> bool:
    """Return whether `text` occurs in `container`, ignoring indentation and blank lines."""
    return _normalize_lines(text) in _normalize_lines(container)


def _normalize_lines(text: str) -> str:
    return "\n".join(filter(None, map(str.strip, text.split("\n"))))
