def priority(hours, fine, deadline):
    return fine / hours / max(hours, deadline)
