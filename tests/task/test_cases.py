import json
import random

import pandas as pd
import pytest

from terrarium import UsageError

PROMPT = "objective: Add.\nprompt: Add.\nscorer: numeric\n"
LINES = [f"{n} + 1,{n + 1}" for n in range(10)]


def list_split_inputs(spec):
    return [[case["input"] for case in split] for split in (spec.train, spec.val, spec.test)]


def test_one_file_is_split_the_same_in_any_order_and_format(load_task):
    clean = load_task(PROMPT + "cases: c.csv\n", {"c.csv": "\n".join(["input,expected", *LINES])})
    assert [len(split) for split in list_split_inputs(clean)] == [4, 3, 3]
    shuffled = [{"Input": line.split(",")[0], "expected": 1} for line in random.Random(0).sample(LINES, 10)]
    for name, text in {
        "c.jsonl": "\r\n\r\n".join(map(json.dumps, shuffled)),
        "c.json": json.dumps(shuffled),
        "lines.json": "\n".join(map(json.dumps, shuffled)),
        "wrapped.json": json.dumps({"canary": "x", "examples": shuffled}),
        "pretty.json": json.dumps({"keywords": ["x"], "data": shuffled}, indent=1),
        "c.txt": "\n".join(["input,expected", *LINES]).replace(",", "\t"),
    }.items():
        assert list_split_inputs(load_task(PROMPT + f"cases: {name}\n", {name: text})) == list_split_inputs(
            clean
        )


def test_a_repeated_question_is_assigned_to_one_split(load_task):
    rows = [f"{line},{id}" for id, line in enumerate(LINES * 3)]
    spec = load_task(PROMPT + "cases: c.csv\n", {"c.csv": "\n".join(["input,expected,id", *rows])})
    assert sum(len(set(split)) for split in list_split_inputs(spec)) == 10


def test_a_test_case_that_engines_would_see_is_refused(load_task):
    files = {"a.csv": "id,input,expected\n1,x,1\n2,y,2\n", "b.csv": "id,input,expected\n3,z,3\n\n4,y ,2\n"}
    with pytest.raises(UsageError, match=r"b.csv, line 4: this test case is also at .*a.csv, line 3"):
        load_task(PROMPT + "train: a.csv\ntest: b.csv\n", files)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('{"input": "a", "expected": 1', "not JSON"),
        ('{"input": "a", "expected": NaN}', "not valid JSON"),
        ('["a", 1]', "must be a JSON object"),
        ('{"input": "a"}', "has no 'expected'"),
        ('{"input": " ", "expected": 1}', "input is empty"),
        ('{"input": "a", "expected": null}', "expected is empty"),
        ('{"input": "a", "expected": []}', "expected is empty"),
        ('{"input": "a", "expected": "many"}', "'many' is not a number"),
        ('{"input": "a", "expected": "1,234"}', "ambiguous; write 1234 or 1.234"),
        ("[" * 100 + "]" * 100, "nested deeper"),
    ],
)
def test_a_bad_row_is_named_by_file_and_line(load_task, row, message):
    with pytest.raises(UsageError, match=f"c.jsonl, line 3: .*{message}"):
        load_task(PROMPT + "train: c.jsonl\n", {"c.jsonl": f'{{"input": "b", "expected": 2}}\n\n{row}\n'})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("cases: c.csv", "at least 3 different cases"),
        ("cases: c.csv\ntrain: c.csv", "not both"),
        ("train: empty.csv", "contains no cases"),
        ("train: c.csv\ninput: [input, Expected]", "cannot be both input and expected"),
    ],
)
def test_splits_that_cannot_work_are_refused(load_task, keys, message):
    with pytest.raises(UsageError, match=message):
        load_task(PROMPT + keys, {"c.csv": "input,expected\na,1\n", "empty.csv": "input,expected\n"})


def test_parquet_keeps_lists_and_numbers(load_task, write_files):
    path = write_files({"task.yaml": ""}) / "c.parquet"
    columns = {"Input": ["a", "b"], "expected": [["x", "y"], ["z"]], "n": [1.5, None]}
    pd.DataFrame(columns | {"day": pd.to_datetime(["2024-01-02"] * 2).date}, index=[7, 3]).to_parquet(path)
    manifest = "objective: A.\nprompt: A.\nscorer: exact\ntrain: c.parquet"
    assert load_task(manifest).train == [
        {"input": "a", "expected": ["x", "y"], "n": 1.5, "day": "2024-01-02"},
        {"input": "b", "expected": ["z"], "n": None, "day": "2024-01-02"},
    ]
    pd.DataFrame(columns | {"image": [b"\x89", b"\x89"]}).to_parquet(path)
    with pytest.raises(UsageError, match="'image' holds binary data"):
        load_task(manifest)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"train": [{"input": "a"}], "test": [{"input": "b"}]}, "could be 'train' or 'test'"),
        ({"input": {"0": "a"}, "expected": {"0": 1}}, "orient='records'"),
    ],
)
def test_a_json_document_with_no_one_list_of_cases_is_refused(load_task, document, message):
    with pytest.raises(UsageError, match=message):
        load_task(PROMPT + "train: c.json", {"c.json": json.dumps(document)})


@pytest.mark.parametrize(
    "rows",
    [
        "a;4\nb;7.5\nTotal;11.5",
        "a;4\nb;7,5\nGRAND TOTAL:;11,50",
        "a;$1,200.50\nb;-200\nc;3\nSum;$1,003.50",
    ],
)
def test_a_row_of_totals_is_not_taken_for_a_case(load_task, rows):
    with pytest.raises(UsageError, match=rf"line {rows.count(';') + 1}: this row is a total"):
        load_task(PROMPT + "train: c.csv\n", {"c.csv": f"input;expected\n{rows}\n"})


@pytest.mark.parametrize("rows", ["cat,3\nhorse,5\ntotal,5", "horse,5\ntotal,5", "a,1\nb,2\ncat,3"])
def test_a_case_may_be_the_word_total_or_equal_a_sum(load_task, rows):
    spec = load_task(PROMPT + "train: c.csv\n", {"c.csv": f"input,expected\n{rows}\n"})
    assert len(spec.train) == rows.count(",")
