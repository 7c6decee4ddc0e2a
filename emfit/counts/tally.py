"""Observed counts in long form, as a GROUP BY returns them."""

from dataclasses import dataclass

from ..arrays import Floats, Ints


@dataclass(frozen=True)
class Design:
    """The survey design behind a tally. Groups are domains of this one design."""

    weight: Floats  # (entries,), the sum of the weights of the entry's records
    stratum: Ints  # (entries,), from 0
    # (strata,), sampling units in the whole design, those with no entry included. At least 2
    # wherever there is weight. Where records are the units, those of one average linkage.
    units_in_stratum: Floats
    # (entries,), numbered across strata. None where each record is its own unit.
    unit: Ints | None = None
    # (entries,), the sum of the squared weights. Needed where `unit` is None.
    weight_squares: Floats | None = None


@dataclass(frozen=True)
class Tally:
    """How many records of each group show each pattern. Entries with the same keys add up."""

    group: Ints  # (entries,), below `groups`
    pattern: Ints  # (entries,), a row of the model's table of patterns
    n: Floats  # (entries,), real records, unweighted
    groups: int = 1
    linkage: Ints | None = None  # (entries,), below `linkages`
    linkages: int = 1
    design: Design | None = None
