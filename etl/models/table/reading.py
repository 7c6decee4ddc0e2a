"""From the source to the fit, and from the fit to the tables, for any model that completes one."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from sqlalchemy import Select

from emfit.crosstab import Variable
from emfit.effects import Effect
from emfit.effects.bins import fineness_needed
from emfit.effects.estimating import estimate_effects
from emfit.effects.specification import AskedIf, Category, Extras, Number
from emfit.loop import Progress

from ...counting.fetching import empty_source, fetch_counts, fingerprint, rounded
from ...counting.ids import check_ids, id_query
from ...counting.numbers import check_numbers, numbers_query
from ...counting.survey import Survey
from ...sources.reader import Reader
from ...values.categories import fold
from ...values.codes import NOT_ASKED
from ...values.suspects import showing
from ..base import Extraction, OpenReader, extracted
from ..comparing.pairing import pairings
from ..fits import GroupFits
from ..part import Tables
from .completed import CompletedTable, TableFit
from .decoding import linkages_in
from .observed import Observed, observe
from .population import Census, CensusQuery, census_roles, matched, read_census
from .query import counts_query, numbers_of, open_source, raw_source, unbanded
from .settings import TableAnalysis

Fit = Callable[[Progress | None], Tables]
Levels = Mapping[str, Sequence[str]]  # of each variable of the table


class TableReading(TableAnalysis):
    @abstractmethod
    def prepare(self, observed: Observed) -> tuple[Fit, list[str]]:
        """The model's fit, not yet begun, with any notes. Refuses what cannot be fitted."""

    def queries(self, reader: Reader) -> Mapping[str, Select[Any]]:
        raw = raw_source(self, reader)
        source = open_source(self, reader, raw)
        counts = {"counts": counts_query(self, reader, source)}
        if (numbers := numbers_query(reader, raw, *unbanded(self))) is not None:
            counts["codes among numbers"] = numbers
        if not self.id:
            return counts
        return {**counts, "repeated ids": id_query(reader, source, self.id, self.imputation)}

    def statements_apart(self, open_reader: OpenReader) -> dict[str, str]:
        if self.population is None:
            return {}
        with open_reader(census_roles(self), [self.population.source]) as reader:
            return {"population": reader.render(CensusQuery(self, reader).select)}

    def read(self, open_reader: OpenReader) -> Extraction:
        if self.population is None:
            return super().read(open_reader)
        with open_reader(census_roles(self), [self.population.source]) as reader:
            census = read_census(self, reader)
        roles = replace(self.roles(), skipped_elsewhere=census.skipped)
        return extracted(open_reader, roles, partial(self.extract, census=census))

    def extract(self, reader: Reader, census: Census | None = None) -> Extraction:
        raw = raw_source(self, reader)
        source = open_source(self, reader, raw)
        counts = fetch_counts(reader, counts_query(self, reader, source), source.label)
        if counts.empty:
            raise empty_source(source.label)
        check_numbers(reader, raw, *unbanded(self), linkages=linkages_in(self, counts))
        if self.id:
            check_ids(reader, source, self.id, self.imputation)
        if apart := [each.book.name for each in numbers_of(self) if each.may_hide_codes(counts)]:
            again = counts_query(self, reader, source, apart=apart)
            counts = fetch_counts(reader, again, source.label)
        with showing(reader.value_labels):
            observed = observe(self, source, counts)
        weight, numbers = observed.counts.weight, observed.columns.numbers
        fineness = {name: fineness_needed(weight, sums) for name, sums in numbers.items()}
        if any(each > 1 for each in fineness.values()):
            finer = counts_query(self, reader, source, fineness)
            counts = fetch_counts(reader, finer, source.label)
            observed = observe(self, source, counts)
        doubts, read = [*Survey(self).check_replicates(reader, source)], [counts]
        if census:
            population = matched(self, census, observed)
            observed = replace(observed, population=population)
            doubts += population.notes
            read.append(census.frame)
        fit, notes = self.prepare(observed)
        self.refuse_long_simulation(len(observed.groups))
        pairings(self, observed.groups)
        rows_read = int(counts["row_count"].sum())
        return Extraction(
            rows_read=rows_read,
            rows_excluded=rows_read - observed.rows_used,
            rows_used=observed.rows_used,
            input_hash=fingerprint(*map(rounded, read)),
            notes=(*observed.notes, *doubts, *notes),
            fit=fit,
        )

    def coded_variables(self, observed: Observed) -> list[Variable]:
        """A fit compares levels as text, so levels that match take one spelling."""
        spellings: dict[str, str] = {}
        codings = ((name, observed.columns.implied[name]) for name in self.observed_variables)
        return [
            Variable(
                name,
                [spellings.setdefault(fold(each, self.match_case), each) for each in coding.levels],
                coding.covers,
            )
            for name, coding in codings
        ]

    def extras(self, observed: Observed, levels: Levels) -> Extras:
        """All that the fit is asked for beside its table, whose variables have these `levels`.

        Raises a JobError where an effect names a level that the data do not have.
        """
        columns, place = observed.columns, self.model_columns.index
        rules = []
        for name, condition in columns.conditions.items() if self.is_chained else ():
            not_asked = columns.seen[name].levels.index(NOT_ASKED) if name in columns.seen else None
            for other, passing in condition.items():
                asked = [columns.seen[other].levels.index(level) for level in passing]
                rules.append(AskedIf(place(name), place(other), asked, not_asked))
        effects = [
            Effect(
                *self.located(levels, each.exposure, each.baseline, "effects.baseline"),
                self.located(levels, *each.event, "effects.outcome") if each.event else None,
                self.adjusters(each),
                self.modifier(each),
            )
            for each in self.effects
        ]
        further = {name: columns.implied[name] for name in self.further_categories}
        return Extras(
            [Category(name, coding.covers, coding.code) for name, coding in further.items()],
            [Number(name, sums) for name, sums in columns.numbers.items() if name != self.outcome],
            effects,
            rules,
        )

    def tables_of(
        self, fit: TableFit, observed: Observed, levels: Levels, extras: Extras
    ) -> Tables:
        """From the model's `fit` to each group: any overall row, the effects, and every table."""
        fits, effects = GroupFits.of(observed.groups, self.pooled_columns, fit.fitted), None
        if fits.together:
            fit = fit.with_overall(fits.together)
        if extras.effects:
            fitted = fit.fitted_for(extras.effects)
            effects = estimate_effects(fitted, extras.effects, lambda each: fits.of_fit(each).rows)
        return self.result_tables(CompletedTable(observed, levels, fit, fits, effects))
