"""The critical values of a group-sequential test, by numerical integration of a Gaussian walk."""

from functools import cache

import numpy as np

from terrarium.stats.sign_flip import Array


@cache
def compute_boundary(ends: tuple[int, ...], alpha: float, shape: float) -> Array:
    """Return the critical values `c * time**-shape` whose total crossing probability is at most `alpha`."""
    times = np.array(ends) / ends[-1]
    # Bisection returns the conservative end of its bracket. It also keeps SciPy's import out of dry runs.
    low, high = 1.0, 6.0
    while high - low > 1e-4:
        middle = (low + high) / 2
        if _compute_crossing_probability(times, middle * times**-shape) > alpha:
            low = middle
        else:
            high = middle
    return np.asarray(high * times**-shape)


def _compute_crossing_probability(times: Array, boundary: Array) -> float:
    """Return the probability that a Gaussian walk reaches the boundary, by numerical integration."""
    deviations = np.sqrt(np.diff(times, prepend=0))
    step = min(deviations.min() / 5, 0.02)
    positions = np.arange(-round(6.5 / step), round(6.5 / step) + 1) * step
    mass = (positions == 0).astype(float)
    for deviation, limit in zip(deviations, boundary * np.sqrt(times), strict=True):
        kernel_radius = round(6 * deviation / step)
        kernel = np.exp(-0.5 * (np.arange(-kernel_radius, kernel_radius + 1) * step / deviation) ** 2)
        fraction_below_limit = np.clip((limit - positions) / step + 0.5, 0, 1)
        mass = np.convolve(mass, kernel / kernel.sum(), "same") * fraction_below_limit
    return float(1 - mass.sum())
