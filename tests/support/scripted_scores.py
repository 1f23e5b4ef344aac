"""A lab in which each optimizer makes one paid call on a task, and the endpoint answers with its score."""

import shutil

from tests.support.endpoint import Endpoint, ScriptedReply

ENGINE = """
server.evaluate(server.complete(f"{self.name} {task.objective} {self.config.seed}").text)
"""


class TieredEndpoint(Endpoint):
    """Reports the requested service tier, and bills the flex tier at half price."""

    def _charge(self, request, answer):
        before, body = self.microusd, super()._charge(request, answer)
        if request.get("service_tier") == "flex":
            self.microusd = (before + self.microusd) / 2
        return body | {"service_tier": request.get("service_tier", "default")}


def configure_scores(lab, scores, **settings):
    """Script `scores[optimizer][task_index]`: a score, or a function of the search's random seed.

    Return the arguments that name the optimizers and the tasks.
    """

    def generate_reply(request):
        name, task, seed = request["messages"][-1]["content"].split()
        score = scores[name][int(task[1:])]
        return ScriptedReply(f"{score(int(seed)) if callable(score) else score:.6f}", output_tokens=100)

    lab.endpoint.script = generate_reply
    tasks = [f"t{index}" for index in range(len(next(iter(scores.values()))))]
    shutil.rmtree(lab.directory / "tasks", ignore_errors=True)
    for task in tasks:
        lab.write_task(task, objective=task, seed=None, **{"bounds": [0, 100]} | settings)
    for name in scores:
        lab.write_engine(name, ENGINE)
    return f"optimizers=[{','.join(scores)}]", f"tasks=[{','.join(tasks)}]", "budget.usd=0.01"
