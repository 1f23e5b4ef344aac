def priority(hours, fine, deadline):
    return -deadline
