def plural(word):
    return word
