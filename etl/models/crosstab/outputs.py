"""A crosstab's own result tables."""

from collections.abc import Iterator, Mapping, Sequence

from emfit.crosstab import CrosstabFit
from emfit.crosstab.quantities import statistics

from ...outputs import frames, standard
from ...outputs.declaration import Needs, Output, Role
from ..fits import Estimated
from ..part import MainPart, Tables
from ..table import counts
from ..table import outputs as table
from ..table.completed import CompletedTable
from ..table.summary import overview
from . import summary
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
    yield table.fit_output(settings, *(test if _is_tested(settings) else ()))
    columns = [
        *settings.cell_keys(),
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
    yield from table.common_outputs(settings)


def _tables(settings: CrosstabSettings, completed: CompletedTable[CrosstabFit]) -> Tables:
    fit, groups = completed.fit, completed.groups
    cells = completed.keys(completed.cells())
    tested = {}
    if (test := fit.model_test) and _is_tested(settings):
        tested = {
            "deviance": test.deviance,
            "deviance_df": test.df,
            "p_value": test.p_value,
            "aic": test.aic,
        }
    return {
        "fit": table.fit_table(settings, completed, **tested),
        "estimates": frames.estimates_table(
            groups,
            cells,
            fit.cells,
            bound_lower=fit.bound_lower,
            bound_upper=fit.bound_upper,
            n_complete=fit.complete_cases,
        ),
        "stats": frames.stats_table(
            groups, fit.statistics, definition=_definitions(completed.levels)
        ),
        **table.common_tables(settings, completed, fit.trace),
    }


def _definitions(order: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """The statistics whose value depends on the order of the levels, in words."""
    if [len(each) for each in order.values()] != [2, 2]:
        return {}
    (first, (baseline, exposed)), (second, (_, event)) = order.items()
    return {
        "odds_ratio": f"The odds of {second} = {event} where {first} = {exposed}, over the odds "
        f"where {first} = {baseline}."
    }


def _compared(
    settings: CrosstabSettings, completed: CompletedTable[CrosstabFit]
) -> Iterator[Estimated]:
    yield from table.compared_cells(settings, completed)
    fit = completed.fit
    for name, quantity in statistics(fit.patterns.variables, fit.patterns.options).items():
        yield Estimated(name, quantity, fit.statistics[name][:, None], {})


CROSSTAB = MainPart(
    outputs=_outputs,
    tables=_tables,
    seen=counts.seen,
    compared=_compared,
    overview=overview,
    findings=summary.findings,
    series=summary.series,
    cautions=summary.cautions,
    answer=summary.answer,
    details=summary.details,
    methods=summary.methods,
)
