"""The crosstab analysis, from its source to its result tables."""

from functools import partial

from emfit.crosstab import CrosstabOptions, Tilt, check_options, check_size, fit_counts
from emfit.errors import InputError
from emfit.loop import Progress

from ...counting.asking import impossible_cells
from ...errors import JobError
from ...outputs.frames import refuse_long_table
from ..part import Tables
from ..table.observed import Observed
from ..table.outputs import ADD_ONS
from ..table.reading import Fit, Levels
from .draws import DRAWS
from .outputs import CROSSTAB
from .settings import CrosstabSettings
from .tilt import TILT


class CrosstabAnalysis(CrosstabSettings):
    main_part = CROSSTAB
    add_ons = (*ADD_ONS, TILT, DRAWS)

    def prepare(self, observed: Observed) -> tuple[Fit, list[str]]:
        levels = {name: coding.levels for name, coding in observed.codings.items()}
        variables, options = self.coded_variables(observed), self._options(observed, levels)
        check_size(
            {name: len(each) for name, each in levels.items()}, len(observed.groups), options
        )
        try:
            check_options(variables, options)
        except InputError as error:
            raise JobError(str(error)) from None
        refuse_long_table(self.copies * observed.rows_used, "The draws", "Ask for fewer `copies`.")
        extras = self.extras(observed, levels)

        def fitted(progress: Progress | None) -> Tables:
            counts, patterns = observed.counts, observed.patterns
            fit = fit_counts(counts, variables, patterns, options, progress, extras)
            return self.tables_of(fit, observed, levels, extras)

        return fitted, []

    def _options(self, observed: Observed, levels: Levels) -> CrosstabOptions:
        located = partial(self.located, levels)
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
        impossible += impossible_cells(observed.codings, observed.columns.conditions)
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
