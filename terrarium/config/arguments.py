"""The argument parser. It imports only argparse, to keep the start-up time of `--help` low."""

from argparse import ArgumentParser, HelpFormatter, Namespace
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NoReturn

from terrarium.errors import UsageError


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def parse_arguments(arguments: Sequence[str], flags: Iterable[str] = ()) -> Namespace:
    """Parse `--config`, `--config-dir`, the boolean `flags` and positional arguments, in any order."""
    # Commands print their own help. A fixed width prevents argparse from importing shutil.
    parser = _Parser(add_help=False, allow_abbrev=False, formatter_class=partial(HelpFormatter, width=80))
    parser.add_argument("positional", nargs="*")
    for option in ("--config", "--config-dir"):
        parser.add_argument(option, action="append", default=[])
    for flag in flags:
        parser.add_argument(flag, action="store_true")
    parsed, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown:
        raise UsageError(f"unknown option {unknown[0]!r}; a setting is written as key=value")
    if "" in parsed.config + parsed.config_dir:
        raise UsageError("--config and --config-dir need a path")
    return parsed
