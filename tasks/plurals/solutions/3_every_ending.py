import re

RULES = [
    ("sis$", "ses"),
    ("(s|x|ch|sh)$", r"\1es"),
    ("([^aeiou])y$", r"\1ies"),
    ("(l|ea|oa)f$", r"\1ves"),
    ("ife$", "ives"),
    ("man$", "men"),
    ("$", "s"),
]


def plural(word):
    return next(re.sub(ending, new, word) for ending, new in RULES if re.search(ending, word))
