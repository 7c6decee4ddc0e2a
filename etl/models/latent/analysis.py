"""The latent analysis, from its source to its result tables."""

from collections.abc import Sequence

import numpy as np

from emfit.counts.sums import Counts
from emfit.latent import LatentOptions, Model, fit_counts
from emfit.latent.identity import is_identified
from emfit.latent.naming import agreed
from emfit.loop import Progress

from ...errors import DataError, listed
from ...outputs.frames import refuse_long_table
from ...values.advice import toml_key, toml_line
from ..part import Tables
from ..table.observed import Observed
from ..table.outputs import ADD_ONS
from ..table.reading import Fit
from .outputs import LATENT
from .settings import LatentSettings


class LatentAnalysis(LatentSettings):
    main_part = LATENT
    add_ons = ADD_ONS

    def prepare(self, observed: Observed) -> tuple[Fit, list[str]]:
        options = LatentOptions(
            classes=self.classes,
            dependent=self.dependent_reports,
            accuracy_by=[self.variables.index(name) for name in self.accuracy_variables],
            margins=[self.margin(text) for text in self.margins],
            starts=self.starts,
            seed=self.seed,
            tolerance=self.tolerance,
            max_iterations=self.max_iterations,
            confidence=self.confidence,
            covariance=self.covariance,
        )
        columns, reports = self.coded_variables(observed), len(self.reports)
        model = Model(columns[:reports], columns[reports:], observed.patterns, options)
        if model.circumstances > 1 and not is_identified(model):
            raise DataError(
                f"These reports cannot show how their errors differ by "
                f"{listed(self.accuracy_variables)}. Such errors would bias an effect, as when the "
                "police look harder after a death. Add another report.\n"
                "If you know that the errors do not differ, add: accuracy_by = []",
                {"accuracy_by": []},
            )
        refuse_long_table(len(observed.groups) * model.size, "The estimates", "Use fewer groups.")
        levels: dict[str, Sequence[str]] = {self.truth: model.levels}
        levels |= {name: observed.codings[name].levels for name in self.variables}
        extras = self.extras(observed, levels)

        def fitted(progress: Progress | None) -> Tables:
            fit = fit_counts(observed.counts, model, progress, extras)
            return self.tables_of(fit, observed, levels, extras)

        notes = self._unshared_levels(model, observed.counts)
        return fitted, [*notes, *self.codebook(self.truth).idle_labels(model.levels)]

    def _unshared_levels(self, model: Model, counts: Counts) -> list[str]:
        """A note on the levels that some report lacks, unless others agree on one of them.

        That is a level of the truth, whose records would otherwise pass for another level's.
        """
        own = (level for report in model.reports for level in report.levels)
        others = [level for level in dict.fromkeys(own) if level not in model.levels]
        if not (others and model.named):
            return []
        n = np.bincount(counts.pattern, counts.n, len(model.patterns))[None] / counts.linkages
        for level in others:
            if agreed(model, level, n)[0]:
                lacking = [each for each in model.reports if level not in each.levels]
                remedy = {f"codes.{toml_key(x.name)}.levels": [*x.levels, level] for x in lacking}
                lines = "\n  ".join(toml_line(key, levels) for key, levels in remedy.items())
                raise DataError(
                    f"Some reports agree on {level!r}, but it is no level of "
                    f"{listed([each.name for each in lacking])}. If it is spelled differently "
                    "there, give both spellings one name. If it is no level of the truth, merge it "
                    f"with another or declare it unknown. If it is one, add:\n  {lines}",
                    remedy,
                )
        return [
            f"Not every report has {listed(others)}, so {self.truth} has only the levels "
            f"{listed(model.levels)}. To add one, list it in every report's codes.REPORT.levels."
        ]
