def hash_key(key):
    return len(key)
