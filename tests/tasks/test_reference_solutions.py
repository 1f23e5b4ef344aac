"""Every bundled task with a manifest passes `check task`. New tasks are discovered automatically."""

import re

import pytest

from terrarium._util.paths import get_bundled_directory
from terrarium.checks.task import check_task
from terrarium.task.catalog import find_tasks

SPECS = find_tasks(sorted(str(file) for file in get_bundled_directory("tasks").glob("*/task.yaml")))


@pytest.mark.parametrize("name", [spec.name for spec in SPECS if not spec.uses_model])
def test_the_anchors_are_valid_and_the_solutions_improve(lab, name):
    checks = list(check_task(name))
    assert [check for check in checks if not check.passed] == []
    assert {"the anchors hold", "the solutions rise"} <= {check.name for check in checks}


def simulate_router(request):
    """Simulate a capable model, which infers a ticket's queue but knows only the queues in the prompt."""
    prompt = "\n".join(message["content"] for message in request["messages"])
    ticket = re.split(r"Ticket: |ticket\?\n", prompt)[-1]
    number = int((re.findall(r"\d+", ticket) or [0])[0])
    fits = {
        "legal": re.search(r"lawyer|sue\b|court", ticket),
        "finance": "$" in ticket and number >= 500,
        "billing": "$" in ticket,
        "claims": "days" in ticket and number > 14,
        "shipping": "days" in ticket,
        "account": re.search(r"password|log ?in|sign-in|user name|profile", ticket),
        "bugs": True,
    }
    return next((queue for queue in fits if fits[queue] and queue in prompt), "The support team.")


def test_every_ticket_can_be_routed_from_its_text_and_better_prompts_score_higher(lab):
    lab.endpoint.script = simulate_router
    checks = check_task("ticket_routing", lab.endpoint.arguments)
    scored = [check.detail for check in checks if check.name.endswith(" scores")]
    seed, topics, every_rule = ([float(n) for n in re.findall(r"[\d.]+", detail)] for detail in scored)
    assert (seed, every_rule) == ([0, 0, 0], [1, 1, 1])
    assert all(0.5 < score < 0.8 for score in topics)
