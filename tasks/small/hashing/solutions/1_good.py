def hash_key(key):
    number = 0
    for character in key:
        number = number * 37 + ord(character)
    return number
