"""The full text of the recorded requests, so that a failing golden test can show what changed.

A record holds only hashes. The texts are compressed, since they repeat the same prompts many times.
"""

import difflib
import hashlib
import json
import lzma

FIELDS = ("messages", "tools", "tool_choice", "temperature", "top_p", "seed")


def serialize_requests(requests):
    return sorted(json.dumps([request.get(field) for field in FIELDS]) for request in requests)


def hash_requests(texts):
    """Return a short hash of each request, in an order that does not depend on timing."""
    return " ".join(sorted(hashlib.sha256(text.encode()).hexdigest()[:4] for text in texts))


def write_requests(file, texts):
    file.write_bytes(lzma.compress("\n".join(texts).encode()))


def read_requests(file):
    return lzma.decompress(file.read_bytes()).decode().splitlines()


def describe_change(old_texts, new_texts):
    """Return the diff between the shortest new request and the most similar recorded one."""
    added = [text for text in new_texts if text not in old_texts]
    removed = [text for text in old_texts if text not in new_texts]
    new_lines = _format_lines(min(added, key=len)) if added else []
    old_lines = min(map(_format_lines, removed), key=lambda lines: len({*lines} ^ {*new_lines}), default=[])
    diff = difflib.unified_diff(old_lines, new_lines, "recorded request", "current request", lineterm="")
    counts = f"{len(added)} of {len(new_texts)} requests are new; {len(old_texts)} are recorded"
    return "\n".join([counts, *diff])


def _format_lines(text):
    request = dict(zip(FIELDS, json.loads(text), strict=True))
    return json.dumps(request, indent=1, ensure_ascii=False).replace("\\n", "\n").splitlines()
