def longest_run(items):
    return 1
