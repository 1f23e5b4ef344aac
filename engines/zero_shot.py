"""One model call: the baseline without search."""

from terrarium import EngineConfig, History, Server, Task, propose, register_engine


class ZeroShot:
    name = "zero_shot"
    baseline = True
    ignores_cap = True

    def __init__(self, config: EngineConfig) -> None:
        pass

    def run(self, task: Task, server: Server) -> None:
        if candidate := propose(task, server, task.seed_candidate, retries=0):
            History(task, server).evaluate(candidate, parents=[task.seed_candidate])


register_engine("zero_shot", ZeroShot)
