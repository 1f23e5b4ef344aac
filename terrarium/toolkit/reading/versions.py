"""Select the block that is the new version of a text, among drafts, quotes, excerpts and examples."""

import re
from collections.abc import Callable

from terrarium.toolkit.languages import detect_language, is_code, parse_language_tag
from terrarium.toolkit.reading.ambiguity import AmbiguousReply
from terrarium.toolkit.reading.definitions import Outline
from terrarium.toolkit.reading.similarity import compute_similarity, contains_lines
from terrarium.toolkit.replies import Block

MAX_BLOCKS = 50
"""Only this many of the longest blocks are compared, since each pair is."""

_ANNOUNCES_PARENT = re.compile(r"\b(?:before|old|original|current|previous)\b", re.IGNORECASE)
_ANNOUNCES_EXAMPLE = re.compile(
    r"\b(?:examples?|e\.g|sample|usage|use it|try it|outputs?|prints?|gives?|repl(?:y|ies)|results?)\b",
    re.IGNORECASE,
)
_ANNOUNCES_REVISION = re.compile(
    r"\b(?:new|final|improved|revised|updated|corrected|fixed|better|shorter|rather|instead|second|after"
    r"|complete|full)\b",
    re.IGNORECASE,
)


def select_version(parent: str, blocks: list[Block], language: str, suffix: str) -> Block:
    """Return the block that replaces `parent`. Raise `AmbiguousReply` if several could."""
    if len(blocks) > MAX_BLOCKS:
        indices = sorted(range(len(blocks)), key=lambda index: len(blocks[index].text))[-MAX_BLOCKS:]
        blocks = [blocks[index] for index in sorted(indices)]
    if language:
        blocks = _filter_or_keep(blocks, lambda block: _get_language(block) == language or not block.info)
    blocks = _filter_or_keep(blocks, lambda block: bool(block.text.strip()) or not block.is_complete)
    if language:
        return _select_program(parent, blocks, language)
    blocks = _filter_by_tag(parent, _drop_quotes(parent, blocks), suffix)
    if not parent and all(is_code(_get_language(block)) for block in blocks):
        return _select_program(parent, blocks, _get_language(blocks[0]))
    return _select_text(parent, blocks)


def _select_program(parent: str, blocks: list[Block], language: str) -> Block:
    """Return the last complete program of at least half the maximum length: drafts precede it."""
    parent_outline = Outline.from_source(parent, language)
    outlines = {block: Outline.from_source(block.text, language) for block in blocks}
    programs = _filter_or_keep(blocks, lambda block: bool(block.info) or _get_language(block) == language)
    programs = _filter_or_keep(programs, lambda block: not outlines[block].is_excerpt_of(parent_outline))
    if parent_outline.names:
        programs = _filter_or_keep(programs, lambda block: bool(outlines[block].names))
    programs = _drop_quotes(parent, programs)

    def is_excerpt(block: Block) -> bool:
        return any(
            contains_lines(other.text, block.text)
            or (
                outlines[block].names < outlines[other].names
                and outlines[block].is_excerpt_of(outlines[other])
            )
            for other in programs
            if len(other.text.strip()) > len(block.text.strip())
        )

    programs = _filter_or_keep(programs, lambda block: not (block.is_complete and is_excerpt(block)))
    max_length = max(len(block.text) for block in programs)
    selected = [block for block in programs if 2 * len(block.text) >= max_length][-1]
    _check_no_continuation(parent, selected, blocks, outlines)
    return selected


def _check_no_continuation(
    parent: str, selected: Block, blocks: list[Block], outlines: dict[Block, Outline]
) -> None:
    """Refuse a program that another block completes or corrects."""
    outline, position = outlines[selected], blocks.index(selected)
    for index, block in enumerate(blocks):
        is_quotation = contains_lines(selected.text, block.text) or contains_lines(parent, block.text)
        if is_quotation or not block.is_complete:
            continue
        names = outlines[block].names
        if needed := sorted(names & outline.unbound_calls):
            raise AmbiguousReply(f"the program is split over several blocks: `{needed[0]}` is in another one")
        if index > position and (redefined := sorted(names & outline.names)):
            raise AmbiguousReply(f"a later block defines `{redefined[0]}` again, differently")


def _select_text(parent: str, blocks: list[Block]) -> Block:
    blocks = _filter_or_keep(blocks, lambda block: not _is_example(block))
    blocks = _filter_or_keep(blocks, lambda block: not _is_quotation(block, blocks))
    *drafts, last = blocks
    if not last.is_complete or all(block.text.strip() == last.text.strip() for block in drafts):
        return last
    is_contained = any(contains_lines(block.text, last.text) for block in drafts)
    is_redraft = compute_similarity(drafts[-1].text, last.text) >= 0.3
    if not is_contained and (is_redraft or _ANNOUNCES_REVISION.search(last.heading)):
        return last
    similar = [block for block in blocks if compute_similarity(parent, block.text) >= 0.3]
    if len(similar) != 1:
        raise AmbiguousReply(f"it has {len(blocks)} blocks, and any of them could be the new version")
    return similar[0]


def _is_example(block: Block) -> bool:
    return bool(_ANNOUNCES_EXAMPLE.search(block.heading)) and not _ANNOUNCES_REVISION.search(block.heading)


def _is_quotation(block: Block, blocks: list[Block]) -> bool:
    """Return whether `block` repeats a part of a longer block, and is not announced as a revision."""
    longer_texts = (other.text for other in blocks if len(other.text.strip()) > len(block.text.strip()))
    is_contained = block.is_complete and any(contains_lines(text, block.text) for text in longer_texts)
    return is_contained and not _ANNOUNCES_REVISION.search(block.heading)


def _drop_quotes(parent: str, blocks: list[Block]) -> list[Block]:
    """Drop copies of `parent`, unless the other blocks are too short to replace it."""
    changed = [block for block in blocks if block.text.strip() != parent.strip()]
    if any(2 * len(block.text) >= len(parent) for block in changed):
        return changed
    return _filter_or_keep(
        blocks, lambda block: block in changed or not _ANNOUNCES_PARENT.search(block.heading)
    )


def _filter_by_tag(parent: str, blocks: list[Block], suffix: str) -> list[Block]:
    """For a parent whose language is unknown, keep the blocks whose fence and tag suit it."""
    blocks = _filter_or_keep(blocks, lambda block: len(block.fence) > 3)  # The fence that was requested.
    tags = {block: parse_language_tag(block.info) for block in blocks}
    nearest = max(blocks, key=lambda block: compute_similarity(parent, block.text))
    if compute_similarity(parent, nearest.text) > 0.1 and nearest.text.strip() not in parent:
        return _filter_or_keep(blocks, lambda block: is_code(tags[block]) == is_code(tags[nearest]))
    if suffix == ".md" or parent.rstrip().endswith(tuple(".?!:")):
        return _filter_or_keep(blocks, lambda block: not is_code(tags[block]))
    has_program = any(tag not in ("shell", "text", "json", "") for tag in tags.values())
    excluded_tags = ("shell", "text") if has_program else ("shell",)
    return _filter_or_keep(blocks, lambda block: tags[block] not in excluded_tags)


def _get_language(block: Block) -> str:
    return parse_language_tag(block.info) if block.info else detect_language(block.text)


def _filter_or_keep(blocks: list[Block], predicate: Callable[[Block], bool]) -> list[Block]:
    return [block for block in blocks if predicate(block)] or blocks
