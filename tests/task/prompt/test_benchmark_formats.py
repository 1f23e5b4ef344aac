import json

import pytest

from terrarium import UsageError

MIRROR = "def solve(examples, grid):\n    return [row[::-1] for row in grid]\n"


def make_puzzle(digit, tests=1):
    pairs = [{"input": [[digit, n]], "output": [[n, digit]]} for n in range(1 + tests)]
    return {"train": pairs[:1], "test": pairs[1:]}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '{"id": 1, "problem": "Find n.", "answer": "070"}'),
        ("a.json", '[{"question": "Find n.", "answer": 70}]'),
        ("a.csv", "Year,Question,Answer\n2024,Find n.,70\n"),
    ],
)
def test_aime_files_load_with_common_column_names(load_task, name, text):
    spec = load_task(f"format: AIME\ntrain: {name}\n", {name: text})
    assert (spec.train[0]["problem"], int(spec.train[0]["answer"])) == ("Find n.", 70)
    assert "\\boxed" in spec.seed


def test_an_aime_answer_that_is_no_number_is_named(load_task):
    with pytest.raises(UsageError, match=r"a.csv, line 2: .*not a number"):
        load_task("format: aime\ntrain: a.csv\n", {"a.csv": "question,answer\nFind n.,080 or 081\n"})


def test_an_arc_directory_is_split_by_puzzle_and_scores_programs(load_task):
    files = {f"data/p{digit}.json": json.dumps(make_puzzle(digit, tests=2)) for digit in (4, 5, 6)}
    spec = load_task("format: arc\ncases: data\nseed: seed.py\n", files | {"seed.py": MIRROR})
    for split in (spec.train, spec.val, spec.test):
        assert len(split) == 2
        assert split[0]["puzzle"] == split[1]["puzzle"]
    assert spec.evaluator(MIRROR, spec.test[0])[0] == 1
    assert spec.evaluator("def solve(examples, grid): return grid", spec.test[0])[0] == 0


def test_arc_challenges_take_their_answers_from_the_solutions_file(load_task):
    challenge = {"train": make_puzzle(4)["train"], "test": [{"input": [[1, 2]]}]}
    files = {"x_challenges.json": json.dumps({"p": challenge})}
    with pytest.raises(UsageError, match="puzzle p: an ARC puzzle needs"):
        load_task("format: arc\ntrain: x_challenges.json\n", files)
    spec = load_task("format: arc\ntrain: x_challenges.json\n", {"x_solutions.json": '{"p": [[[2, 1]]]}'})
    assert (spec.train[0]["expected"], spec.uses_model) == ([[2, 1]], True)
