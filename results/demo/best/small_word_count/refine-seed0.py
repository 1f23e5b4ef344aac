import string
def count_words(text):
    # Remove punctuation and convert text to lowercase
    text = text.translate(str.maketrans('', '', string.punctuation)).lower()
    
    return sum(1 for word in text.split() if word.isalpha())
