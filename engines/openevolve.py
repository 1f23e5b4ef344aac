"""The `openevolve` package: MAP-Elites on islands, after AlphaEvolve. See docs/third-party.md."""

import asyncio
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from typing import Any

from terrarium import EngineConfig, Liaison, Server, Task, lacking, register_engine

UNLIMITED = 10**9


@dataclass
class Prompt:
    num_top_programs: int = field(default=3, metadata={"ge": 0})
    num_diverse_programs: int = field(default=2, metadata={"ge": 0})


@dataclass
class Database:
    population_size: int = field(default=1000, metadata={"ge": 1})
    archive_size: int = field(default=100, metadata={"ge": 1})
    num_islands: int = field(default=5, metadata={"ge": 1})
    elite_selection_ratio: float = field(default=0.1, metadata={"ge": 0, "le": 1})
    exploration_ratio: float = field(default=0.2, metadata={"ge": 0, "le": 1})
    exploitation_ratio: float = field(default=0.7, metadata={"ge": 0, "le": 1})
    feature_bins: int = field(default=10, metadata={"ge": 1})
    migration_interval: int = field(default=50, metadata={"ge": 1})
    migration_rate: float = field(default=0.1, metadata={"ge": 0, "le": 1})


@dataclass
class Options:
    """Named as in the package's configuration, with its defaults."""

    diff_based_evolution: bool = True
    temperature: float = field(default=0.7, metadata={"ge": 0, "le": 2})
    prompt: Prompt = field(default_factory=Prompt)
    database: Database = field(default_factory=Database)


class OpenEvolve:
    name = "openevolve"
    ignores_cap = True
    requires = ("openevolve",)
    unavailable = lacking("openevolve", "0.4.1")

    def __init__(self, config: EngineConfig) -> None:
        self.seed = config.seed
        self.options = config.options(Options)

    def run(self, task: Task, server: Server) -> None:
        import openevolve
        from openevolve import config, process_parallel
        from openevolve.evaluation_result import EvaluationResult

        options = self.options
        with Liaison(task, server, self.seed) as liaison:
            model = config.LLMModelConfig(name="model", init_client=lambda _: Model(liaison, options))
            settings = config.Config(
                max_iterations=UNLIMITED,
                checkpoint_interval=UNLIMITED,
                max_code_length=UNLIMITED,
                log_level="WARNING",
                random_seed=self.seed,
                language=liaison.language,
                diff_based_evolution=options.diff_based_evolution,
                llm=config.LLMConfig(api_base=f"{server.url}/v1", models=[model]),
                prompt=config.PromptConfig(system_message=liaison.brief, **asdict(options.prompt)),
                database=config.DatabaseConfig(max_snapshot_artifacts=None, **asdict(options.database)),
                evaluator=config.EvaluatorConfig(timeout=UNLIMITED, max_retries=0, cascade_evaluation=False),
            )
            program, evaluator = liaison.files(
                lambda judgement: EvaluationResult(
                    {"combined_score": judgement.score}, {"feedback": judgement.feedback}
                )
            )
            process_parallel.ProcessPoolExecutor = lambda **pool: Worker(liaison, pool)
            asyncio.run(openevolve.OpenEvolve(program, evaluator, settings, str(liaison.folder)).run())


@dataclass
class Model:
    liaison: Liaison
    options: Options

    async def generate_with_context(self, system: str, messages: list[Any], **_: Any) -> str:
        return self.liaison.complete(system, messages, temperature=self.options.temperature)


class Worker(ThreadPoolExecutor):
    """Replaces the package's worker process with one synchronous thread, so that a seed is reproducible."""

    def __init__(self, liaison: Liaison, pool: dict[str, Any]) -> None:
        super().__init__(1, initializer=pool["initializer"], initargs=pool["initargs"])
        self.liaison = liaison

    def submit(self, iterate: Any, /, *arguments: Any, **_: Any) -> Future[Any]:
        _iteration, snapshot, parent, _inspirations = arguments
        self.liaison.parent = snapshot["programs"][parent]["code"]
        future = super().submit(iterate, *arguments)
        future.result()
        return future


register_engine("openevolve", OpenEvolve)
