"""Replies are read, candidates scored and runs charged alike for as long as the versions stay."""

import json

from terrarium import Reply, Task, read_candidate, versions
from terrarium.toolkit.search.prompts import format_request
from tests.support.endpoint import ScriptedReply, make_number_reply
from tests.support.pages import ROOT

PROGRAM = "def f(x):\n    return x\n"
REPLIES = [
    (PROGRAM, "```python\ndef f(x):\n    return 2 * x\n```", "stop"),
    (PROGRAM, "<think>```\nno\n```</think>```\ndef f(x):\n    return 3\n```\nUse:\n```\nf(1)\n```", "stop"),
    (PROGRAM, "def f(x):\n    return 4\n```", "stop"),
    (PROGRAM, "```python\ndef f(x):\n    ret", "length"),
    (PROGRAM, "<<<<<<< SEARCH\n    return x\n=======\n    return 5\n>>>>>>> REPLACE", "stop"),
    ("Pick one.", "Pick a queue.", "stop"),
    ("Pick one.", "```\nAnswer so:\n```\nqueue: NAME\n```\nAdd nothing.\n```", "stop"),
    ("Pick one.", "Or no?</think>Pick two.", "stop"),
    ({"a": "one", "b": "two"}, "Part `b`:\n```\nthree\n```", "stop"),
    ({"a": "one", "b": "two"}, "```\nthree\n```", "stop"),
    (PROGRAM, "<<<<<<< SEARCH>\n    return x\n=======\n    return 6\n>>>>>>> REPLACE", "stop"),
    (None, "", "stop"),
]


def test_reading_replies(golden):
    read = [read_candidate(Reply({"content": text}, end), parent) for parent, text, end in REPLIES]
    golden("toolkit-replies", read, toolkit=versions.TOOLKIT)


def test_asking_for_a_candidate(golden):
    requests = [
        format_request(Task("task", "Improve it."), parent) for parent in (PROGRAM, "Pick one.", {"a": "```"})
    ]
    golden("toolkit-requests", requests, toolkit=versions.TOOLKIT)


def judge_files(lab, task, files, *arguments):
    done = lab.run("judge", task, *files, "--json", "sandbox=bubblewrap", *arguments)
    assert done.status == 0, done.err
    return [json.loads(line) for line in done.out.splitlines()]


ANSWERS = {
    "exact": [("Oslo", " oslo "), ("Oslo", "Oslo."), ("a b", "a  b"), ("3.0", "3")],
    "contains": [("safe", "It is safe."), ("safe", "unsafe"), ("New York", "in new york"), ("no", "yes")],
    "label": [("yes", "**Yes**, not no."), ("no", "yes or no"), ("no", "The answer is no. Many say yes.")],
    "math": [(r"2\sqrt{3}", r"\boxed{\sqrt{12}}"), ("x+1", "So $x-1$.")],
    "regex": [("^a+$", "aaa"), ("^a+$", "ab"), (r"\d{3}", "x 123")],
    "numeric": [
        ("72", "So 72."),
        ("0.5", r"\boxed{\frac{1}{2}}"),
        ("10", r"\boxed{2^{10}}"),
        ("7", "7 or 8"),
    ],
    "rubric": [("polite", "GRADE: 7"), ("polite", "GRADE: 9\nIt reads at grade 5 level.")],
}


def test_scoring_answers(lab, golden):
    scores, requests = {}, {}
    (lab.directory / "prompt.txt").write_text("Answer briefly.")
    for scorer, cases in ANSWERS.items():
        (directory := lab.directory / "tasks" / scorer).mkdir(parents=True)
        rubric = "rubric: Be polite.\n" if scorer == "rubric" else ""
        (directory / "task.yaml").write_text(
            f"objective: Answer.\nprompt: Answer.\nscorer: {scorer}\ntrain: cases.jsonl\n{rubric}"
        )
        rows = [{"input": f"question {n}", "expected": expected} for n, (expected, _) in enumerate(cases)]
        (directory / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
        lab.endpoint.requests.clear()
        lab.endpoint.script = lambda request, cases=cases: next(
            reply for n, (_, reply) in enumerate(cases) if f"question {n}" in str(request["messages"])
        )
        [result] = judge_files(lab, scorer, ["prompt.txt"], *lab.endpoint.arguments)
        scores[scorer] = [example["score"] for example in result["info"]["examples"]]
        requests[scorer] = sorted({json.dumps(request["messages"]) for request in lab.endpoint.requests})
    golden("scorers", {"scores": scores, "requests": requests}, scorers=versions.SCORERS)


def test_judging_programs(lab, golden):
    programs = {
        "broken.cpp": "int main( {",
        "crash.cpp": "int main() { return 3; }",
        "value.py": "def priority(value, weight, volume):\n    return value",
        "raises.py": "def priority(value, weight, volume):\n    return 1 / 0",
        "text.py": "def priority(value, weight, volume):\n    print(1)\n    return 'high'",
    }
    for name, text in programs.items():
        (lab.directory / name).write_text(text)
    greedy = ROOT / "tasks/courier_route/solutions/greedy.cpp"
    cpp = judge_files(lab, "courier_route", [greedy, "broken.cpp", "crash.cpp"])
    python = judge_files(lab, "knapsack", ["value.py", "raises.py", "text.py"])
    behaviour = [result["score"] for result in cpp] + [(result["score"], result["info"]) for result in python]
    golden("judge", behaviour, judge=versions.JUDGE)


NOISY = """
import random

def evaluate(candidate):
    if int(candidate) % 5 == 1:
        raise ValueError("not this one")
    return int(candidate) + random.randint(0, 20)
"""
SAMPLER = """
for turn in range(10**6):
    guess = server.complete(f"turn {turn} from {task.seed_candidate}").text.strip("`\\n")
    server.evaluate(guess or "0")
    server.evaluate(task.seed_candidate)
"""
COMPOSITIONS = """
compositions:
  relay: {omni: one, explorers: [one, two]}
  voted: {vote: [one, two]}
  raced: {race: [one, two]}
  turns: {adaptive_sequential: [one, two], slices: 3}
"""
RUNS = """
SELECT task, optimizer, status, stop_reason, start_score, score, selection_score, usd, tokens, evals, calls
FROM runs ORDER BY 1, 2"""


def test_charging_and_selecting(lab, golden):
    lab.write_task()
    lab.write_task("noisy", NOISY, deterministic=False)
    for name in ("one", "two"):
        lab.write_engine(name, SAMPLER, ignores_cap=True)
    (lab.directory / "sweep.yaml").write_text(COMPOSITIONS)
    lab.endpoint.script = lambda request: ScriptedReply(
        make_number_reply(request), output_tokens=50 + request["seed"] % 100
    )
    arguments = [
        "--config",
        "sweep.yaml",
        "tasks=[number,noisy]",
        "optimizers=[one,two,relay,voted,raced,turns]",
    ]
    runs = {}
    for budget in ("budget.usd=0.012", "budget.evals=16"):
        lab.out = lab.directory / budget
        lab.run_sweep(*arguments, budget)
        runs[budget] = [" ".join(map(str, row.values())) for row in lab.query_rows(RUNS)]
    golden("rules", runs, rules=versions.RULES)
