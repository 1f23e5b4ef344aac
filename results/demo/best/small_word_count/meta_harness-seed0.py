# Changes suggested by protocol.md
def count_words(text):
    return sum(1 for word in text.split() if word in word_stopwords)

# or alternatively
def count_words(text):
    return sum(1 for word in text.split() if any(word not in word_stopwords for word in text.lower().split()))

# or alternatively
def count_words(text):
    return sum(1 for word in text.split() if any(word not in word_stopwords for word in text.split() if word in text.lower().split()))

# or else
def count_words(text):
    return len(text.lower().split())
