import re


def count_words(text):
    return len(re.findall(r"[A-Za-z]+(?:['-][A-Za-z]+)*", text))
