"""Redact the candidate's output from a checker's message, since that output could reveal a hidden case."""

import re
from collections.abc import Collection

from terrarium.task.frontier.checker import WORD

PLACEHOLDER = "..."
MAX_NUMBERS = 6
MAX_CONSECUTIVE_NUMBERS = 3
MAX_SEGMENT_LENGTH = 32
NUMBER = re.compile(r"\d+(?:\.\d+)?")
QUOTED_VALUE = re.compile(r"""(?<!\w)(["'])(?:(?!\1).)*\d(?:(?!\1).)*(\1|$)""")
# The feedback reports the ratio separately.
SCORE = re.compile(r"^points \S+ ?|\bRatio(Unbounded)?: \S+ ?")


def redact_message(message: str, vocabulary: Collection[str]) -> str:
    """Keep only the words in `vocabulary`, and a few numbers between them, such as an index or a value."""
    message = "".join(filter(str.isprintable, " ".join(message[:1000].split())))
    message = QUOTED_VALUE.sub(rf"\1{PLACEHOLDER}\1", SCORE.sub("", message))
    message = WORD.sub(lambda word: word[0] if word[0] in vocabulary else PLACEHOLDER, message)
    parts, total_number_count = re.split(f"({WORD.pattern})", message), 0
    for index in range(0, len(parts), 2):
        segment_number_count = len(NUMBER.findall(parts[index]))
        total_number_count += segment_number_count
        if (
            segment_number_count > MAX_CONSECUTIVE_NUMBERS
            or (segment_number_count and total_number_count > MAX_NUMBERS)
            or len(parts[index]) > MAX_SEGMENT_LENGTH
        ):
            parts[index] = f" {PLACEHOLDER} "
    return "".join(parts).strip(" ,;")
