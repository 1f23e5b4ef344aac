import re

def count_words(text):
    """
    Counts the number of words in the input text.

    Args:
        text (str): The input text.

    Returns:
        int: The number of words in the input text.
    """
    return len(re.split(r'\W+', text))
