import json

from terrarium.limits import FEEDBACK_BYTES

NOISY = """
import os, resource, subprocess

def evaluate(candidate):
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, resource.RLIM_INFINITY))  # So it cannot go to disk.
    print("the first line", flush=True)
    subprocess.run("yes noise | head -c 50000000", shell=True, check=True)
    os.write(2, b"the real error")
    raise SystemExit(1)
"""


def test_captured_output_is_bounded_and_keeps_its_end(lab):
    directory = lab.write_task(evaluator=NOISY, capture_output=True)
    output = json.loads(lab.run("judge", directory, directory / "seed.txt", "--json").out)["info"]["output"]
    assert output.startswith("the first line")
    assert output.endswith("the real error")
    assert len(output) < FEEDBACK_BYTES
    assert "[... 4995" in output
