import re


def syllables(word):
    groups = len(re.findall("[aeiouy]+", word))
    return max(1, groups - (word.endswith("e") and not word.endswith("le")))
