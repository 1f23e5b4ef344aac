"""Extract the answer from a reply, in one order of precedence for every scorer."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from terrarium.task.prompt.answers import extract_last_box

MAX_STATEMENTS = 20
"""Only the last statements are tried, since a reply that repeats itself may have thousands."""

_STATEMENT_START = re.compile(
    r"\b(?:answer|label|choice|option)\b[*_\"']*+ ?(?::|\bis\b[*_]*+ ?:?)(?![*_]*+ ?(?:in)?correct\b)"
    r"|<answer>|^####(?= *+[^\sA-Za-z]| *+[A-Z]$)|^#++ *+\**(?:final )?answer\**$|答案[是为]?[:\uff1a]?",
    re.IGNORECASE | re.MULTILINE,
)
_STATEMENT = re.compile(
    r"[\s*_]*+(?P<text>\$\$.{1,2000}?\$\$|\\\[.{1,2000}?\\\]|[^\n]{0,2000}?(?=[.!]\**+(?:\s|\Z)|[\u3002\n]|</answer>|\Z))",
    re.DOTALL,
)
_JSON_STRING = re.compile(r'\s*+"(?P<text>[^"\n]{1,2000}+)"(?=\s*+(?:}|,\s*+"[^"\n]++"\s*+:))')

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class AnswerReader(Generic[Answer]):
    """How one scorer reads each source of an answer. A function returns None if its text holds none."""

    read_box: Callable[[str], Answer | None]
    read_statement: Callable[[str], Answer | None]
    read_reply: Callable[[str], Answer | None]

    def extract(self, reply: str) -> Answer | None:
        r"""Return the answer in the last `\boxed{}`, or else in the last statement, or else in the reply.

        A statement is the rest of the sentence after a marker such as "Answer:" or "the answer is".
        """
        box = extract_last_box(reply)
        sources = [(self.read_box, box)] if box else []
        sources += [(self.read_statement, statement) for statement in _iter_statements(reply)]
        answers = (read(text) for read, text in [*sources, (self.read_reply, reply)])
        return next((answer for answer in answers if answer is not None), None)


def _iter_statements(reply: str) -> Iterator[str]:
    """Yield the statements of `reply`, from the last to the first."""
    for marker in reversed(list(_STATEMENT_START.finditer(reply))[-MAX_STATEMENTS:]):
        statement = _JSON_STRING.match(reply, marker.end()) or _STATEMENT.match(reply, marker.end())
        if not statement:
            continue
        starts_numbered_list = statement["text"] == "1" and "\n2. " in reply[statement.end() :]
        if not starts_numbered_list:
            yield statement["text"].strip(" *_")
