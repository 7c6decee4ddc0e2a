"""Figures and sentences with less in them than would identify the counts behind them."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from emfit.arrays import Bools, Floats

from ..outputs.blocks import share_decimals

_NUMBER = r"(?<!\w)\d"


def rounded(frame: pd.DataFrame, columns: Sequence[str], is_amount: Bools) -> pd.DataFrame:
    """To the digits of the report. With all its digits, a share tells its two whole numbers.

    An amount tells no count, and keeps the place of the second digit of its standard error too.
    """
    error = frame["std_error"].to_numpy(float) if "std_error" in frame else np.nan
    needed = is_amount * np.nan_to_num(_decimals(np.abs(error), 2), posinf=0)
    found = {}
    for name in columns:
        values = frame[name].to_numpy(float)
        size = np.abs(values)
        places = np.where(
            size < 1, [*map(share_decimals, size.tolist())], np.maximum(_decimals(size, 3), 0)
        )
        scale = 10.0 ** np.clip(np.maximum(places, needed), 0, 15)
        found[name] = np.round(values * scale) / scale
    return frame.assign(**found)


def _decimals(size: Floats, digits: int) -> Floats:
    with np.errstate(divide="ignore"):
        return digits - 1 - np.floor(np.log10(size))


def without_numbers(text: str) -> str:
    """Any number may count records, so the brackets or the sentence that hold it are left out."""
    text = re.sub(rf" \([^()]*{_NUMBER}[^()]*\)", "", text)
    sentences = re.split(r"(?<=\.) (?=[^a-z])", text)
    return " ".join(each for each in sentences if not re.search(_NUMBER, each))
