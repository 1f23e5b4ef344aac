def forecast(sales):
    early, late = sum(sales[:3]) / 3, sum(sales[3:]) / 3
    return late * (late / early) ** (2 / 3)
