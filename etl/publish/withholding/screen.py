"""Which audits a figure must pass, given what it rests on."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from emfit.arrays import Bools, Ints

from ...models.base import Analysis
from ...models.results import Results
from ...outputs.declaration import Basis, Needs
from ...outputs.seen import Seen
from .audit import Audit, Margin
from .units import RowUnits, Units


class _Source(NamedTuple):
    """One of the sets of counts that a `Seen` has. Each gets an audit."""

    kind: Literal["records", "with_further", "by_further", "implied"]
    which: str | int = 0


_RECORDS, _WITH_FURTHER = _Source("records"), _Source("with_further")
Check = tuple[_Source, Margin]


@dataclass(frozen=True)
class _Question:
    """All of a basis that the audit's answer depends on."""

    checks: frozenset[Check]
    needs: Needs
    also_known: Margin
    is_merged: bool
    is_inferred: bool
    is_compared: bool  # whether it has a variable of `Screen.compared`
    of_outcome: bool
    is_blend: bool
    of_all_groups: bool
    strays: Margin


class Screen:
    """The audits of one analysis, whose rows rest on `bases`."""

    def __init__(
        self, results: Results[Analysis], seen: Seen, bases: Sequence[Basis], min_cell: int
    ) -> None:
        self.seen, self.units = seen, Units(results)
        checks = {check for basis in bases for check in self._checks(basis)}
        self.audits = {
            source: Audit(
                counts,
                self.units.group_of(counts.rows),
                self.units.owners,
                (margin for checked, margin in checks if checked == source),
                min_cell,
            )
            for source, counts in _sources(seen).items()
        }
        self.audit = self.audits[_RECORDS]
        by_further = {name: self.audits[_Source("by_further", name)] for name in seen.by_further}
        self.is_open = all(each.is_open for each in (self.audit, *by_further.values()))
        self.has_name = self.audit.has_name
        if seen.with_name is not None:
            is_common = self.units.top_sums(seen.rows, seen.with_name) >= min_cell
            self.has_name = self.has_name & (self.audit.is_open | is_common)
        rare = {name: self.audit.rare(name) for name in seen.levels}
        for name, reports in seen.inferred.items():
            rare[name] = set().union(*(rare[each] for each in reports))
        self.rare = {name: levels for name, levels in rare.items() if levels}
        self.rare_further = {
            name: levels for name, audit in by_further.items() if (levels := audit.rare(name))
        }
        # Beside a rounded comparison, an exact count of the same variable could give away a stray.
        self.compared: set[str] = set()
        asked = {self._question(basis) for basis in bases if basis.compares_levels}
        self.compared.update(*(x.strays for x in asked if self._shown(Needs.CELLS, x).any()))

    def in_all(self, needs: Needs | None, basis: Basis | None = None) -> bool:
        """Whether such a figure can be shown for all records together."""
        return needs is not None and bool(self.by_unit(needs, basis)[self.units.tops].all())

    def by_unit(self, needs: Needs, basis: Basis | None = None) -> Bools:
        return self._shown(needs, self._question(basis or Basis()))

    def by_row(
        self, wanted: Collection[Needs], bases: Sequence[Basis], which: Ints, units: RowUnits
    ) -> dict[Needs, Bools]:
        """For each of the `wanted` needs, the rows of a table in which it is met."""
        questions = defaultdict(list)
        for at, basis in enumerate(bases):
            questions[self._question(basis)].append(at)
        shown = {needs: np.zeros(len(which), bool) for needs in wanted}
        for question, members in questions.items():
            rows = np.flatnonzero(np.isin(which, members))
            for needs, found in shown.items():
                found[rows] = units.passing(self._shown(needs, question), rows)
        return shown

    def _checks(self, basis: Basis) -> frozenset[Check]:
        """The margins that must be fit to show."""
        names = frozenset(self.seen.levels if basis.variables is None else basis.variables)
        reports = {each for name in names for each in self.seen.inferred.get(name, ())}
        own = names.intersection(self.seen.levels)
        further = names.intersection(self.seen.further)
        if basis.of_outcome:
            further |= {next(iter(self.seen.further))}
        # A variable that nobody sees stands for each of its reports in turn.
        margins = [own | {each} for each in reports] if reports and not reports & own else [own]
        checks = {(_RECORDS, margin) for margin in margins if margin}
        checks |= {(_WITH_FURTHER, margin | further) for margin in margins if further}
        for name, each in self.seen.by_further.items():
            if name in dict(basis.levels):
                checks |= {
                    (_Source("by_further", name), x | further.intersection(each.levels))
                    for x in margins
                }
        for at, implied in enumerate(self.seen.implied):
            margin = names.intersection(implied.levels)
            if reports and (len(margin) == len(implied.levels) or not implied.tied):
                checks.add((_Source("implied", at), margin))
        return frozenset(checks)

    def _question(self, basis: Basis) -> _Question:
        checks, named = self._checks(basis), defaultdict(set)
        for name, level in basis.levels:
            for each in (name, *self.seen.inferred.get(name, ())):
                named[each].add(level)
        if self.audit.is_open:  # then the counts themselves are shown, and imply nothing new
            checks = frozenset(
                (source, margin) for source, margin in checks if source.kind != "implied"
            )
        is_merged = basis.by_level and any(
            merged and (name not in named or merged & named[name])
            for source, margin in checks
            for name, merged in self.audits[source].merged(margin).items()
        )
        is_inferred = bool(set(basis.variables or ()) & set(self.seen.inferred))
        wanted = self.seen.further if basis.also_known is None else basis.also_known
        also_known = frozenset(wanted).intersection([*self.seen.levels, *self.seen.further])
        is_compared = basis.by_level and any(self.compared & margin for _, margin in checks)
        return _Question(
            checks,
            basis.needs,
            also_known,
            is_merged,
            is_inferred,
            is_compared,
            of_outcome=basis.of_outcome,
            is_blend=basis.is_blend and self.seen.absent is not None,
            of_all_groups=basis.of_all_groups,
            strays=frozenset(self._strays(basis) if is_merged else ()),
        )

    def _strays(self, basis: Basis) -> set[str]:
        """For a comparison of levels: the variables in which only rare levels forced a merger."""
        if not basis.compares_levels or self.seen.inferred:
            return set()
        found = set()
        for source, margin in self._checks(basis):
            for name, merged in self.audits[source].merged(margin).items():
                if len(merged - self.rare.get(name, set())) > 1:
                    return set()
                if merged and name in self.rare:
                    found.add(name)
        return found

    def _shown(self, needs: Needs, question: _Question) -> Bools:
        """For each unit."""
        shown = self.audit.has_name.copy()
        for need in needs | question.needs:
            if need is Needs.CELLS and question.is_blend:
                shown &= self.audit.shown_blend()
                continue
            if need is Needs.CELLS and question.strays:
                strays = {name: self.rare[name] for name in question.strays}
                for source, margin in question.checks:
                    shown &= self.audits[source].hides(margin, strays)
            elif need is not Needs.SIZE:
                is_exact = need is not Needs.CELLS
                shown &= not (question.is_merged or (is_exact and question.is_compared))
            if need is Needs.COMPLETE and question.of_outcome:
                # Two margins' means whose records differ by one would give that record's amount.
                whole = frozenset([*self.seen.levels, next(iter(self.seen.further))])
                shown &= self.audits[_WITH_FURTHER].shown(Needs.PATTERNS, whole)
            if need is Needs.SIZE and not question.checks:
                shown &= self.audit.shown(need, frozenset(self.seen.levels))
            for source, margin in question.checks:
                if need is not Needs.COMPLETE:
                    shown &= self.audits[source].shown(need, margin)
                elif question.is_inferred:  # a vote of the reports adds up any of the patterns
                    shown &= self.audit.shown(Needs.ROWS, frozenset(self.seen.levels))
                    shown &= self.audits[source].shown(Needs.CELLS, margin)
                else:
                    wide = not question.also_known.isdisjoint(self.seen.further)
                    shown &= self.audits[source].shown(Needs.PATTERNS, margin)
                    shown &= self.audits[_WITH_FURTHER if wide else source].shown_among(
                        margin, question.also_known
                    )
        return shown & shown.all() if question.of_all_groups else shown

    def names_rare_level(self, basis: Basis) -> bool:
        """A level that no audit counts may be rare. So may any in a text such as a definition."""
        counted = {*self.seen.levels, *self.seen.inferred}
        if set(basis.variables or ()) - counted - set(self.seen.further):
            return True
        if basis.variables is None and basis.names_levels:
            return bool(self.rare)
        return any(
            level not in self._common_further.get(name, ())
            and (name not in counted or level in self.rare.get(name, ()))
            for name, level in basis.levels
        )

    @cached_property
    def _common_further(self) -> dict[str, set[str]]:
        return {
            name: set(each.levels[name]) - self.rare_further.get(name, set())
            for name, each in self.seen.by_further.items()
        }


def _sources(seen: Seen) -> dict[_Source, Seen]:
    sources = {_RECORDS: seen}
    if seen.further:
        sources[_WITH_FURTHER] = seen.with_further()
    sources |= {_Source("by_further", name): each for name, each in seen.by_further.items()}
    return sources | {_Source("implied", at): each for at, each in enumerate(seen.implied)}
