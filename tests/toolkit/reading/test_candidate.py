import random

import pytest
from gepa.strategies.instruction_proposal import InstructionProposalSignature

from terrarium import Reply, Task, read_candidate
from terrarium.toolkit.search.prompts import format_request

PARTS = {"plan": "First think it over.", "plan_b": "Guess."}


def read_reply(text, parent, finish_reason="stop"):
    return read_candidate(Reply({"content": text}, finish_reason), parent)


@pytest.mark.parametrize(
    ("reply", "changed"),
    [
        ("Part `plan_b`:\n```\nAsk.\n```", {"plan_b": "Ask."}),
        ("**plan**\n```\nA\n```\n### plan_b\n```\nB\n```", {"plan": "A", "plan_b": "B"}),
        ("Part `plan`:\n```\nSay:\n```\nPart `plan_b`:\n```\nB\n```", {"plan": "Say:", "plan_b": "B"}),
        ("```plan_b\nAsk.\n```", {"plan_b": "Ask."}),
        ("```\nFirst think it all over.\n```", {"plan": "First think it all over."}),
    ],
)
def test_parts_that_a_reply_omits_are_unchanged(reply, changed):
    assert read_reply(reply, PARTS) == PARTS | changed


def test_a_reply_that_was_cut_off_in_one_part_gives_none():
    reply = "Part `plan`:\n```\nThink, and then check.\n```\nPart `plan_b`:\n```\nAs"
    assert read_reply(reply, PARTS, "length") is None


def test_an_echo_is_the_parent_itself():
    assert read_reply("```\nx = 1\n```", "\nx = 1\n\n") == "\nx = 1\n\n"


def test_a_file_keeps_its_last_newline():
    assert read_reply("```\nx = 2\ny = 2\n```", "x = 1\n") == "x = 2\ny = 2\n"
    assert read_reply("```\n^a+$\n```", "a\n") == "^a+$"


OLD, NEW = "def f(x):\n    return 1\n", "def f(x):\n    return x\n"


@pytest.mark.parametrize("aside", [OLD, "for x in range(10):\n    print('the result is', f(x))\n" * 3])
def test_a_quote_or_a_usage_example_is_not_the_candidate(aside):
    assert read_reply(f"```python\n{NEW}```\nSee:\n```python\n{aside}```", OLD) == NEW


def test_an_echo_is_preferred_to_a_short_output_block():
    assert read_reply(f"```python\n{OLD}```\nIt prints:\n```\n1\n```", OLD) == OLD


def test_made_up_output_is_not_the_candidate():
    output = 'score = 41.2\nfeedback = "Packed 41.2% of the best possible value, which is a gain."'
    assert read_reply(f"```python\n{OLD}```\n```python\n{output}\n```", OLD) == OLD


PROMPT = "Sort the ticket into one of our queues."
FORM = "Answer in this form:\n```\nqueue: NAME\n```\nAdd nothing."
IN_A_STRING = 'HELP = """\n```\nf(1)\n```\n"""\n\ndef f(x):\n    return x\n'
CPP = '#include <cstdio>\nint main() { puts("1"); }\n'
NEW_CPP = "int main() {}"
BUILD = "g++ -O2 -std=c++17 -o solution solution.cpp && ./solution < input.txt"


@pytest.mark.parametrize(
    ("parent", "reply", "expected"),
    [
        (PROMPT, f"```\n{FORM}\n```", FORM),
        (PROMPT, f"Sure:\n\n```markdown\n{FORM}\n\n{FORM}\n```\n\nIt has a form.", f"{FORM}\n\n{FORM}"),
        (PROMPT, "```\nCopy this.\n```\nqueue: NAME\n```\n```", "Copy this.\n```\nqueue: NAME\n```"),
        (PROMPT, "Here it is: ```\nPick a queue.\n```\nIt is shorter.", "Pick a queue."),
        (PROMPT, "With `queue` named: ```text\nPick a queue.\n```", "Pick a queue."),
        (PROMPT, "```Pick a queue.\nBe brief.\n```", "Pick a queue.\nBe brief."),
        (PROMPT, "```\nPick a queue.```\nIt is shorter.", "Pick a queue."),
        (PROMPT, "```\nPick a queue.\n``` It is shorter.", "Pick a queue."),
        (PROMPT, "````\nPick a queue.\n```\nIt is shorter.", "Pick a queue."),
        (PROMPT, "Pick a queue.```", "Pick a queue."),
        (
            PROMPT,
            f"Old:\n```\n{PROMPT}\n```\nNew:\n```\nPick one of the queues.\n```",
            "Pick one of the queues.",
        ),
        (
            PROMPT,
            "```\nPick any queue.\n```\n\nI can do better.\n\n```\nPick one queue.\n```",
            "Pick one queue.",
        ),
        (PROMPT, f"````\nPick.\n````\nA reply to it:\n```\n{'billing ' * 9}\n```", "Pick."),
        (PROMPT, f"```\nPick.\n```\nUse it so:\n```python\n{'print(ask(prompt))' * 3}\n```", "Pick."),
        (f"{PROMPT} {FORM}", f"{PROMPT} Be brief. {FORM}", f"{PROMPT} Be brief. {FORM}"),
        (OLD, f"```\n```\n{NEW}```\n\n```", NEW),
        (OLD, f"```python\n{IN_A_STRING}```\nDone.", IN_A_STRING),
        (OLD, f"```\n{IN_A_STRING}```\nUse:\n```\nf(2)\n```", IN_A_STRING),
        (OLD, f"```python\n{NEW}# Not a string: '''\n```\nNor is '''.", f"{NEW}# Not a string: '''\n"),
        (CPP, f'```cpp\nauto s = R"x(\n```\n)x";\n{NEW_CPP}\n```', f'auto s = R"x(\n```\n)x";\n{NEW_CPP}\n'),
        (CPP, f"```cpp\n/*\n```\n*/\n{NEW_CPP}\n```", f"/*\n```\n*/\n{NEW_CPP}\n"),
        (CPP, f"```cpp\n{NEW_CPP}\n```\nBuild it:\n```bash\n{BUILD}\n```", NEW_CPP),
        (CPP, f"```c++\n{NEW_CPP}\n```\n```markdown\n## Summary\nIt now prints nothing.\n```", NEW_CPP),
        (CPP, f"```cpp\n{NEW_CPP}\n```\nBuild it:\n```\n{BUILD}\n```", NEW_CPP),
        (None, f"```cpp\n{NEW_CPP}\n```\n```bash\n{BUILD}\n```", NEW_CPP),
        (None, f"```cpp\n{NEW_CPP}\n```\n```markdown\n## Summary\nIt now prints nothing.\n```", NEW_CPP),
        (
            "SELECT a FROM t",
            "```sql\nSELECT b FROM t\n```\n```text\nSeq Scan, 12 rows\n```",
            "SELECT b FROM t",
        ),
        (PROMPT, "Or no?</think>yes", "yes"),
        (PROMPT, "[THINK]Or no?[/THINK]yes", "yes"),
        (PROMPT, "<|channel|>analysis<|message|>No?<|end|><|channel|>final<|message|>yes", "yes"),
        (PROMPT, "End your thoughts with `</think>`.", "End your thoughts with `</think>`."),
        (OLD, "```python\nEND = 1  # </think>\n```", "END = 1  # </think>"),
    ],
)
def test_the_complete_candidate_is_extracted(parent, reply, expected):
    assert read_reply(reply, parent) == expected


STEPS = "You edit texts.\nFix the typos.\nKeep the author's tone, and add no words.\nReturn only the text."


@pytest.mark.parametrize("closing", ["\n```", "\n```\n\nIt is better.", "```"])
@pytest.mark.parametrize("parent", [PROMPT, STEPS])
@pytest.mark.parametrize(
    "middle",
    [
        "Answer so:\n```\n\nqueue: NAME\n```",
        "Copy this form.\n```\n\nqueue: NAME\n\n```",
        "For example:\n\n```\n\nI love this film.\n\n```\n",
        "Answer so:\n```\n\nOutput:\n```\nOr so:\n```\n\n\n## Title\n```",
        "If in doubt, give:\n```\n\n```",
        "The rest is unchanged.",
        "Change line 1.\n- Everything else stays the same.",
        '"Same as before"',
        "Never write:\n```\n// ... existing code ...\n```",
        "Give a patch:\n```diff\n@@ -1 +1 @@\n-a\n+b\n```",
    ],
)
def test_a_prompt_that_gepa_extracts_is_extracted_unchanged(middle, parent, closing):
    candidate = f"You edit texts.\n{middle}\nReturn only the text."
    reply = f"```\n{candidate}{closing}"
    assert InstructionProposalSignature.output_extractor(reply)["new_instruction"] == candidate
    assert read_reply(reply, parent) == candidate


@pytest.mark.parametrize("last_line", ["Be brief.", "Answer:"])
@pytest.mark.parametrize(
    "remark",
    ["This prompt is too long. A shorter one:\n", "A second try:", "Or, shorter:\n", "**New version**"],
)
def test_a_remark_separates_two_blocks(last_line, remark):
    reply = f"```\nPick any queue.\n{last_line}\n```\n\n{remark}\n```\nPick one queue only.\n```"
    assert read_reply(reply, PROMPT) == "Pick one queue only."


@pytest.mark.parametrize(
    "gap", ["[The rest is unchanged]", "... the rest is unchanged", "Rest of the prompt unchanged."]
)
def test_a_placeholder_in_a_prompt_is_filled_unless_nothing_is_left_out(gap):
    assert read_reply(f"```\nBe brief.\nYou edit texts.\n{gap}\n```", STEPS) == f"Be brief.\n{STEPS}"
    for complete_prompt in (f"{STEPS}\n{gap}", f"{STEPS.upper()}\nNever write this.\n{gap}"):
        assert read_reply(f"```\n{complete_prompt}\n```", STEPS) == complete_prompt


def test_a_string_literal_is_not_an_elision():
    program = f'{NEW}NOTE = """\nThe rest is unchanged.\n"""\n'
    assert read_reply(f"```python\n{program}```", OLD) == program


def test_the_tasks_suffix_tells_the_language():
    reply = Reply({"content": "```bash\nls\n```\n```python\nprint('the same in Python')\n```"}, "stop")
    assert read_candidate(reply, None, ".sh") == "ls"
    assert read_candidate(reply, None, ".py") == "print('the same in Python')"


@pytest.mark.parametrize(("parent", "candidate"), [(PROMPT, FORM), (OLD, IN_A_STRING)])
def test_a_reply_cut_off_after_an_inner_fence_gives_nothing(parent, candidate):
    reply = f"```\n{candidate}\n```"
    for end in range(reply.index("\n```\n") + 6, len(reply) - 1):
        assert read_reply(reply[:end], parent, "length") is None, reply[:end]


TWO = "import math\n\n\ndef f(x):\n    return 1\n\n\ndef g(x):\n    y = f(x)\n    return math.sqrt(y)\n"
EDITED = TWO.replace("return 1", "return 2")


def format_edit(old, new):
    return f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE"


EDIT = format_edit("    return 1", "    return 2")
HUNK = "@@ -4,2 +4,2 @@\n def f(x):\n-    return 1\n+    return 2\n"


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (EDIT, EDITED),
        (f"Change it:\n```python\nsolution.py\n{EDIT}\n```\nRun:\n```bash\n{BUILD}\n```", EDITED),
        (f"{EDIT}\n\n{format_edit('    y = f(x)', '    y = x')}", EDITED.replace("y = f(x)", "y = x")),
        (f"```diff\n--- a/f.py\n+++ b/f.py\n{HUNK}```", EDITED),
        (f"Apply this.\n\n{HUNK}\nIt doubles.", EDITED),
        ("```diff\n-    return 1\n+    return 2\n```", EDITED),
        ("```diff\n--- a/f.py\n+++ b/f.py\n-    return 1\n+    return 2\n```", EDITED),
        (f"```diff\n{HUNK}```\nIn full:\n```python\n{EDITED}```", EDITED),
        (f"```python\n{EDITED}```\nThe change:\n```\n{format_edit('return one', 'return two')}\n```", EDITED),
        ("```python\ndef f(x):\n    return 2\n\n# ... rest of the code unchanged ...\n```", EDITED),
        ("```python\ndef f(x):\n    return 2\n```\nThe rest is unchanged.", EDITED),
        (f"```python\n{EDITED}```\nThe rest is unchanged.", EDITED),
        (
            "```python\n# ... existing code ...\ndef f(x):\n    return 2\n\n\n"
            "def g(x):\n    # ... as before\n```",
            EDITED,
        ),
        (f"```python\n{EDITED}# Leave the rest unchanged.\n```", f"{EDITED}# Leave the rest unchanged.\n"),
        (format_edit("    return 7", "    return 2"), None),
        (format_edit("return 1", "z = 2\nreturn z"), None),
        (format_edit("(x)", "(z)"), None),
        (f"{EDIT}\n{format_edit('absent', 'x')}", None),
        (f"{EDIT}\n<<<<<<< SEARCH\n    y = f(x)\n=======\n", None),
        (f"```diff\n{HUNK.replace('return 1', 'return 7')}```", None),
        ("```python\ndef g(x):\n    z = 3\n    # the rest is unchanged\n```", None),
        ("```python\ny = f(x) + 1\n```\nEverything else stays the same.", None),
    ],
)
def test_an_edit_is_applied_only_if_it_applies_exactly(reply, expected):
    assert read_reply(reply, TWO) == expected


def test_edits_of_prose_and_of_parts():
    assert read_reply(format_edit("our queues", "six queues"), PROMPT) == PROMPT.replace("our", "six")
    assert read_reply(format_edit("Guess.", "Ask."), PARTS) == PARTS | {"plan_b": "Ask."}
    assert read_reply("```\nBe brief.\n[The rest of the prompt is unchanged]\n```", PROMPT) is None
    assert read_reply("@@ -3 +3 @@\n-a\n+c\n", "a\nb\na\n") == "a\nb\nc\n"
    assert read_reply(EDIT, TWO, "length") is None


def test_a_candidate_may_itself_be_about_edits():
    lesson = f"Fix the bug that the ticket names. Write each change so:\n{format_edit('old', 'new')}"
    assert read_reply(f"```\n{lesson}\n```", PROMPT) == lesson
    assert read_reply(f"```diff\n{HUNK}```", HUNK.replace("2\n", "3\n")) == HUNK


@pytest.mark.parametrize(
    ("parent", "suffix", "count"),
    [
        (PROMPT, ".txt", 4),
        (IN_A_STRING, ".py", 4),
        (f"````\n{FORM}\n````", ".txt", 5),
        (OLD, ".py", 0),
        ("7", ".txt", 0),
    ],
)
def test_a_longer_fence_is_requested_if_the_candidate_can_contain_fences(parent, suffix, count):
    request_text = format_request(Task("t", "Improve.", suffix=suffix), parent)
    assert (f"of {count} backticks" in request_text) if count else ("backticks" not in request_text)


def generate_prompt(rng):
    sentences = [
        "Pick a queue.",
        "# Rules",
        "- Be brief",
        "Use `code` and ``` marks.",
        'Quote with """.',
        "Réponds !",
        "The rest is unchanged.",
        "",
    ]
    lines = ["You sort tickets."]
    for _ in range(rng.randint(0, 6)):
        if rng.random() < 0.4:
            lead = rng.choice(["Answer so:", "For example:\n", "Copy this form."])
            inner = rng.choice(
                ["queue: NAME", "Output:", "## Title", "x\n", '{"queue": 1}', "a\n\nb", "def f():\n    pass"]
            )
            inner = f"\n{inner}" if ":" in lead and rng.random() < 0.3 else inner
            lines += [lead, f"```{rng.choice(['', '', 'json', 'text'])}", inner, "```"]
        else:
            lines.append(rng.choice(sentences))
    return "\n".join(lines).strip(), PROMPT, rng.choice(["", "text", "markdown"])


def generate_program(rng):
    pieces = [
        "import math",
        "N = 7 // 2",
        "S = '```'",
        "# ```",
        'D = """\n```\nx\n```\n"""',
        "E = '''\n```py\n'''",
        "",
    ]
    lines = [*rng.choices(pieces, k=rng.randint(0, 4)), "def f(x):\n    return 2", *rng.choices(pieces, k=2)]
    return "\n".join(lines).strip(), OLD.strip(), rng.choice(["", "python", "py"])


def test_random_candidates_are_extracted_from_any_wrapping():
    rng, gepa_was_right = random.Random(0), 0
    for _ in range(3000):
        candidate, parent, tag = rng.choice([generate_prompt, generate_program])(rng)
        fence = rng.choice(["```", "```", "````", "~~~"])
        thinking = rng.choice(
            ["", "", "<think>```\nno\n```</think>\n", "Hmm.</think>", "[THINK]Hmm.[/THINK]"]
        )
        lead = rng.choice(
            ["", "Here it is:\n", "## New version\n\n", f"Before:\n```\n{parent}\n```\n\nAfter:\n"]
        )
        lead = "Here it is: " if fence != "~~~" and rng.random() < 0.1 else lead
        end = rng.choice(
            [
                "",
                "\n",
                "\nIt is better.",
                f"\n\nTry it:\n\n```bash\n{BUILD}\n```",
                "\n\nIt gives:\n```\n1\n```",
            ]
        )
        reply = f"{thinking}{lead}{fence}{tag}\n{candidate}\n{fence}{end}"
        gepa_was_right += InstructionProposalSignature.output_extractor(reply)["new_instruction"] == candidate
        assert read_reply(reply.replace("\n", rng.choice(["\n", "\r\n"])), parent) == candidate, reply
    assert gepa_was_right > 300  # So the replies include those that gepa's own parser reads whole.


@pytest.mark.parametrize(
    "piece", ["<<<<<<< SEARCH\n", "@@\n", "```c\n/*\n```\n", "```\na\n", "... ", '"', "` `"]
)
def test_many_near_misses_do_not_hide_the_program(piece):
    program = NEW * 20_000
    assert read_reply(f"```python\n{program}```\n{piece * (200_000 // len(piece))}", OLD) == program
