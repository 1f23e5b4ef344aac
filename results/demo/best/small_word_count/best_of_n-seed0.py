import re

def count_words(text):
    """
    Count the number of words in the text.

    Numbers and punctuation are not characters that should be counted as words.
    Non-alphanumeric characters and hyphens are ignored.

    :param text: the input text.
    :type text: str
    :return: the number of words in the text.
    :rtype: int
    """
    text = re.sub(r'[^\w\s]', '', text)
    words = text.split()
    return len(words)
