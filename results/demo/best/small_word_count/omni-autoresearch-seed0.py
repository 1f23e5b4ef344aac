def count_words(text):
    """Counts the number of words in a text."""
    words = text.lower().split()
    return len(words)
