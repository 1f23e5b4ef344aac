"""One small problem in each tool's format: pick numbers from 0 to 1, and score their mean."""

REQUIREMENTS = "numpy\nscipy  # The environment that all tests share.\n"
SEED = "import numpy as np\n\ndef pick(n):\n    return np.full(n, 0.25)\n"
SCORING = """
import importlib.util
import numpy as np

ANSWER = "sealed-answer"
SCALE = 1.0

def load(path):
    spec = importlib.util.spec_from_file_location("program", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module

def measure(pick):
    numbers = np.asarray(pick(4), dtype=float)
    return SCALE * float(numbers.mean()), bool(((0 <= numbers) & (numbers <= 1)).all())
"""

OPENEVOLVE = {
    "initial_program.py": SEED,
    "requirements.txt": REQUIREMENTS,
    "config.yaml": "prompt:\n  system_message: Pick large numbers.\nevaluator:\n  timeout: 20\n",
    "evaluator.py": f"""{SCORING}
from openevolve.evaluation_result import EvaluationResult

def evaluate(path):
    try:
        score, valid = measure(load(path).pick)
    except Exception as error:
        return {{"combined_score": 0.0, "error": str(error)}}
    return EvaluationResult({{"combined_score": score * valid}}, {{"valid": str(valid)}})
""",
}

SKYDISCOVER = {
    "initial_program.py": SEED,
    "config.yaml": OPENEVOLVE["config.yaml"],
    "evaluator/requirements.txt": REQUIREMENTS,
    "evaluator/evaluate.sh": '# $2 is not used.\npython /benchmark/evaluator.py "$1"\n',
    "evaluator/evaluator.py": f"""{SCORING}
import json, sys
try:
    score, valid = measure(load(sys.argv[1]).pick)
except Exception:
    score, valid = 0, False
print(json.dumps({{"status": "success", "combined_score": score * valid, "metrics": {{"valid": valid}}}}))
""",
}

SHINKA = {
    "initial.py": SEED,
    "requirements.txt": REQUIREMENTS,
    "run_evo.py": 'raise SystemExit\nmy_task_sys_msg = "Pick large numbers."\njob = Job(time="00:00:20")\n',
    "evaluate.py": f"""{SCORING}
import json, os, sys
_, _, program, _, results = sys.argv
score, valid = measure(load(program).pick)
metrics = {{"combined_score": score, "public": {{"count": 4}}, "private": {{"held_out": ANSWER}}}}
print(metrics)
os.makedirs(results, exist_ok=True)
json.dump(metrics, open(results + "/metrics.json", "w"))
verdict = {{"correct": valid, "error": None if valid else "out of range"}}
json.dump(verdict, open(results + "/correct.json", "w"))
""",
}

FRONTIER = {
    "readme": "Pick large numbers.",
    "config.yaml": '{"dependencies": {"uv_project": "resources"}, "runtime": {"timeout_seconds": 20}}',
    "resources/pyproject.toml": '[project]\ndependencies = ["numpy", "scipy"]\n',
    "evaluate.sh": "python3 evaluator.py /work/execution_env/solution_env/solution.py\ncat results.txt\n",
    "evaluator.py": f"""{SCORING}
import sys
try:
    score, valid = measure(load(sys.argv[1]).Solution().solve)
except Exception as error:
    score, valid = 0, False
    print(error)
open("results.txt", "w").write(str(score * valid))
""",
}

FORMATS = {"openevolve": OPENEVOLVE, "skydiscover": SKYDISCOVER, "shinka": SHINKA, "frontier_cs": FRONTIER}


def add_solution_class(code):
    return f"{code}\n\nclass Solution:\n    def solve(self, n):\n        return pick(n)\n"


def make_openevolve_task(body, seed=SEED, **files):
    """A task whose `evaluate` has this body, with the candidate loaded as `program`."""
    indented = "".join(f"    {line}\n" for line in f"program = load(path)\n{body}".splitlines())
    evaluator = f"{SCORING}\ndef evaluate(path):\n{indented}"
    return OPENEVOLVE | {"evaluator.py": evaluator, "initial_program.py": seed} | files
