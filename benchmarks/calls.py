"""Measure what one call of a protected candidate adds to an external task's evaluation.

python -m benchmarks.calls [--sandbox NAME]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from terrarium import sandbox
from terrarium.task.catalog import find_tasks

BATCH_COUNT = 1000
PROGRAM = """
def add(a, b):
    return a + b

class Adder:
    def add(self, a, b):
        return a + b
"""
EVALUATOR = f"""
import runpy, time

def measure(call):
    start_time = time.perf_counter()
    for index in range(10):
        call(index)
    return (time.perf_counter() - start_time) / 10 * 1e6

def evaluate(path):
    program = runpy.run_path(path)
    add, adder = program["add"], program["Adder"]()
    calls = {{"function": lambda index: add(index, 1), "method": lambda index: adder.add(index, 1)}}
    return {{name: min(measure(call) for _ in range({BATCH_COUNT})) for name, call in calls.items()}}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sandbox", default="bubblewrap")
    sandbox.set_backend(sandbox.prepare_backend(parser.parse_args().sandbox))
    with TemporaryDirectory() as directory:
        Path(directory, "initial_program.py").write_text(PROGRAM)
        Path(directory, "evaluator.py").write_text(EVALUATOR)
        (task,) = find_tasks([directory])
        for name, microseconds in task.evaluator(PROGRAM, None).info["metrics"].items():
            print(
                f"a {name} call: {microseconds:.0f} microseconds (the fastest of {BATCH_COUNT} batches of 10)"
            )


if __name__ == "__main__":
    main()
