"""Checks on the arguments that several models take."""

from numbers import Integral, Real

import numpy as np

from .arrays import Floats
from .errors import InputError

# The most iterations, draws or copies that a setting may ask for.
MOST = 1_000_000


def is_between(value: object, low: float, high: float) -> bool:
    """Whether `value` is a number strictly inside the range."""
    return isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high


def check_whole(name: str, value: int, least: int, most: int) -> None:
    if not isinstance(value, Integral) or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}.")


def check_confidence(confidence: float) -> None:
    if not is_between(confidence, 0, 1):
        raise InputError("confidence must lie between 0 and 1, such as 0.95.")


def check_counts(counts: Floats) -> None:
    if not (np.isfinite(counts) & (counts >= 0)).all():
        raise InputError("Counts must be finite and not negative.")
