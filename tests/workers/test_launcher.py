ENGINE = """
import sys
from dataclasses import make_dataclass
before = set(sys.modules)
self.config.options(make_dataclass("Options", [("steps", int, 1)]))
server.evaluate(server.complete("A number, please.").text)
print("imported:", sorted(set(sys.modules) - before))
"""


def test_a_stage_has_nothing_left_to_import_for_its_options_and_requests(lab):
    lab.write_task()
    lab.write_engine("plain", ENGINE)
    with lab.start(*lab.build_sweep_arguments("optimizers=[plain]", "budget.evals=1")) as process:
        process.communicate()
    [log] = (lab.out / "logs").glob("*plain.log")
    assert log.read_text().startswith("imported: []")
