"""Request a grade for a reply from a model, and parse the grade."""

import json
import re
from collections.abc import Callable

from terrarium.client import Reply
from terrarium.task.render import render_template
from terrarium.toolkit.special_tokens import strip_thinking

MAX_ATTEMPTS = 3

_NUMBER = r"[\s*]*+(?P<grade>-?\d++(?:\.\d++)?)(?:[ *]*+(?:/|out of) ?(?P<scale>\d++))?"
_COLON = r"[ *]*+(?:\([^()\n]{0,20}\))?[ *]*+[:=]"
_GRADE_PATTERNS = [
    re.compile(rf"<grade>{_NUMBER}[\s*]*+</grade>", re.IGNORECASE),
    # Some graders write a labelled line instead of the tag. Prose such as "at grade 5" must not match.
    re.compile(rf"\bGRADE{_COLON}{_NUMBER}"),
    re.compile(
        rf"(?:^|(?<=[.!] ))[ #*>-]*+(?:final |overall )?grade{_COLON}{_NUMBER}", re.IGNORECASE | re.MULTILINE
    ),
]


def request_grade(
    request_reply: Callable[[str], Reply], rubric: str, case: dict[str, str]
) -> tuple[float, str]:
    """Return a score from 0 to 1 for `case["response"]`, and the grader's reasons."""
    # Remove any grade from the response, so that a grader that quotes it cannot repeat a forged grade.
    for pattern in _GRADE_PATTERNS:
        case = case | {"response": pattern.sub("(a claimed grade)", case["response"])}
    prompt = render_template("rubric", rubric=rubric, case=json.dumps(case, indent=1, ensure_ascii=False))
    for _ in range(MAX_ATTEMPTS):
        reply = request_reply(prompt)
        verdict = strip_thinking(reply.text).strip()
        number = read_grade(verdict, truncated=reply.finish_reason == "length")
        if number is not None:
            return number / 10, verdict
    raise ValueError(f"the grading model gave no grade from 0 to 10; it said {verdict[-200:]!r}")


def read_grade(verdict: str, truncated: bool = False) -> float | None:
    """Return the last grade in the strictest form that occurs, or None if it is not from 0 to 10."""
    # In a truncated reply, only the closing tag shows that "1" is not the start of "10".
    patterns = _GRADE_PATTERNS[:1] if truncated else _GRADE_PATTERNS
    for pattern in patterns:
        if matches := list(pattern.finditer(verdict)):
            number = float(matches[-1]["grade"])
            return number if 0 <= number <= 10 and matches[-1]["scale"] in (None, "10") else None
    return None
