"""Figures and sentences with less in them than would identify the counts behind them."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from emfit.arrays import Bools, Floats

from ...outputs.blocks import share_decimals

_NUMBER = r"(?<!\w)\d"


def rounded(frame: pd.DataFrame, columns: Sequence[str], is_amount: Bools) -> pd.DataFrame:
    """To about three digits. With all of them, a share tells its two whole numbers, and two means
    tell the amount of the one record by which they differ.

    An amount keeps the place of the first digit of its standard error, or its interval would close.
    """
    error = frame["std_error"].to_numpy(float) if "std_error" in frame else np.nan
    needed = np.where(is_amount & (error > 0), _decimals(np.abs(error), 1), -np.inf)
    found = {}
    for name in columns:
        values = frame[name].to_numpy(float)
        size = np.abs(values)
        places = np.where(size < 1, [*map(share_decimals, size.tolist())], _decimals(size, 3))
        places = np.clip(np.fmax(places, needed), -15, 15)
        # A negative power of ten is not exact, so only positive ones are used.
        up, down = 10.0 ** np.maximum(places, 0), 10.0 ** np.maximum(-places, 0)
        found[name] = np.round(values * up / down) * down / up
    return frame.assign(**found)


def _decimals(size: Floats, digits: int) -> Floats:
    with np.errstate(divide="ignore"):
        return digits - 1 - np.floor(np.log10(size))


def without_numbers(text: str) -> str:
    """Any number may count records, so the brackets or the sentence that hold it are left out."""
    text = re.sub(rf" \([^()]*{_NUMBER}[^()]*\)", "", text)
    sentences = re.split(r"(?<=\.) (?=[^a-z])", text)
    return " ".join(each for each in sentences if not re.search(_NUMBER, each))
