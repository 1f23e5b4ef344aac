"""An example is a list of nouns. Its score is the percentage that get the right plural."""

from typing import Any

from terrarium import call_python


def evaluate(candidate: str, example: dict[str, Any]) -> tuple[float, dict[str, str]]:
    plurals: dict[str, str] = example["plurals"]
    calls = call_python(candidate, "plural", [[word] for word in plurals], seconds=2)
    misses = [
        call.error or f"plural({word!r}) gave {call.value!r:.40}, expected {expected!r}"
        for (word, expected), call in zip(plurals.items(), calls, strict=True)
        if call.value != expected
    ]
    right = len(plurals) - len(misses)
    lines = [f"{right} of {len(plurals)} are right.", *list(dict.fromkeys(misses))[:3]]
    return 100 * right / len(plurals), {"feedback": "\n".join(lines)}
