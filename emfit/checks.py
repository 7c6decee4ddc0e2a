"""Checks on the arguments that several models take."""

from numbers import Integral, Real

import numpy as np

from .arrays import Floats
from .errors import InputError

MAX_SEED = 2**63 - 1


def is_between(value: object, low: float, high: float) -> bool:
    """Whether `value` is a number strictly inside the range."""
    return isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high


def check_whole(name: str, value: int, least: int, most: float = np.inf) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or not least <= value <= most:
        span = f"of at least {least}" if most == np.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {span}.")


def check_seed(seed: int) -> None:
    check_whole("seed", seed, 0, MAX_SEED)


def check_stopping(tolerance: float | None, max_iterations: int | None = None) -> None:
    if tolerance is not None and not is_between(tolerance, 0, 1):
        raise InputError("tolerance must lie between 0 and 1, such as 0.001.")
    if max_iterations is not None:
        check_whole("max_iterations", max_iterations, 1)


def check_confidence(confidence: float) -> None:
    if not is_between(confidence, 0, 1):
        raise InputError("confidence must lie between 0 and 1, such as 0.95.")


def check_counts(counts: Floats) -> None:
    if not (np.isfinite(counts) & (counts >= 0)).all():
        raise InputError("Counts must be finite and not negative.")


def check_limit(size: int, limit: int, what: str, remedy: str) -> None:
    """`what` says what is too large, with {} for its size."""
    if size > limit:
        before, _, after = what.rpartition("{}")
        raise InputError(f"{before}{size:,}{after}, and the limit is {limit:,}. {remedy}")
