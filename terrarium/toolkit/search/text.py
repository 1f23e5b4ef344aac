"""Format results as text that fits the model's context window."""

import json
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from terrarium._util.formatting import truncate_text
from terrarium.contract import Task

CHARACTERS_PER_TOKEN = 3  # Low for prose, about right for code and numbers.


def get_max_prompt_tokens(task: Task) -> int:
    """Return the maximum prompt length in tokens, which leaves the rest of the window for the reply."""
    return task.context_tokens - min(task.max_output_tokens, task.context_tokens // 2)


def get_max_feedback_length(task: Task) -> int:
    """Return the maximum length in characters of a prompt's feedback, or of one tool's output."""
    return min(get_max_prompt_tokens(task) * CHARACTERS_PER_TOKEN // 4, 32_000)


def elide_middle(text: str, max_length: int) -> str:
    """Shorten `text` to about `max_length` characters. Both ends are kept, since an error is often last."""
    head_length = max_length * 2 // 3
    return truncate_text(text, max_length, end_lengths=(head_length, max_length - head_length))


def elide_evenly(texts: list[str], max_length: int) -> list[str]:
    """Divide `max_length` evenly among `texts`, giving the share that short texts do not use to long ones."""
    results = list(texts)
    for done_count, index in enumerate(sorted(range(len(texts)), key=lambda index: len(texts[index]))):
        share = max_length // (len(texts) - done_count)
        results[index] = elide_middle(texts[index], share)
        max_length -= min(share, len(texts[index]))
    return results


def format_excerpt(results: Sequence[str], max_length: int) -> str:
    """Join as many `results` as fit `max_length` at a useful length, and append the number omitted."""
    included_count = sum(
        total <= max_length for total in accumulate(min(len(result), 600) for result in results)
    )
    included = elide_evenly(list(results[: max(included_count, 2)]), max_length)
    omitted_count = len(results) - len(included)
    return "\n\n".join(
        [*included, f"[... {omitted_count} more results cut ...]"] if omitted_count else included
    )


def format_fields(fields: dict[str, Any]) -> str:
    """Return a `name: value` line for each field, with text left unescaped."""
    lines = []
    for name, value in fields.items():
        text = value.rstrip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(f"{name}:\n{text}" if "\n" in text else f"{name}: {text}")
    return "\n".join(lines)
