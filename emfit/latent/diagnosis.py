"""Each group's status, with what happened and what would help."""

import json
from collections.abc import Sequence
from itertools import compress

import numpy as np

from ..arrays import Bools, Floats, Ints, Texts
from ..counts.linearised import Summed
from ..counts.quantity import Cells
from ..results import Outcome, Status, statuses
from .fitted import LatentRun
from .identity import full_cells
from .misfit import MISFIT_LEVEL, SUSPECT_LEVEL, LatentTests
from .model import Model
from .naming import level_pairs

_SAME_ERRORS = (
    "Each level of `accuracy_by` has to show its own accuracies. If you know that the errors do "
    "not differ there, set accuracy_by = []."
)


def diagnose(
    run: LatentRun, identified: bool, test: LatentTests, accuracies: Floats
) -> tuple[Texts, Texts]:
    model, solution = run.model, run.solution
    maximum, has_table = solution.maximum, ~np.isnan(run.table[:, 0])
    open_cells = np.any(np.isnan(run.value(Cells())), axis=1)
    open_accuracies = np.any(np.isnan(accuracies), axis=(1, 2))
    at_zero = np.any(solution.best.theta == 0, axis=1)
    failed = ~maximum.converged & identified & ~solution.by_chance
    status = statuses(solution.empty, failed, open_cells | open_accuracies, at_zero)
    paired, poor = test.pair_p_value < MISFIT_LEVEL, test.p_value < MISFIT_LEVEL
    contrary = solution.reversed & has_table[:, None, None]
    status[(paired | poor | contrary.any((1, 2))) & ~open_cells] = Status.MISFIT

    reason = np.full(len(status), "", dtype=object)

    def say(where: Bools, sentence: str) -> None:
        reason[where] += f" {sentence}"

    def say_first(where: Bools, sentence: str) -> None:
        say(where & (reason == ""), sentence)

    say_first(solution.empty, "No record has a report.")
    say_first(np.full(len(status), not identified), _beyond_any_data(model))
    say_first(failed, "No maximum was found. Raise `max_iterations`, or use fewer classes.")
    say_first(
        solution.by_chance,
        "The reports agree no more than by chance, so they show no truth. More records or another "
        "report would help. For small groups, name the column in `variables` instead of `by`.",
    )
    for level, unmatched in zip(model.levels, solution.unmatched.T, strict=True):
        say_first(
            unmatched,
            f"No class stands out as the level {level}, which may be too rare here. Merge it with "
            "another, declare it unknown, or ask for unnamed `classes`.",
        )
    for at in np.flatnonzero(solution.contested.any((1, 2)) & (reason == "")):
        reason[at] = _contested(model, solution.contested[at])
    say_first(
        open_cells & run.settles_reports,
        "Some cells have too few records with a report and every variable, so what rests on them "
        "is left empty. Use fewer variables, or merge levels.",
    )
    say_first(open_cells, f"Many tables fit these records equally well. {_remedy(model)}")
    for report, absent in zip(model.reports, ~np.any(solution.heard, axis=1).T, strict=True):
        say(has_table & absent, f"No record has {report.name}, so its accuracy is left empty.")
    say_first(open_accuracies, "The data do not determine some accuracies, which are left empty.")
    for at in np.flatnonzero(contrary.any((1, 2))):
        reason[at] += f" {_reversed(model, contrary[at])}"
    if model.circumstances > 1:
        say((status == Status.UNIDENTIFIED) & ~solution.empty, _SAME_ERRORS)
    say(status == Status.BOUNDARY, "A share or an accuracy is at 0 or 1: read its interval.")
    lonely = has_table & (maximum.reached == 1) & (maximum.starts > 1)
    say(lonely, "Only one start reached this maximum, so a higher one may exist. Raise `starts`.")
    say(poor & (~paired | (test.rest_p_value < MISFIT_LEVEL)), _poor_fit(model))
    # Last, since it ends in a line to copy.
    for at in np.flatnonzero(test.pair_p_value < SUSPECT_LEVEL):
        reason[at] += f" {_too_alike(model, test.pair[at], test.rival[at], paired[at])}"
    return status, np.array([each.strip() or None for each in reason], dtype=object)


def diagnose_overall(summed: Summed, groups: Outcome, cells: Floats, apart: bool) -> Outcome:
    """The groups together, which are no better than the groups that they add up."""
    ending = summed.ending(groups, cells, cells == 0)
    reason = ending.reason
    if apart:
        reason[0] = (
            "Some groups lack a report and have no estimates. They differ from the other groups, "
            "so a pooled fit would be biased. Name the column in `variables` instead of `by`, so "
            "that the groups share their accuracies."
        )
    if misfits := np.count_nonzero(groups.status == Status.MISFIT):
        note = f"The model fits poorly in {misfits:,} of the groups that are added up here."
        reason[0] = f"{reason[0] or ''} {note}".strip()
    return ending


def _beyond_any_data(model: Model) -> str:
    shares = full_cells(model) - 1
    cause = "Its parameters can change together without changing any pattern's chance"
    if model.free > shares:
        cause = f"It has {model.free:,} parameters, and the reports give only {shares:,} shares"
    return f"No data could identify this model. {cause}. {_remedy(model)}"


def _remedy(model: Model) -> str:
    remedies = ["Add a report that overlaps the others"]
    if not model.named:
        remedies.append("use fewer `classes`")
    if model.options.dependent:
        remedies.append("drop a `dependent` pair")
    remedies.append("or name in `variables` a column across which the truth differs.")
    return ", ".join(remedies)


def _worse_than_chance(model: Model, worse: Bools) -> tuple[str, str]:
    """From `worse` (reports, pairs): the first such pair of levels, and its reports."""
    pair = worse.any(0).argmax()
    levels = " and ".join(model.levels[at] for at in level_pairs(model)[pair])
    return levels, ", ".join(each.name for each in compress(model.reports, worse[:, pair]))


def _reversed(model: Model, worse: Bools) -> str:
    levels, reports = _worse_than_chance(model, worse)
    return (
        f"Worse than chance at telling {levels} apart: {reports}. The estimates believe the other "
        "reports. If the codes are reversed, swap them in codes.REPORT.levels."
    )


def _contested(model: Model, worse: Bools) -> str:
    levels, reports = _worse_than_chance(model, worse)
    return (
        f"The reports contradict each other on {levels}, with {reports} against the rest, so the "
        "data cannot say which class is which. One side's codes are probably reversed: swap them "
        "in codes.REPORT.levels."
    )


def _too_alike(model: Model, pair: Ints, rival: Ints, is_clear: bool) -> str:
    def names(reports: Sequence[int] | Ints) -> list[str]:
        return [model.reports[at].name for at in reports]

    line = json.dumps([*map(names, model.options.dependent), names(pair)], ensure_ascii=False)
    other = (
        f"Shared errors of {' and '.join(names(rival))} would look much the same, so go by what "
        "you know of the sources. "
    )
    return (
        f"{' and '.join(names(pair))} {'agree' if is_clear else 'may agree'} more than the truth "
        f"explains, which biases the estimates. {other if rival[0] >= 0 else ''}To allow for "
        f"errors that go together, set: dependent = {line}"
    )


def _poor_fit(model: Model) -> str:
    causes = ["the truth has more levels" if model.named else "there are more `classes`"]
    if model.blocks[0]:
        causes.insert(
            0, "errors differ with one of the `variables`, which could go in `accuracy_by`"
        )
    return f"The model fits poorly, so the estimates may be biased. Perhaps {', or '.join(causes)}."
