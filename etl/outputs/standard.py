"""The declarations of the tables that more than one model writes. `frames` builds their rows."""

from collections.abc import Iterator, Sequence

from .declaration import Column, Output, Role


def estimate_columns(estimate: str, naive: str) -> list[Column]:
    return [
        Role.ESTIMATE.column("estimate", estimate),
        Role.ESTIMATE.column("std_error", "The standard error of the estimate."),
        Role.ESTIMATE.column("ci_lower", "The lower limit of the confidence interval."),
        Role.ESTIMATE.column("ci_upper", "The upper limit of the confidence interval."),
        Role.ESTIMATE.column("naive", naive),
    ]


def fit_output(n: str, n_complete: str, *more: Column) -> Output:
    columns = [
        Role.DIAGNOSTIC.column("status", "How the fit ended: ok, boundary or a kind of failure."),
        Role.DIAGNOSTIC.column("reason", "What happened and what to try, if anything."),
        Role.COUNT.column("n", n),
        Role.COUNT.column("n_complete", n_complete),
        Role.DIAGNOSTIC.column("iterations", "The number of steps that the fit took."),
        Role.DIAGNOSTIC.column("loglik", "The log-likelihood of the observed data."),
        Role.DIAGNOSTIC.column("method", "The algorithm that was asked for."),
    ]
    return Output("fit", "How the fit ended, with one row for each group.", [*columns, *more])


def deviance_columns(against: str) -> list[Column]:
    return [
        Role.DIAGNOSTIC.column("deviance", f"The likelihood-ratio statistic against {against}."),
        Role.DIAGNOSTIC.column("deviance_df", "The degrees of freedom of the deviance."),
        Role.DIAGNOSTIC.column("p_value", "The p-value of the deviance: small if the fit is poor."),
    ]


def stats_output(statistic: str, naive: str, *more: Column) -> Output:
    values = estimate_columns("The estimate of the statistic.", naive)
    columns = [Role.KEY.column("statistic", statistic), *values, *more]
    return Output("stats", "Summaries of the estimates, with one row for each statistic.", columns)


def weighted_columns(weight: str | None) -> list[Column]:
    return [Role.COUNT.column("weighted_n", "The sum of their weights.")] if weight else []


def simulated_outputs(keys: Sequence[Column], rows: bool, *more: Column) -> Iterator[Output]:
    n = Role.ESTIMATE.column("n", "The estimated share as a whole number out of `simulate`.")
    yield Output(
        "simulated", "The simulated crosstab, with one row for each cell.", [*keys, n, *more]
    )
    if rows:
        description = "The simulated crosstab, with one row for each simulated record."
        yield Output("simulated_rows", description, list(keys), reported=False)


def requested_outputs(keys: Sequence[Column], trace: bool, covariance: bool) -> Iterator[Output]:
    if trace:
        columns = [
            Role.KEY.column("iteration", "The step of the fit. Step 0 is the start."),
            Role.DIAGNOSTIC.column("loglik", "The log-likelihood at that step."),
            *keys,
            Role.ESTIMATE.column("estimate", "The estimate at that step."),
        ]
        description = "The path of the fit, with one row for each step and estimate."
        yield Output("trace", description, columns)
    if covariance:
        columns = [
            *keys,
            *(Role.KEY.column(f"other_{key.name}", f"The other {key.name}.") for key in keys),
            Role.ESTIMATE.column("covariance", "The covariance of the two estimates."),
        ]
        description = "The covariance of the estimates, with one row for each pair."
        yield Output("covariance", description, columns, reported=False)


DRAW = Role.KEY.column("draw", "The number of the imputed copy, from 1.")
LEVELS = Output(
    "levels",
    "The order of the levels, for sorting, with one row for each level of each variable.",
    [
        Role.KEY.column("variable", "The name of the variable."),
        Role.KEY.column("level", "The level, as the other tables spell it."),
        Role.KEY.column(
            "sort_order", "Its place from 1: as the job lists the levels, or else sorted."
        ),
    ],
    grouped=False,
    reported=False,
)
