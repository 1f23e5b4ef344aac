"""Remove what a model's chat template adds to a reply: thinking, and control tokens that the server leaks."""

import re

_THINKING = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<mm:think>": "</mm:think>",
    "<|channel>thought": "<channel|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "[THINK]": "[/THINK]",
    "<seed:think>": "</seed:think>",
    "◁think▷": "◁/think▷",
    "<|channel|>analysis": "<|channel|>final<|message|>",
}
_END_TOKEN = re.compile(
    r"(?:<\|(?:im_end|eot_id|eom_id|end|endoftext|end_of_text|return)\|>|<(?:eos|end_of_turn|unused\d++)>"
    r"|<\uff5cend\u2581of\u2581sentence\uff5c>)\Z"
)
_MAX_TOKEN_LENGTH = 32
_BOX_START, _BOX_END = "<|begin_of_box|>", "<|end_of_box|>"


def strip_thinking(text: str | None) -> str:
    """Return `text` without its thinking, and without the control tokens that end it."""
    return _unwrap_box(_remove_end_token(_remove_thinking((text or "").replace("\r\n", "\n"))))


def _remove_thinking(text: str) -> str:
    start = text.lstrip()
    for opening, closing in _THINKING.items():
        if start.startswith(opening):
            return text.partition(closing)[2]
    # Some chat templates write the opening tag themselves. In a block or in quotes, a tag is the candidate's.
    for opening, closing in _THINKING.items():
        before, tag, after = text.partition(closing)
        quoted = before.endswith(tuple("`'\"")) and after.startswith(before[-1])
        in_block = start.startswith(("```", "~~~")) or len(re.findall("`{3,}|~{3,}", before)) % 2
        if tag and opening not in before and not quoted and not in_block:
            return after
    return text


def _remove_end_token(text: str) -> str:
    """Keep a token that also occurs earlier, since `text` is then itself a chat template."""
    content = text.rstrip()
    if match := _END_TOKEN.search(content[-_MAX_TOKEN_LENGTH:]):
        content = content.removesuffix(match[0])
        return text if match[0] in content else content
    return text


def _unwrap_box(text: str) -> str:
    """Remove the tokens with which GLM encloses its final answer. A pair earlier in `text` is content."""
    before, start_token, remainder = text.rpartition(_BOX_START)
    answer, end_token, after = remainder.partition(_BOX_END)
    ends_reply = not after.strip(" \n.*\N{IDEOGRAPHIC FULL STOP}")
    return before + answer + after if start_token and end_token and ends_reply else text
