"""Sentences that more than one model's methods paragraph uses."""

import math

from emfit.results import Status

from ...counting.replicates import ReplicateWeights
from ...outputs.blocks import count, in_words, percent
from ...sources.linked import LinkedSource
from ..base import Analysis
from ..counted import CountAnalysis
from ..results import Results
from .status import unnamed_groups

_WITHOUT_ESTIMATES = {
    Status.UNIDENTIFIED: "the data did not determine every estimate",
    Status.NOT_CONVERGED: "the fit did not converge and gave no estimates",
    Status.MISFIT: "the model was rejected and gave no estimates",
    Status.EMPTY: "there was nothing to fit",
}
_REPLICATION = {
    "brr": "balanced repeated replication",
    "jk1": "the unstratified jackknife",
    "jkn": "the stratified jackknife",
    "sdr": "successive difference replication",
}
_SINGLE_UNIT = {
    "certainty": "A stratum with one sampling unit added no variance.",
    "centre": "A stratum's only sampling unit was centred on the mean of all units.",
}


def complete(results: Results[Analysis]) -> str:
    """The clause that follows the number of records, with its closing comma."""
    if math.isnan(n := results.total("n_complete")):
        return ""
    return f", of which {count(n)} ({percent(n, results.total('n'))}) were complete,"


def algorithm(results: Results[CountAnalysis]) -> str:
    """How a count model was maximised."""
    if results.settings.method == "em":
        return "the EM algorithm"
    return "EM steps followed by Newton's method"


def at_random(results: Results[Analysis], unit: str) -> str:
    group = " and its group" if results.keys else ""
    return (
        "This assumes that values are missing at random: whether one is missing may depend on "
        f"the {unit}'s known values{group}, but not further on the "
        "missing value itself. The data cannot test that assumption."
    )


def groups(results: Results[Analysis], how: str = "The model was fitted separately in") -> str:
    if not results.keys:
        return ""
    strata = results.strata(results.fit)
    counts = strata["status"].value_counts()
    outcomes = dict(_WITHOUT_ESTIMATES)
    if results.settings.misfit_has_estimates:
        outcomes[Status.MISFIT] = "the model was rejected, so its estimates may be biased"
    troubles = [
        f" In {counts[status]:,} of them {what}."
        for status, what in outcomes.items()
        if counts.get(status)
    ]
    return (
        f"{how} each group of {in_words(results.keys)} "
        f"({len(strata):,} in all{unnamed_groups(results)}).{''.join(troubles)}"
    )


def overall(results: Results[CountAnalysis]) -> str:
    if not results.settings.overall:
        return ""
    return "Overall estimates come from the sum of the groups' completed tables."


def linkages(results: Results[Analysis], stacked: int) -> str:
    if stacked < 2:
        return ""
    pooled = (
        f"The {stacked} imputed linkages were stacked for estimation, and variances were "
        "combined by Rubin's rules with Barnard–Rubin degrees of freedom."
    )
    if isinstance(results.settings.source, LinkedSource):
        return f"{pooled} The links were drawn jointly with the variables of this analysis."
    return (
        f"{pooled} Unless the links were drawn jointly with these variables, wrong links weaken "
        "the associations between the files, and the intervals do not allow for that."
    )


def _replicates(given: ReplicateWeights) -> str:
    method = _REPLICATION[given.method] if given.method else f"a scale of {given.scale:g}"
    if given.fay:
        method += f" with Fay's factor {given.fay:g}"
    if given.df:
        method += f", {given.df:g} degrees of freedom"
    return (
        f"from the replicate weights {', '.join(given.columns)} ({method}), each replicate's "
        "estimate being linearised about the full sample's"
    )


def survey(results: Results[CountAnalysis]) -> str:
    settings = results.settings
    if not settings.design_columns:
        return ""
    weighted = f"Records were weighted by {settings.weight}. " if settings.weight else ""
    units = f"the sampling units {settings.psu}" if settings.psu else "records"
    strata = f" within the strata {settings.strata}" if settings.strata else ""
    domains = ", with groups as domains of the whole design" if settings.by else ""
    drawn = "without" if settings.fpc else "with"
    how = f"by Taylor linearisation over {units}{strata}, taken as drawn {drawn} replacement"
    if settings.replicates:
        how = _replicates(settings.replicates)
    sentences = [
        f"{weighted}Variances were estimated {how}{domains}.",
        _SINGLE_UNIT.get(settings.single_unit),
        settings.subsample and "Records without a weight counted only towards the design.",
    ]
    return " ".join(each for each in sentences if each)
