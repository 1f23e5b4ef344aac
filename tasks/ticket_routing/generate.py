"""Write the tickets: `python generate.py`. A ticket's queue follows from the facts that it is made of."""

import csv
import random
from pathlib import Path

SIZES = {"train": 24, "val": 24, "test": 48}
# Each split words a topic in its own way, so a prompt must state rules rather than quote tickets.
TOPICS = {
    "billing": [
        ["I was charged ${n} twice.", "My invoice shows ${n} too much."],
        ["Please refund my payment of ${n}.", "Why was my card billed ${n}?"],
        ["I paid ${n} by mistake.", "A fee of ${n} should not be on my bill."],
    ],
    "shipping": [
        ["My parcel is {n} days late.", "The courier has had my box for {n} days."],
        ["I have waited {n} days for the delivery.", "Tracking has not moved in {n} days."],
        ["After {n} days the package has not arrived.", "My order has been in transit for {n} days."],
    ],
    "account": [
        ["I forgot my password.", "I cannot log in."],
        ["The sign-in code never works.", "I need to change my user name."],
        ["My profile is locked.", "How do I reset my login?"],
    ],
    "bugs": [
        ["The app crashes when it starts.", "The search page shows an error."],
        ["The screen freezes when I save.", "The export button does nothing."],
        ["The site goes blank when I click Next.", "Uploads fail with a broken dialog."],
    ],
}
OPENINGS = ["", "Hello. ", "Hi there. ", "Good morning. "]
CLOSINGS = ["", " Thanks.", " Please help.", " Can you look into it?"]
THREATS = [" My lawyer will be in touch.", " I am ready to sue.", " I will take this to court."]


def queue(topic: str, number: int, threat: bool) -> str:
    if threat:
        return "legal"
    if topic == "billing" and number >= 500:
        return "finance"
    if topic == "shipping" and number > 14:
        return "claims"
    return topic


def ticket(rng: random.Random, wording: int, index: int) -> tuple[str, str]:
    topic, threat, large = list(TOPICS)[index % 4], index % 7 == 6, index // 4 % 2
    ranges = [(20, 450), (550, 990)] if topic == "billing" else [(2, 13), (16, 40)]
    number = rng.randint(*ranges[large])
    text = rng.choice(OPENINGS) + rng.choice(TOPICS[topic][wording]).format(n=number)
    return text + rng.choice(THREATS if threat else CLOSINGS), queue(topic, number, threat)


if __name__ == "__main__":
    for wording, (split, size) in enumerate(SIZES.items()):
        rng = random.Random(split)
        tickets: dict[str, str] = {}
        while len(tickets) < size:
            tickets.update([ticket(rng, wording, len(tickets))])
        with Path(__file__).with_name(f"{split}.csv").open("w") as file:
            csv.writer(file, lineterminator="\n").writerows([("ticket", "queue"), *tickets.items()])
