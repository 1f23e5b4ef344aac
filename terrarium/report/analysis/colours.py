"""A fixed colour and marker per engine, for all figures and the page. Omni variants are dashed or hatched."""

from dataclasses import dataclass
from itertools import cycle

import pandas as pd

# From the colour-blind-safe sets of Okabe and Ito, and of Paul Tol. Baselines are grey.
BUILTIN_STYLES = {
    "gepa": ("#0072B2", "o"),
    "autoresearch": ("#D55E00", "s"),
    "meta_harness": ("#009E73", "D"),
    "refine": ("#222222", "^"),
    "best_of_n": ("#707070", "v"),
    "zero_shot": ("#ABABAB", "X"),
}
OTHER_COLOURS = ("#CC79A7", "#E69F00", "#56B4E9", "#332288", "#882255", "#999933", "#6B4226")
OTHER_MARKERS = ("P", "<", ">", "p", "h", "d")


@dataclass(frozen=True)
class Style:
    """The plot style of one optimizer."""

    colour: str
    marker: str
    omni: bool = False


def assign_styles(optimizers: pd.DataFrame, engines: list[str]) -> dict[str, Style]:
    """Return a style for each optimizer, and for the `engines` that only appear inside compositions."""
    base_engines = {
        str(name): engine if kind == "omni" and isinstance(engine, str) else str(name)
        for name, kind, engine in zip(optimizers.index, optimizers["kind"], optimizers["engine"], strict=True)
    }
    names = [*sorted(set(base_engines.values())), *sorted(set(engines) - set(base_engines.values()))]
    unused_styles = zip(cycle(OTHER_COLOURS), cycle(OTHER_MARKERS))
    assigned = {name: BUILTIN_STYLES.get(name) or next(unused_styles) for name in names}
    styles = {name: Style(*pair) for name, pair in assigned.items()}
    return styles | {
        name: Style(*assigned[engine], omni=name != engine) for name, engine in base_engines.items()
    }
