"""Independent samples of one prompt: the baseline without feedback."""

from terrarium import EngineConfig, History, Server, Task, propose, register_engine


class BestOfN:
    name = "best_of_n"
    baseline = True
    ignores_cap = True

    def __init__(self, config: EngineConfig) -> None:
        pass

    def run(self, task: Task, server: Server) -> None:
        history = History(task, server)
        while True:
            if candidate := propose(task, server, task.seed_candidate):
                history.evaluate(candidate, parents=[task.seed_candidate])


register_engine("best_of_n", BestOfN)
