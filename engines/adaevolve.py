"""AdaEvolve, from the `skydiscover` package: islands that adapt to progress. See docs/third-party.md."""

import asyncio
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from terrarium import EngineConfig, Liaison, Server, Task, lacking, register_engine

UNLIMITED = 10**9


@dataclass
class Database:
    population_size: int = field(default=20, metadata={"ge": 1})
    num_islands: int = field(default=2, metadata={"ge": 1})
    decay: float = field(default=0.9, metadata={"gt": 0, "lt": 1})
    migration_interval: int = field(default=15, metadata={"ge": 1})
    diversity_strategy: Literal["code", "text", "metric", "hybrid"] = "code"
    use_adaptive_search: bool = True
    use_ucb_selection: bool = True
    use_migration: bool = True
    use_dynamic_islands: bool = True
    use_paradigm_breakthrough: bool = True
    max_error_retries: int = field(default=2, metadata={"ge": 0})


@dataclass
class Options:
    """Named as in the package's configuration, with its defaults."""

    diff_based_generation: bool = True
    num_inspirations: int = field(default=4, metadata={"ge": 0})
    temperature: float = field(default=0.7, metadata={"ge": 0, "le": 2})
    top_p: float = field(default=0.95, metadata={"gt": 0, "le": 1})
    database: Database = field(default_factory=Database)


class AdaEvolve:
    name = "adaevolve"
    ignores_cap = True
    requires = ("skydiscover",)
    unavailable = lacking("skydiscover", "0.1.0")

    def __init__(self, config: EngineConfig) -> None:
        self.seed = config.seed
        self.options = config.options(Options)

    def run(self, task: Task, server: Server) -> None:
        from skydiscover import MainController, config
        from skydiscover.evaluation.evaluation_result import EvaluationResult
        from skydiscover.search.route import register_manager

        options, url = self.options, f"{server.url}/v1"
        with Liaison(task, server, self.seed) as liaison:
            model = config.LLMModelConfig(url, name="model", init_client=lambda _: Model(liaison, options))
            database = config.AdaEvolveDatabaseConfig(**asdict(options.database))
            settings = config.Config(
                max_iterations=UNLIMITED,
                checkpoint_interval=UNLIMITED,
                log_level="WARNING",
                random_seed=self.seed,
                language=liaison.language,
                diff_based_generation=options.diff_based_generation,
                llm=config.LLMConfig(api_base=url, models=[model]),
                prompt=config.PromptConfig(system_message=liaison.brief),
                search=config.SearchConfig("adaevolve", database, options.num_inspirations),
                evaluator=config.EvaluatorConfig(timeout=None, max_retries=0, cascade_evaluation=False),
            )
            program, evaluator = liaison.files(
                lambda judgement: EvaluationResult(
                    {"combined_score": judgement.score}, {"feedback": judgement.feedback}
                )
            )
            register_manager("adaevolve", lambda manager_input: create_manager(manager_input, liaison))
            controller = MainController(program, evaluator, config=settings, output_dir=str(liaison.folder))
            asyncio.run(controller.run())


@dataclass
class Model:
    liaison: Liaison
    options: Options

    async def generate(self, system: str, messages: list[Any], **_: Any) -> str:
        options = self.options
        return self.liaison.complete(system, messages, temperature=options.temperature, top_p=options.top_p)


def create_manager(manager_input: Any, liaison: Liaison) -> Any:
    """Return the package's search loop, patched to report each parent to `liaison`."""
    from skydiscover.search.adaevolve.manager import AdaEvolveManager

    loop = AdaEvolveManager(manager_input)
    generate = loop._execute_generation

    def generate_from(parent: Any, *arguments: Any, **keywords: Any) -> Any:
        liaison.parent = parent.solution
        return generate(parent, *arguments, **keywords)

    loop._execute_generation = generate_from
    if loop.paradigm_generator:
        loop.paradigm_generator.eval_timeout = "as the task state"  # Its prompt adds the "s" of seconds.
    return loop


register_engine("adaevolve", AdaEvolve)
