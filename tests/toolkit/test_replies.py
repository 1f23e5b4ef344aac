import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from terrarium.toolkit.replies import format_block, read_proposal
from terrarium.toolkit.special_tokens import strip_thinking

CODE = "def f(x):\n    return x + 1"


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (f"Try this.\n```python\n{CODE}\n```\nIt adds one.", CODE),
        (f"```python\n{CODE}\n```".replace("\n", "\r\n"), CODE),
        (f"Here it is: ```python\n{CODE}\n```", CODE),
        (f"~~~\n{CODE}\n~~~", CODE),
        (f"```python\n{CODE}```", CODE),
        (f"```python\n```python\n{CODE}\n```\nDone.", CODE),
        ("```python\n```\nSorry.", None),
        (f"{CODE}\n```\n", CODE),
        (f"{CODE}\n```\n\nThis version adds one to its argument, as was asked.", CODE),
        (f"{CODE}0\n```\n\nNo, rather:\n\n```python\n{CODE}\n```", CODE),
        (f"Changes:\n    - adds one\n```\n{CODE}", CODE),
        (f"```python\n{CODE}\n", CODE),
        ("1. Use:\n   ```py\n   if a:\n       b\n   ```", "if a:\n    b"),
        ("Use ```^a+$``` instead.", "^a+$"),
        (f"```python\n{CODE}\n```\nUsage:\n```python\nf(1)\n```", CODE),
        (f"```python\n{CODE}0\n```\nNo, rather:\n```python\n{CODE}\n```", CODE),
        ("````\nAnswer as:\n```\n42\n```\n````", "Answer as:\n```\n42\n```"),
        ("```text\nAnswer as:\n```json\n{}\n```\nOnly.\n```", "Answer as:\n```json\n{}\n```\nOnly."),
        ('```\ndef f():\n    """\n    ```\n    """\n```', 'def f():\n    """\n    ```\n    """'),
        (f"<think>\n```\n{CODE * 9}\n```\n</think>\n```\n{CODE}\n```", CODE),
        (f"Hmm.\n```\n{CODE * 9}\n```\n</think>\n```\n{CODE}\n```", CODE),
        ("```\nReason, then write\n</think>\nand answer.\n```", "Reason, then write\n</think>\nand answer."),
        ("Reason inside <think> tags.", "Reason inside <think> tags."),
        ("  Answer briefly.\n", "Answer briefly."),
        (None, None),
        (" \n", None),
        ("```python\n\n```", None),
        ("<think>done</think>\n", None),
    ],
)
def test_finished_reply(reply, expected):
    assert read_proposal(reply, "stop") == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (f"<think>\n```\n{CODE}\n```\nbut", None),
        (f"```python\n{CODE}", None),
        (f"The bug:\n```\nx - 1\n```\nFixed:\n```python\n{CODE}", None),
        ("Answer brie", None),
        (f"```python\n{CODE}\n```\nThis works bec", CODE),
        (f"```python\n{CODE}\n```\nUsage:\n```python\nf(", CODE),
    ],
)
def test_reply_that_was_cut_off(reply, expected):
    assert read_proposal(reply, "length") == expected


pieces = st.sampled_from(["`", "```", "````", "~~~", "\n", " ", "py", "x = 1", "<think>", "é"])
texts = st.lists(pieces, max_size=20).map("".join)
candidates = texts.map(lambda text: text.strip("\n")).filter(str.strip)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(candidates, st.sampled_from(["\n", "\r\n"]))
def test_any_fenced_candidate_comes_back(candidate, newline):
    reply = f"<think>```</think>My answer:\n{format_block(candidate, 'text')}\nDone."
    assert read_proposal(reply.replace("\n", newline), "stop") == candidate


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("ab \n", min_size=1).map(str.strip).filter(bool), st.data())
def test_a_cut_reply_never_gives_part_of_a_candidate(candidate, data):
    reply = f"<think>so</think>\n{format_block(candidate, 'text')}\nDone."
    cut = data.draw(st.integers(0, len(reply)))
    assert read_proposal(reply[:cut], "length") in (None, candidate)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(texts, st.sampled_from(["stop", "length"]))
def test_a_proposal_is_never_blank(reply, finish_reason):
    proposal = read_proposal(reply, finish_reason)
    assert proposal is None or proposal.strip()


@pytest.mark.parametrize("piece", ["`", " ", "```a\n", "```\n", "`` ", "<think>", "```a"])
def test_a_megabyte_of_near_misses_is_read(piece):
    reply = f"{format_block(CODE * 100_000)}\n{piece * (1_000_000 // len(piece))}"
    assert read_proposal(reply, "stop") == CODE * 100_000


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("42<eos>", "42"),
        ("42<unused17>", "42"),
        ("<|channel|>analysis<|message|>Hmm.<|end|><|channel|>final<|message|>42<|return|>", "42"),
        ("It is <|begin_of_box|>42<|end_of_box|>.<|endoftext|>", "It is 42."),
        ("Write <eos> last.", "Write <eos> last."),
    ],
)
def test_leaked_control_tokens_are_not_part_of_a_reply(reply, expected):
    assert strip_thinking(reply) == expected
