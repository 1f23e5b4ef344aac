"""Hill climbing: rewrite the best candidate so far from its feedback."""

from dataclasses import dataclass, field

from terrarium import EngineConfig, History, Server, Task, propose, register_engine


@dataclass
class Options:
    minibatch: int = field(default=3, metadata={"ge": 1})
    """Training examples to draw feedback from, on a task with a validation set."""


class Refine:
    name = "refine"
    baseline = True
    ignores_cap = True

    def __init__(self, config: EngineConfig) -> None:
        self.seed = config.seed
        self.options = config.options(Options)

    def run(self, task: Task, server: Server) -> None:
        history = History(task, server, self.seed, self.options.minibatch)
        history.start()
        while True:
            parent, feedback = history.lead()
            if candidate := propose(task, server, parent, feedback):
                history.evaluate(candidate, parents=[parent])


register_engine("refine", Refine)
