def priority(hours, fine, deadline):
    return fine / hours
