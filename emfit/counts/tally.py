"""The former home of `Counts`."""

from .sums import Counts as Tally

__all__ = ["Tally"]
