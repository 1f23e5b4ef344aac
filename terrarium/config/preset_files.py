"""Find the model and experiment presets, both built in and under `--config-dir`."""

from collections.abc import Iterable
from pathlib import Path

from terrarium._util.paths import PRESET_DIRECTORY
from terrarium.errors import UsageError


def find_presets(directories: Iterable[Path] = ()) -> dict[str, dict[str, Path]]:
    """Return the file of each preset, by group and by name in lower case."""
    presets: dict[str, dict[str, Path]] = {"model": {}, "experiment": {}}
    for directory in dict.fromkeys([PRESET_DIRECTORY, *directories]):
        files = sorted(file for group in presets for file in (directory / group).glob("[!.]*.y*ml"))
        if not files:
            raise UsageError(f"--config-dir: {directory} holds no model/NAME.yaml or experiment/NAME.yaml")
        for file in files:
            first = presets[file.parent.name].setdefault(file.stem.lower(), file)
            if first != file:
                other = "a built-in preset" if first.is_relative_to(PRESET_DIRECTORY) else first
                raise UsageError(f"{file} has the same name as {other}; rename it")
    return presets
