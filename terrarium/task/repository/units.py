"""Convert the unit in a benchmark's output, since many benchmarks choose it by the number's magnitude."""

import re
from fractions import Fraction

_PREFIXES = {"k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_SECONDS = {
    "ps": Fraction(1, 10**12),
    "ns nsec nanosecond": Fraction(1, 10**9),
    "us usec \N{GREEK SMALL LETTER MU}s microsecond": Fraction(1, 10**6),
    "ms msec milli millisecond": Fraction(1, 10**3),
    "s sec second": Fraction(1),
    "min minute": Fraction(60),
    "h hr hour": Fraction(3600),
    "day": Fraction(86_400),
}
_UNITS = {
    spelling: ("time", size)
    for names, size in _SECONDS.items()
    for name in names.split()
    for spelling in ([name, f"{name}s"] if len(name) > 2 else [name])
}
_UNITS |= {name: ("size", Fraction(1)) for name in ("b", "byte", "bytes")}
_UNITS |= {f"{prefix}b": ("size", Fraction(size)) for prefix, size in _PREFIXES.items()}
_UNITS |= {f"{prefix}ib": ("size", Fraction(1024**power)) for power, prefix in enumerate(_PREFIXES, 1)}
_COUNT = re.compile(r"([kKMGT])(?i:ops?|flops?|hz|bps|bits?|it|items?|elems?|req|tok(?:ens)?)?")
_PER = re.compile(r"/|[\W_]per[\W_]", re.IGNORECASE)
_SEPARATOR = re.compile(r"[\W_]+")


def convert_unit(value: float, unit: str, metric: str) -> float:
    """Convert `value` from `unit` to seconds, bytes or a count, or to the unit at the end of `metric`.

    A rate's two units are converted separately, as for `mb_per_min`. An unknown unit, such as % or points,
    leaves `value` unchanged.
    """
    numerator_unit, *denominator_units = _PER.split(unit.strip("()[]"), maxsplit=1)
    target_numerator, *target_denominators = _PER.split(metric.strip("()[]"), maxsplit=1)
    factor = _compute_factor(numerator_unit, _SEPARATOR.split(target_numerator)[-1])
    if denominator_units:
        factor /= _compute_factor(denominator_units[0], "".join(target_denominators).strip("()[] "))
    return value * factor.numerator / factor.denominator


def _compute_factor(unit: str, target_unit: str) -> Fraction:
    """Return the size of `unit` in `target_unit`, or in base units if their dimensions differ."""
    kind, size = _parse_unit(unit)
    target_kind, target_size = _parse_unit(target_unit)
    return size / target_size if kind and kind == target_kind else size


def _parse_unit(name: str) -> tuple[str, Fraction]:
    """Return the dimension of the unit `name` ("" if unknown) and its size in base units."""
    if count := _COUNT.fullmatch(name):
        return "count", Fraction(_PREFIXES[count[1].lower()])
    return _UNITS.get(name.casefold(), ("", Fraction(1)))
