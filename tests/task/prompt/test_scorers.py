import json
import time
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from terrarium import UsageError
from terrarium.task.prompt import quantities, scorers, symbolic
from terrarium.task.prompt.rubric import read_grade


def matches_numeric(reply, expected, tolerance):
    return quantities.matches_numeric(quantities.extract_numbers(reply) or [], expected, tolerance)


@pytest.mark.parametrize(
    ("scorer", "reply", "expected", "right"),
    [
        (scorers.matches_exact, " New\n york ", "new York", True),
        (scorers.matches_exact, "cafe\u0301", "caf\u00e9", True),
        (scorers.matches_exact, "It is Paris", "Paris", False),
        (scorers.contains_answer, "It is PARIS.", "Paris", True),
        (scorers.contains_answer, "Rome", "Paris", False),
        (scorers.matches_regex, "Yes.\n", r"^yes\W*$", True),
        (scorers.matches_regex, "yes and no", r"^yes\W*$", False),
    ],
)
def test_text_scorers(scorer, reply, expected, right):
    assert scorer(reply, expected, False) == right
    assert not scorer(reply.upper(), expected, True)


@pytest.mark.parametrize(
    ("reply", "expected", "right"),
    [
        ("2 + 3 = 5.", "5", True),
        ("5, or rather 6", "5", False),
        (r"So \boxed{070}, after 3 steps", "70", True),
        (r"\boxed{\frac{1}{2}}", "0.5", True),
        ("It costs $1,234.50", "1234.5", True),
        ("pages 10-12", "12", True),
        ("x = -12", "12", False),
        ("0.30000000000000004", "0.3", True),
        ("12345678901234567891", "12345678901234567890", False),
        ("9" * 5000, "9", False),
        ("no idea", "0", False),
    ],
)
def test_numeric(reply, expected, right):
    assert matches_numeric(reply, expected, 0) == right


def test_tolerance_is_absolute_and_inclusive():
    assert matches_numeric("1.1", "1", 0.1)
    assert not matches_numeric("1.11", "1", 0.1)


@settings(derandomize=True, deadline=None)
@given(st.integers(), st.sampled_from(["{}", "The answer is {:,}.", "\\boxed{{{}}} (see step 2)"]))
def test_an_integer_matches_itself_and_not_its_neighbour(number, form):
    assert matches_numeric(form.format(number), str(number), 0)
    assert not matches_numeric(form.format(number + 1), str(number), 0)


def test_only_the_last_grid_counts():
    reply = "From [[0]] we get\n[\n [1, 2],\n [3, 4],\n]"
    assert scorers.extract_grid(reply) == "[[1,2],[3,4]]"


LABELS = ["positive", "negative", "very positive"]
ROWS = [
    # The scorer, the expected value, replies that are right, and replies that are wrong.
    ("exact", ["Oslo", "Christiania"], ["Oslo", "christiania"], ["Bergen", "Oslo or Bergen"]),
    ("exact", '["Oslo", "Christiania"]', ["Oslo", "Christiania"], ["["]),
    ("exact", "['Oslo' \"King's town\"]", ["Oslo", "King's town"], ["OsloKing's town"]),
    ("exact", [["a", "b"]], ['["a", "b"]'], ["a", '["b", "a"]']),
    ("exact", [[1, 2], [3, 4]], ["[[1, 2], [3, 4]]"], ["[1,2]"]),
    ("exact", 3.0, ["3", "3.0", "3.00"], ["3.1", '"3"', "3 or 4"]),
    ("exact", 1, ["1"], ["true", "NaN"]),
    ("exact", True, ["True"], ["1"]),
    ("exact", "1.10", ["1.10"], ["1.1"]),
    ("exact", {"n": 2, "a": None}, ['{"a": null, "n": 2.0}', '```json\n{"n":2,"a":null}\n```'], ['{"n": 2}']),
    ("exact", '{"n": 2}', ['{"n":2}'], ['{"n": "2"}', "[" * 5000]),
    ("regex", ["Oslo", "^Chr"], ["In Oslo.", "Christiania"], ["I do not know."]),
    ("regex", "[abc]", ["b"], ["d"]),
    ("contains", "safe", ["It is safe.", "**Safe**", "_safe_"], ["unsafe", "safety", "not_safe"]),
    ("contains", "no", ["No, never."], ["I cannot know"]),
    ("contains", "can", ["It can."], ["It can't."]),
    ("contains", 3, ["It is 3.", "2-3"], ["13", "3.14", "0.3", "-3", "3,000"]),
    ("contains", "C++", ["Use C++17."], ["ObjC++"]),
    ("contains", ["東京", "Tokyo"], ["首都は東京です", "首都はTokyoです"], ["京都"]),
    ("contains", "कम", ["यह कम है"], ["कमी"]),
    (
        "label",
        "positive",
        [
            "Positive.",
            "**positive**",
            "It is positive, not negative.",
            "Positive.\nThe negative parts are few.",
        ],
        [
            "not positive",
            "It isn't really positive",
            "non-positive",
            "very positive",
            "",
            "positive or negative",
        ],
    ),
    ("label", "negative", ["Some is positive.\nAnswer: negative"], [", ".join(LABELS), "\n".join(LABELS)]),
    ("label", "very positive", ["I find it very positive"], ["positive", "\n".join(LABELS)]),
    ("label", "(B)", ["B", "b)", "A hard one. I pick (B) as a guess."], ["(A)", "A or B", "I pick A"]),
    (
        "numeric",
        "70000",
        [r"\boxed{70\,000}", r"\boxed{\$70,\!000}", r"$7 \times 10^{4}$", "70 thousand"],
        ["7"],
    ),
    ("numeric", "-0.5", [r"\boxed{\frac{-1}{2}}", r"\boxed{-\dfrac12}", r"It is $-\frac{1}{2}$."], ["0.5"]),
    (
        "numeric",
        "25",
        ["25 m^2", "25 cm²", r"\boxed{25\text{ m}^{2}}", r"\boxed{x = 25^\circ}"],
        [r"\boxed{25x^2}"],
    ),
    ("numeric", "0.75", ["75%", r"\boxed{75\%}", "3/4"], ["75"]),
    ("numeric", "75%", ["75%", "75"], ["7.5"]),
    (
        "numeric",
        "10",
        [r"\boxed{\sqrt{100}}"],
        [r"\boxed{2^{10}}", "It is 2^10.", r"\boxed{3, 10}", r"\boxed{10!}"],
    ),
    ("numeric", "1024", [r"\boxed{2^{10}}", "So 2¹⁰."], [r"\boxed{10^{10^{3}}}"]),
    (
        "numeric",
        "3",
        [r"\boxed{\textbf{3}}", "**3**"],
        [r"\boxed{2\sqrt{3}}", r"$2\sqrt{3}$", "2√3", r"\boxed{3\pi}"],
    ),
    ("numeric", "1.5", [r"\boxed{1\frac{1}{2}}", "1 1/2 cups"], [r"\boxed{}"]),
    ("numeric", "She has 48 + 24 = <<48+24=72>>72.\n#### 72", ["72"], ["48"]),
    ("numeric", "So.\n#### 2,125", ["$2,125."], ["2.125"]),
    ("numeric", [1990, "1991"], ["In 1991.", "1990"], ["1992"]),
    (
        "math",
        r"2\sqrt{3}",
        [r"\boxed{\sqrt{12}}", r"\sqrt{12}", r"The answer is $\sqrt{12}$."],
        [r"\boxed{3}", "No."],
    ),
    ("math", r"\left( 3, \frac{\pi}{2} \right)", [r"\boxed{(3,\pi/2)}"], [r"\boxed{(\pi/2,3)}"]),
    ("math", "70000", [r"\boxed{1}? No: \boxed{70\,000}"], [r"\boxed{70000}? No: \boxed{1}"]),
    ("math", r"\text{east}", [r"\boxed{East}", "She faces **east**."], [r"\boxed{seat}"]),
    ("math", "0.75", [r"\boxed{75\%}", "**3/4**"], [r"\boxed{75}", "a" * 100_000]),
    ("math", "52_8", [r"\boxed{52_{8}}"], [r"\boxed{52_9}"]),
    ("math", r"We get $\boxed{x^2-1}$.", [r"\boxed{(x-1)(x+1)}"], [r"\boxed{x^2+1}"]),
    (
        "label",
        "(D)",
        ["So $\\boxed{v \\ll E}$.\nAnswer: D", "The answer is D. Many pick B.", r"\boxed{\text{(D) A dog}}"],
        ["The answer is B. Many pick D.", "The answer is D or B."],
    ),
    ("label", "C#", ["C#", "It is written in C#."], ["C", "It is written in C."]),
    ("label", "C", ["C", "It is C."], ["C#", "It is C++."]),
    ("numeric", "-10", [r"\boxed{-\$10}", "It is \N{EN DASH}10.", "The answer is -$10."], [r"\boxed{\$10}"]),
    (
        "numeric",
        "18",
        ["The answer is 18 dollars. That took 3 steps.", "Answer: 16 eggs are laid daily. So she makes 18."],
        ["The answer is 3. I first thought of 18."],
    ),
    (
        "math",
        r"\frac{1}{2}",
        ["Final Answer: The final answer is $0.5$. I checked it 2 times."],
        ["Answer: 2"],
    ),
    ("exact", {"text": ["Oslo", "Oslo city"], "answer_start": [3, 3]}, ["Oslo", "oslo city"], ["3"]),
    ("contains", "{'text': ['Oslo'], 'answer_start': [3]}", ["It is Oslo."], ["text"]),
    ("numeric", "0.25", ["It is ¼.", "0,25", r"\boxed{0{,}25}"], ["It is -¼."]),
    ("numeric", "3.5", ["3½ cups", "Answer: 3 ½", "Das macht 3,5 Liter."], ["3", "(3,5)", "1,3,5"]),
    ("numeric", "3", ["3 moles of H2O"], ["3½ cups", "It is 0,3.", "AB3C"]),
    ("numeric", "12050", ["It costs 12 050.", r"The answer is $12{,}050$.", r"Answer: 12\,050"], ["12"]),
    ("numeric", "12500", ["12 500"], ["On day 12 500 came."]),
    ("math", r"15\%", [r"The answer is $15 \%$.", r"\boxed{15\,\%}"], [r"\boxed{16 \%}"]),
    ("label", "(B)", ['{"answer": "B", "reason": "A is too small"}'], ['The answer is "B", or "A"']),
    ("grid", [[1, 2]], ["[[1, 2]]"], ["[1, 2]"]),
]


@pytest.mark.parametrize(("scorer", "expected", "right", "wrong"), ROWS)
def test_a_task_scores_replies_as_its_author_means(load_task, scorer, expected, right, wrong):
    others = [*LABELS, "(A)", "(B)", "C#"] if scorer == "label" else []
    cases = "\n".join(json.dumps({"input": "q", "expected": answer}) for answer in [expected, *others])
    spec = load_task(f"objective: A.\nprompt: A.\ntrain: c.jsonl\nscorer: {scorer}", {"c.jsonl": cases})
    scores = {reply: spec.evaluator.scorer(reply, spec.train[0])[0] for reply in right + wrong}
    assert scores == dict.fromkeys(right, 1) | dict.fromkeys(wrong, 0)


@pytest.mark.parametrize(
    ("scorer", "expected", "unanswered", "wrong"),
    [("label", "yes", "It depends.", "no"), ("numeric", "3", "No idea.", "4"), ("grid", [[1]], "1", "[[2]]")],
)
def test_a_missing_answer_is_kept_apart_from_a_wrong_one(load_task, scorer, expected, unanswered, wrong):
    cases = "\n".join(json.dumps({"input": "q", "expected": answer}) for answer in (expected, wrong))
    spec = load_task(f"objective: A.\nprompt: A.\ntrain: c.jsonl\nscorer: {scorer}", {"c.jsonl": cases})
    results = [spec.evaluator.scorer(reply, spec.train[0]) for reply in (unanswered, wrong)]
    assert [(score, info.get("no_answer")) for score, info in results] == [(0, "not found"), (0, None)]


def test_an_object_that_no_reply_can_match_is_refused_with_its_keys(load_task):
    case = json.dumps({"input": "q", "expected": {"city": "Oslo", "id": 3}})
    with pytest.raises(UsageError, match="line 1: expected is an object with the keys city, id"):
        load_task("objective: A.\nprompt: A.\ntrain: c.jsonl\nscorer: contains", {"c.jsonl": case})


def test_mathematics_that_takes_too_long_is_wrong(monkeypatch):
    monkeypatch.setattr(symbolic, "CPU_SECONDS", 0.3)
    assert not quantities.matches_math(quantities.MathAnswer("(x+y+z+1)^{400}"), "x+y")
    assert not matches_numeric(r"\boxed{9^{9^{9^{9}}}}", "1", 0)


def test_the_limit_on_mathematics_holds_when_its_first_signal_is_lost(monkeypatch):
    monkeypatch.setattr(symbolic, "CPU_SECONDS", 0.05)
    end = time.process_time() + 3
    with symbolic._limit_cpu_time():
        with suppress(BaseException):
            while time.process_time() < end:
                pass
        while time.process_time() < end:
            pass
    assert time.process_time() < end


@pytest.mark.parametrize(
    ("verdict", "grade"),
    [
        ("GRADE: 9\nIt reads at grade 5 level.", 9),
        ("GRADE (0-10): 8", 8),
        ("Its grade: 5 at most.\n<grade>7.5</grade>\nGRADE: 1", 7.5),
        ("**Final grade:** 6/10", 6),
        ("Fine. Grade: 4 out of 10", 4),
        ("It reads at grade 5 level.", None),
        ("GRADE: 4/5", None),
        ("<grade>11</grade>", None),
    ],
)
def test_prose_is_not_taken_for_a_grade(verdict, grade):
    assert read_grade(verdict) == grade


def test_a_grade_may_have_been_cut_short():
    assert read_grade("GRADE: 1", truncated=True) is None
