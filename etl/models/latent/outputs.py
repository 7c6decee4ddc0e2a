"""A latent analysis's own result tables."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from emfit.latent import LatentFit
from emfit.results import Estimates

from ...outputs import frames, standard
from ...outputs.declaration import Basis, Needs, Output, Role
from ...outputs.result_table import ResultTable
from ..part import MainPart, Tables
from ..table import outputs as table
from ..table.completed import CompletedTable
from ..table.summary import overview
from . import summary
from .settings import LatentSettings


def _outputs(settings: LatentSettings) -> Iterator[Output]:
    diagnostic = Role.DIAGNOSTIC.column
    yield table.fit_output(
        settings,
        diagnostic(
            "starts", "The number of starting points that were climbed from.", Needs.NOTHING
        ),
        diagnostic(
            "starts_at_maximum", "How many of them reached the highest maximum.", Needs.NOTHING
        ),
        *standard.deviance_columns("a free table of the reports and variables"),
        diagnostic("aic", "Akaike's information criterion: lower is better.", Needs.ROWS),
        diagnostic("bic", "The Bayesian information criterion: lower is better.", Needs.ROWS),
        diagnostic(
            "pair", "The two reports that agree most beyond what the truth explains.", Needs.NOTHING
        ),
        diagnostic(
            "pair_p_value",
            "The p-value of that excess, allowing for the number of pairs.",
            Needs.PATTERNS,
        ),
    )
    cells = settings.cell_keys()
    shares = standard.estimate_columns(
        "The estimated share of records in the cell.",
        "The same if the majority of a record's reports is right. Ties are left out.",
    )
    description = "The table of the truth and the variables, with one row for each cell."
    yield Output("estimates", description, [*cells, *shares], rests_on=settings.share_basis)
    columns = [
        Role.KEY.column("report", "The column that reports."),
        Role.KEY.column("true_level", "The level of the truth."),
        Role.KEY.column("reported_level", "The level that the report gives."),
        *standard.estimate_columns(
            "The chance that the report, if there is one, gives that level.",
            "The same if the majority of the reports is taken as the truth.",
        ),
    ]
    description = "Each report's accuracy, with one row for each true and reported level."
    yield Output("accuracy", description, columns, rests_on=partial(_accuracy_basis, settings))
    if settings.accuracy_variables:
        columns = [*Role.KEY.columns(settings.accuracy_variables, "The level of {name}."), *columns]
        description = "The same accuracies within each level of the variables in `accuracy_by`."
        yield Output(
            "accuracy_by", description, columns, rests_on=partial(_accuracy_basis, settings)
        )
    yield from table.common_outputs(settings)


def _accuracy_basis(settings: LatentSettings, row: Mapping[str, Any]) -> Basis:
    """Up to three reports can have so few patterns that their accuracies give back the counts."""
    reports = settings.reports if len(settings.reports) <= 3 else [row["report"]]
    levels = [(settings.truth, row["true_level"]), (row["report"], row["reported_level"])]
    within = [name for name in settings.accuracy_variables if name in row]
    levels += [(name, row[name]) for name in within]
    return Basis([settings.truth, *reports, *within], levels, is_share=True)


def _tables(settings: LatentSettings, completed: CompletedTable[LatentFit]) -> Tables:
    fit, groups, test = completed.fit, completed.groups, completed.fit.model_test
    cells, names = completed.keys(completed.cells()), settings.reports
    pairs = [f"{names[a]}, {names[b]}" if a >= 0 else None for a, b in test.pair.tolist()]
    return {
        "fit": table.fit_table(
            settings,
            completed,
            starts=fit.starts,
            starts_at_maximum=fit.starts_at_maximum,
            deviance=test.deviance,
            deviance_df=test.df,
            p_value=test.p_value,
            aic=test.aic,
            bic=test.bic,
            pair=pd.Categorical(pairs),
            pair_p_value=test.pair_p_value,
        ),
        "estimates": frames.estimates_table(groups, cells, fit.cells),
        **_accuracy_tables(settings, completed),
        **table.common_tables(settings, completed),
    }


def _accuracy_tables(settings: LatentSettings, completed: CompletedTable[LatentFit]) -> Tables:
    tables = {"accuracy": _accuracy_table(completed, completed.fit.accuracy, [])}
    if within := settings.accuracy_variables:
        tables["accuracy_by"] = _accuracy_table(completed, completed.fit.accuracy_by, within)
    return tables


def _accuracy_table(
    completed: CompletedTable[LatentFit], accuracy: Estimates, within: list[str]
) -> ResultTable:
    model, levels = completed.fit.model, [completed.levels[name] for name in within]
    state, column = np.indices(accuracy.estimate.shape[1:]).reshape(2, -1)
    true, *own = np.unravel_index(state, (model.classes, *map(len, levels)))
    order = np.lexsort([true, model.report[column], *own[::-1]])
    state, true, column = state[order], true[order], column[order]
    reported = [level for each in model.reports for level in each.levels]
    keys = {
        name: pd.Categorical.from_codes(level[order], pd.Index(names))
        for name, level, names in zip(within, own, levels, strict=True)
    }
    keys |= {
        "report": pd.Categorical.from_codes(
            model.report[column], pd.Index([each.name for each in model.reports])
        ),
        "true_level": pd.Categorical.from_codes(true, pd.Index(model.levels)),
        "reported_level": pd.Categorical(reported, list(dict.fromkeys(reported)))[column],
    }
    return frames.estimates_table(completed.groups, keys, accuracy[:, state, column])


LATENT = MainPart(
    outputs=_outputs,
    tables=_tables,
    seen=summary.seen,
    compared=table.compared_cells,
    overview=overview,
    series=summary.series,
    findings=summary.findings,
    cautions=summary.cautions,
    details=summary.details,
    methods=summary.methods,
)
