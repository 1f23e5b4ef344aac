import pytest

from terrarium import UsageError
from terrarium.checks.new_task import create_task
from terrarium.checks.task import check_task

BY_EXAMPLE = "def evaluate(candidate, example):\n    return 1 / int(example['n'])\n"
NOISY = "import random\ndef evaluate(candidate):\n    return random.random()\n"


def collect_failures(name, *arguments):
    return {check.name: check.detail for check in check_task(name, arguments) if not check.passed}


@pytest.mark.parametrize(
    ("task", "name", "detail"),
    [
        ({"seed": "many"}, "the seed scores", "could not convert"),
        ({"seed": "101"}, "the anchors hold", "the seed scores 101, outside the range [0, 100]"),
        ({"evaluator": NOISY}, "the score repeats", "remove 'deterministic: true'"),
        (
            {
                "evaluator": BY_EXAMPLE,
                "train": "a.csv",
                "test": "b.csv",
                "files": {"a.csv": "n\n1", "b.csv": "n\n2\n0"},
            },
            "the seed scores",
            "1 of 3 examples failed, first test/1",
        ),
        (
            {"evaluator": BY_EXAMPLE, "train": "a.csv", "val": "a.csv", "files": {"a.csv": "n\n1"}},
            "the splits do not overlap",
            "train/0 is also val/0",
        ),
        (
            {"evaluator": BY_EXAMPLE, "train": "a.csv", "test": "a.csv", "files": {"a.csv": "n\n1"}},
            "the splits do not overlap",
            "a.csv, line 2",
        ),
    ],
)
def test_a_fault_fails_only_the_corresponding_check(lab, task, name, detail):
    lab.write_task(**task)
    failed_checks = collect_failures("number")
    assert list(failed_checks) == [name]
    assert detail in failed_checks[name]


def test_noise_is_no_fault_unless_the_task_denies_it(lab):
    lab.write_task(evaluator=NOISY, deterministic=False)
    assert collect_failures("number") == {}


def test_numbered_solutions_must_rise(lab):
    solutions = lab.write_task() / "solutions"
    solutions.mkdir()
    for name, text in {"2_low.txt": "5", "10_high.txt": "50", "notes.txt": "no number"}.items():
        (solutions / name).write_text(text)
    assert collect_failures("number") == {}
    (solutions / "11_worse.txt").write_text("7")
    assert list(collect_failures("number")) == ["the solutions rise"]


@pytest.mark.parametrize("kind", ["python", "prompt"])
def test_a_new_task_passes_at_once(lab, kind):
    assert lab.run("new", "task", "mine", f"kind={kind}").out.strip() == "tasks/mine"
    result = lab.run("check", "task", "mine", *lab.endpoint.arguments)
    assert result.status == 0, result.out + result.err
    assert "the seed scores" in result.out


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("../up", "python", "must be"),
        ("knapsack", "python", "already a task"),
        ("demo", "python", "or a suite"),
        ("number", "python", "already exists"),
        ("mine", "rust", "unknown kind"),
    ],
)
def test_a_new_task_replaces_nothing(lab, name, kind, message):
    lab.write_task()
    with pytest.raises(UsageError, match=message):
        create_task(name, kind)
    assert [path.name for path in (lab.directory / "tasks").iterdir()] == ["number"]


def check_prompt_task(lab, scorer, answers, **files):
    (task_directory := lab.directory / "tasks/mine").mkdir(parents=True, exist_ok=True)
    files["task.yaml"] = f"objective: A.\nprompt: A.\ntrain: c.csv\nscorer: {scorer}"
    files["c.csv"] = "input,expected\n" + "".join(f"q{n},{answer}\n" for n, answer in enumerate(answers))
    for name, text in files.items():
        (task_directory / name).write_text(text)
    return collect_failures("mine", *lab.endpoint.arguments)


@pytest.mark.parametrize(
    ("scorer", "answers", "detail"),
    [
        ("label", ["safe", "unsafe"] * 2, None),
        ("contains", ["safe", "unsafe"] * 2, "always replying 'safe, unsafe' scores 1"),
        ("exact", ["safe"] * 19 + ["unsafe"], "always replying 'safe' scores 0.95"),
        ("regex", ["a*", "b*", "c*"], "scores 1"),
    ],
)
def test_a_constant_reply_that_scores_nearly_everything_is_named(lab, scorer, answers, detail):
    failed_checks = check_prompt_task(lab, scorer, answers)
    assert list(failed_checks) == (["no constant reply scores well"] if detail else [])
    assert not detail or detail in failed_checks["no constant reply scores well"]


def test_every_expected_answer_must_score_as_a_reply(lab):
    scorer_source = "def evaluate(reply, case):\n    return reply.lower() == case['expected']\n"
    assert check_prompt_task(lab, "own.py", ["a", "B", "c"], **{"own.py": scorer_source}) == {
        "the expected answers score": "1 of 3 do not score 1, first train/1: the reply 'B' scores 0"
    }
