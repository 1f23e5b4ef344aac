"""ShinkaEvolve, in a separate environment, since it pins Hydra and httpx. See docs/third-party.md."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from terrarium import EngineConfig, Liaison, Server, Task, lacking, register_engine, run_guest

VARIABLE = "TERRARIUM_SHINKA"


@dataclass
class Patches:
    """The weight of each kind of edit."""

    diff: float = field(default=0.6, metadata={"ge": 0, "le": 1})
    full: float = field(default=0.3, metadata={"ge": 0, "le": 1})
    cross: float = field(default=0.1, metadata={"ge": 0, "le": 1})

    def __post_init__(self) -> None:
        if not self.diff + self.full:
            raise ValueError("diff or full must be above 0: at first there is nothing to cross")


@dataclass
class Database:
    num_islands: int = field(default=2, metadata={"ge": 1})
    archive_size: int = field(default=40, metadata={"ge": 1})
    num_archive_inspirations: int = field(default=1, metadata={"ge": 0})
    num_top_k_inspirations: int = field(default=1, metadata={"ge": 0})
    migration_interval: int = field(default=10, metadata={"ge": 1})
    migration_rate: float = field(default=0.0, metadata={"ge": 0, "le": 1})
    parent_selection_strategy: Literal["weighted", "power_law", "beam_search"] = "weighted"
    parent_selection_lambda: float = field(default=10.0, metadata={"ge": 0})


@dataclass
class Options:
    """With the package's defaults."""

    patches: Patches = field(default_factory=Patches)
    max_patch_attempts: int = field(default=1, metadata={"ge": 1})
    meta_recommendations: bool = False
    database: Database = field(default_factory=Database)


def get_environment_path() -> Path:
    return Path(os.environ[VARIABLE]).expanduser().absolute()


def find_unavailable_reason() -> str | None:
    directories = get_environment_path().glob("lib/python*/site-packages") if os.environ.get(VARIABLE) else ()
    problem = lacking("shinka-evolve", "0.0.7", list(map(str, directories)))
    return problem and f"{problem}, in a virtual environment of its own whose folder is in {VARIABLE}"


class Shinka:
    name = "shinka"
    ignores_cap = True
    unavailable = find_unavailable_reason()

    def __init__(self, config: EngineConfig) -> None:
        self.seed = config.seed
        self.options = config.options(Options)

    def run(self, task: Task, server: Server) -> None:
        with Liaison(task, server, self.seed) as liaison:
            settings = asdict(self.options) | {"seed": self.seed}
            run_guest(get_environment_path() / "bin/python", "shinka_guest.py", liaison, settings)


register_engine("shinka", Shinka)
