def perimeter(a, b):
    return a + b
