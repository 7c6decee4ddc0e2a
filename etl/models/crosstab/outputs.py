"""A crosstab's own result tables."""

from collections.abc import Iterator

from emfit.counts import largest_remainders
from emfit.crosstab import CrosstabFit
from emfit.crosstab.quantities import MarginShares, statistics

from ...outputs import frames, standard
from ...outputs.declaration import Needs, Output, Role
from ..fits import Estimated
from ..part import MainPart, Tables
from ..table import counts
from ..table.completed import Completed
from . import report, summary
from .settings import CrosstabSettings

_NAIVE = "The same from complete records alone."


def _is_tested(settings: CrosstabSettings) -> bool:
    return settings.has_terms or bool(settings.impossible)


def _outputs(settings: CrosstabSettings) -> Iterator[Output]:
    test = [
        *standard.deviance_columns("the saturated model"),
        Role.DIAGNOSTIC.column(
            "aic", "Akaike's information criterion: lower is better.", Needs.PATTERNS
        ),
    ]
    yield standard.fit_output(
        "The number of records. Stacked linkages count once.",
        "The number of records with no gap in any column that the analysis uses.",
        *(test if _is_tested(settings) else ()),
        *settings.design_df_columns(),
    )
    cells = settings.cell_keys()
    columns = [
        *cells,
        *standard.estimate_columns("The estimated share of records in the cell.", _NAIVE),
        Role.ESTIMATE.column(
            "bound_lower", "The share of records known to be in the cell.", Needs.PATTERNS
        ),
        Role.ESTIMATE.column(
            "bound_upper", "The share of records that could be in the cell.", Needs.PATTERNS
        ),
        Role.COUNT.column("n_complete", "The number of records seen in the cell.", Needs.PATTERNS),
    ]
    description = "The completed table, with one row for each cell."
    yield Output("estimates", description, columns, rests_on=settings.share_basis)
    yield standard.stats_output(
        "agreement, kappa, odds_ratio, sensitivity, specificity, ppv or npv.",
        _NAIVE,
        Role.KEY.column("definition", "For an odds ratio, which way it runs."),
    )
    yield counts.counts_output(settings)
    yield from standard.simulated_outputs(cells, settings.simulate_rows)
    yield from standard.requested_outputs(cells, settings.trace, settings.covariance)


def _tables(settings: CrosstabSettings, completed: Completed[CrosstabFit]) -> Tables:
    fit, groups = completed.fit, completed.observed.groups
    cells = completed.keys(completed.cells())
    tested = {}
    if (test := fit.model_test) and _is_tested(settings):
        tested = {
            "deviance": test.deviance,
            "deviance_df": test.df,
            "p_value": test.p_value,
            "aic": test.aic,
        }
    simulated = largest_remainders(fit.cells.estimate, settings.simulate)
    return {
        "fit": settings.fit_table(completed.fits, completed.outcome, **tested),
        "estimates": frames.estimates_table(
            groups,
            cells,
            fit.cells,
            bound_lower=fit.bound_lower,
            bound_upper=fit.bound_upper,
            n_complete=fit.complete_cases,
        ),
        "stats": frames.stats_table(
            groups, fit.statistics, definition=summary.definitions(completed.levels)
        ),
        "counts": counts.counts_table(settings, completed.observed),
        **frames.simulated_tables(groups, cells, simulated, settings.simulate_rows),
        **frames.requested_tables(groups, cells, fit.trace, fit.covariance),
    }


def _compared(settings: CrosstabSettings, completed: Completed[CrosstabFit]) -> Iterator[Estimated]:
    fit, table = completed.fit, completed.fit.layout
    cells = MarginShares(fit.shape, range(len(fit.shape)))
    yield Estimated("estimate", cells, fit.cells, completed.keys(completed.cells()))
    for name, quantity in statistics(table.variables, table.options).items():
        yield Estimated(name, quantity, fit.statistics[name][:, None], {})


CROSSTAB = MainPart(
    outputs=_outputs,
    tables=_tables,
    seen=counts.seen,
    compared=_compared,
    overview=counts.overview,
    findings=summary.findings,
    series=summary.series,
    cautions=summary.cautions,
    answer=summary.answer,
    details=report.details,
    methods=report.methods,
)
