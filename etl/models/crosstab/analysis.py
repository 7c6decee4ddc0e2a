"""The crosstab analysis, from its source to its result tables."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from numpy.random import Generator

from emfit.arrays import Ints
from emfit.crosstab import (
    CrosstabOptions,
    Tilt,
    Variable,
    check_options,
    check_size,
    fit_counts,
)
from emfit.crosstab.overall import with_overall
from emfit.errors import InputError
from emfit.loop import Progress
from emfit.streams import stream

from ...counting.asking import impossible_cells
from ...errors import DataError, JobError
from ...outputs.frames import refuse_long_table
from ..fits import GroupFits
from ..part import Tables
from ..table.add_ons import ADD_ONS
from ..table.completed import Completed
from ..table.effects import extras_of, fit_effects, located_effects
from ..table.observed import Observed
from ..table.reading import Fit
from .draws import DRAWS
from .outputs import CROSSTAB
from .settings import CrosstabSettings
from .tilt import TILT


class CrosstabAnalysis(CrosstabSettings):
    main_part = CROSSTAB
    add_ons = (*ADD_ONS, TILT, DRAWS)

    def prepare(self, observed: Observed) -> tuple[Fit, list[str]]:
        variables, options = self.coded_variables(observed), self._options(observed)
        self._refuse_unfittable(observed, variables, options)
        return partial(self._fit, observed, variables, options), []

    def _fit(
        self,
        observed: Observed,
        variables: list[Variable],
        options: CrosstabOptions,
        progress: Progress | None,
    ) -> Tables:
        counts, levels = observed.counts, self._levels(observed)
        extras = extras_of(self, observed, levels)
        fit = fit_counts(counts, variables, observed.patterns, options, progress, extras)
        fits = GroupFits.of(observed.groups, self.pooled_columns, fit.fitted)
        if fits.together:
            fit = with_overall(fit, fits.together, variables, options)

        def draw(order: Ints) -> Ints:
            keys = observed.groups.stream_keys()

            def random(group: int) -> Generator:
                return stream(self.seed, keys[group])

            return fit.fitted.draw_copies(order, self.copies, random)

        effects = fit_effects(extras.effects, fit.effect_models, fits)
        return self.result_tables(
            Completed(replace(observed, groups=fits.groups), levels, fit, fits, draw, effects)
        )

    def _levels(self, observed: Observed) -> dict[str, Sequence[str]]:
        return dict(zip(self.variables, (each.levels for each in observed.codings), strict=True))

    def _options(self, observed: Observed) -> CrosstabOptions:
        located = partial(self.located, self._levels(observed))
        reference = positive = tilt = terms = None
        if self.reference is not None and self.positive is not None:
            reference, positive = located(self.reference, self.positive, "positive")
        if self.tilt:
            where = dict(located(*each, "tilt.where") for each in self.tilt.where.items())
            tilt = Tilt(
                *located(self.tilt.variable, self.tilt.level, "tilt"), self.tilt.odds, where
            )
        impossible = [
            dict(located(name, level, "impossible") for name, level in cell.items())
            for cell in self.impossible
        ]
        codings = dict(zip(self.variables, observed.codings, strict=True))
        impossible += impossible_cells(codings, observed.columns.conditions)
        if (named := self.named_terms) is not None:
            terms = [[self.variable(name, "terms") for name in term] for term in named]
        return CrosstabOptions(
            method=self.method,
            tolerance=self.tolerance,
            max_iterations=self.max_iterations,
            confidence=self.confidence,
            add=self.add,
            prior=self.prior,
            reference=reference,
            positive=positive,
            margins=[self.margin(text) for text in self.margins],
            terms=terms,
            impossible=impossible,
            tilt=tilt,
            trace=self.trace,
            covariance=self.covariance,
            standard_errors=self.standard_errors,
        )

    def _refuse_unfittable(
        self, observed: Observed, variables: list[Variable], options: CrosstabOptions
    ) -> None:
        groups = len(observed.groups)
        try:
            check_size({each.name: len(each.levels) for each in variables}, groups, options)
        except InputError as error:
            raise DataError(str(error)) from None
        try:
            check_options(variables, options)
        except InputError as error:
            raise JobError(str(error)) from None
        refuse_long_table(self.copies * observed.rows_used, "The draws", "Ask for fewer `copies`.")
        located_effects(self, self._levels(observed))
