"""Fill the gaps that a reply marks as unchanged, such as `# ... rest of the code ...`, from the parent."""

import ast
import re
import warnings
from itertools import accumulate, pairwise

from terrarium.toolkit.reading.ambiguity import AmbiguousReply

_REST = (
    r"(?:(?:the )?(?:rest|remainder)(?: of(?: [\w.`()]++){1,4}?)?|everything else"
    r"|(?:all |the )?(?:other|remaining|existing|previous)(?: \w++){1,2}?)"
)
_UNCHANGED = r"(?:(?:is|are|remains?|stays?) )?(?:unchanged|(?:the )?same(?: as before)?|as before|omitted)"
_UNCHANGED_STATEMENT = re.compile(rf"\b{_REST} {_UNCHANGED}\b", re.IGNORECASE)
_ELISION = re.compile(
    rf"\W*+(?:{_REST} \(?{_UNCHANGED}|same as before|rest of (?:the |your )?(?:code|file|program|prompt))\W*+"
    r"|[^\w.…]*+(?:\.\.\.|…).{0,80}\b(?:unchanged|as before|existing code|rest of|the same)\b.{0,40}",
    re.IGNORECASE,
)
_PLACEHOLDER = re.compile(
    r"[\s*_>-]*+(?:[\[(<{#]|/[/*])|.*?(?:\.\.\.|…|\bof (?:the |your )?(?:prompt|instructions)\b)",
    re.IGNORECASE,
)
_DEFINITION = re.compile(r"(?:def|class|fn|func|function) |\w[\w:<>*& ]*+\(.*\) ?\{")


def fill_elisions(parent: str, text: str, prose: str, language: str) -> str:
    """Return `text` with its elisions filled from `parent`. Raise `AmbiguousReply` if that is not exact.

    `prose` is the reply around `text`. `language` is empty unless the candidate is a program.
    """
    filled = _fill_gaps(parent, text, prose, language)
    if filled is None:
        raise AmbiguousReply("it omits text as unchanged, and that text cannot be located in the current one")
    return filled


def _fill_gaps(parent: str, text: str, prose: str, language: str) -> str | None:
    old, new = parent.splitlines(), text.splitlines()
    parent_lines = {line.strip() for line in old}
    gaps = [i for i, line in enumerate(new) if _ELISION.fullmatch(line) and line.strip() not in parent_lines]
    if gaps:
        quoted = _mark_quoted_lines(new, language)
        # A prompt may well say that the rest is unchanged, so there only a placeholder is a gap.
        gaps = [
            i
            for i in gaps
            if (language or _PLACEHOLDER.match(new[i])) and not _is_quoted_text(new, i, quoted, parent_lines)
        ]
    if not gaps:
        if not _UNCHANGED_STATEMENT.search(prose):
            return text
        # Models say this of a whole program too.
        return _replace_definitions(parent, text) or (text if 2 * len(text) >= len(parent) else None)
    pieces = [new[start + 1 : end] for start, end in pairwise([-1, *gaps, len(new)])]
    outermost = not any(new[gap][0].isspace() for gap in gaps)
    partial_text = "\n".join(line for piece in pieces for line in piece)
    filled = (outermost and _replace_definitions(parent, partial_text)) or _fill_between_anchors(old, pieces)
    is_complete = filled == partial_text if filled else len(partial_text) >= len(parent)
    return text if is_complete and not language else filled


def _mark_quoted_lines(lines: list[str], language: str) -> list[bool]:
    """For each line, whether it is in a program's string, or in a prompt's code block."""
    marks = ('"""', "'''") if language else ("```", "~~~")
    return [bool(seen % 2) for seen in accumulate(sum(map(line.count, marks)) for line in lines)]


def _is_quoted_text(lines: list[str], index: int, quoted: list[bool], parent_lines: set[str]) -> bool:
    """Whether a line that looks like a gap is part of a quotation. Next to the parent's text, it is a gap."""
    adjacent_lines = (line.strip() for line in lines[max(index - 1, 0) : index + 2])
    return quoted[index] and not (
        _PLACEHOLDER.match(lines[index])
        and any(line in parent_lines and line.strip("`~\"'") for line in adjacent_lines)
    )


def _fill_between_anchors(old: list[str], pieces: list[list[str]]) -> str | None:
    """Join the pieces with the lines of `old` that lie between the lines on either side of each gap."""

    def find_anchor(lines: list[str], default: int) -> int | None:
        line = next(filter(str.strip, lines), None)
        return default if line is None else old.index(line) if old.count(line) == 1 else None

    filled, reached = list(pieces[0]), -1
    for before, after in pairwise(pieces):
        start, end = find_anchor(before[::-1], reached), find_anchor(after, len(old))
        if start is None or end is None or not reached <= start < end:
            return None
        filled += old[start + 1 : end] + after
        reached = end
    # A reply that drops a function may be leaving out more than it says.
    return None if any(_DEFINITION.match(line) for line in set(old) - set(filled)) else "\n".join(filled)


def _replace_definitions(parent: str, text: str) -> str | None:
    """Replace the parent's functions and classes with those in `text`, if it defines only a subset."""
    try:
        with warnings.catch_warnings(action="ignore"):
            old, new = ast.parse(parent).body, ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    imports = {ast.dump(node) for node in old if isinstance(node, ast.Import | ast.ImportFrom)}
    new = [node for node in new if ast.dump(node) not in imports]
    old_spans, new_spans = _locate_definitions(old), _locate_definitions(new)
    if (
        not new_spans
        or len(new_spans) != len(new)
        or not new_spans.keys() <= old_spans.keys()
        or len(new) + len(imports) >= len(old)
    ):
        return None
    lines, source = parent.split("\n"), text.split("\n")
    for name in sorted(new_spans, key=lambda name: -old_spans[name].start):
        lines[old_spans[name]] = source[new_spans[name]]
    return "\n".join(lines).rstrip("\n")


def _locate_definitions(nodes: list[ast.stmt]) -> dict[str, slice]:
    return {
        node.name: slice(
            min(start_node.lineno for start_node in (node, *node.decorator_list)) - 1, node.end_lineno
        )
        for node in nodes
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    }
