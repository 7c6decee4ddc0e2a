"""Results without their small counts, or anything from which one could be worked out."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from emfit.arrays import Bools, Ints
from emfit.results import Status

from ..models.base import Analysis
from ..models.results import (
    SIZE_RANK,
    WITHHELD,
    WITHHELD_STATUS,
    Results,
    Withheld,
)
from ..outputs.blocks import count, label
from ..outputs.declaration import LABELS, OVERALL, Basis, Column, Needs, Output, Role
from ..outputs.seen import Seen
from ..values.categories import combine, spell
from ..values.privacy import Names
from .audit import Audit, Margin
from .blurring import rounded, without_numbers
from .statement import Tally, statement

_PLACE = "\0place"


def withhold(results: Results[Analysis], min_cell: int) -> Results[Analysis]:
    """What may be shared of `results`. Whatever does not declare what it needs is withheld."""
    if min_cell <= 1:
        return results
    outputs = results.settings.outputs
    seen = results.seen
    assert seen is not None
    bases = {name: row_bases(output, results.tables[name]) for name, output in outputs.items()}
    screen = _Screen(results, seen, [b for each, _ in bases.values() for b in each], min_cell)
    shared = {name: screen.table(outputs[name], *bases[name]) for name in outputs}
    tables = {name: each.frame for name, each in shared.items()}
    rare = screen.rare | screen.rare_further
    cleaned = _cleaner(results, tables["fit"], rare)
    tables["fit"] = _fit(results, screen, shared, cleaned)
    tallies = {name: each.tally for name, each in shared.items()}
    kept = replace(results, tables=tables)
    groups_left_out = len(kept.fit) < len(results.fit)
    gaps = seen.gaps()
    wide = seen.with_further()
    is_listed = [
        screen.in_all(Needs.PATTERNS, Basis([name], by_level=False)) for name in gaps.index
    ]
    withheld = Withheld(
        totals={
            column.name: results.total(column.name)
            if screen.in_all(column.needs, Basis(also_known=None))
            else np.nan
            for column in outputs["fit"].columns
            if column.role is Role.COUNT
        },
        size=_size(seen, screen.in_all(Needs.SIZE), min_cell),
        gaps=gaps.where(pd.Series(is_listed, gaps.index), axis=0),
        seen=_pooled(seen) if screen.in_all(Needs.PATTERNS) else None,
        patterns=_pooled(wide) if screen.in_all(Needs.PATTERNS, Basis([*wide.levels])) else None,
        linkages=seen.linkages,
        groups_left_out=groups_left_out,
        is_rounded=not screen.is_open,
        cleaned=cleaned,
        statement=list(statement(kept, tallies, min_cell, groups_left_out, rare)),
    )
    return replace(kept, withheld=withheld)


def row_bases(output: Output, frame: pd.DataFrame) -> tuple[list[Basis], Ints]:
    """What the rows rest on, and which of those each row has. Empty, if that is not declared."""
    if output.rests_on is None or output.holds_records or frame.empty:
        return [], np.zeros(0, np.int64)
    if isinstance(output.rests_on, Basis):
        return [output.rests_on], np.zeros(len(frame), np.int64)
    keys = frame[output.names(Role.KEY)]
    index, example = combine((_codes(column) for _, column in keys.items()), len(frame))
    distinct = keys.iloc[example].astype(object)
    rows = distinct.where(distinct.notna(), None).to_dict("records")
    return [output.rests_on({str(key): row[key] for key in row}) for row in rows], index


@dataclass(frozen=True)
class _Shared:
    frame: pd.DataFrame
    tally: Tally
    with_estimates: Ints  # the units that have any estimate shown


class _Screen:
    """Puts each row of a table to the audits.

    They are numbered: 0 for the records, 1 for `Seen.with_further`, and then `Seen.implied`. Those
    of `Seen.by_further` count down from −1.
    """

    def __init__(
        self, results: Results[Analysis], seen: Seen, bases: Sequence[Basis], min_cell: int
    ) -> None:
        self.results, self.seen = results, seen
        settings, groups = results.settings, results.in_order(results.fit)
        partition = {name.casefold() for name in settings.partition}
        self.summed = [name for name in settings.by if name.casefold() not in partition]
        # An overall row sums over `by`, and the page's totals over the partitions too.
        family_keys = [key for key in results.keys if key not in self.summed]
        families = groups.drop_duplicates(family_keys) if family_keys else groups.head(1)
        top_keys = [key for key in settings.group_columns if key not in settings.by]
        tops = families.drop_duplicates(top_keys) if top_keys else families.head(1)
        owners = [_find(groups, families, family_keys), _find(families, tops, top_keys)]
        self.fit = results.tables["fit"]
        self.family = len(groups) + _find(self.fit, families, family_keys)
        own = _find(self.fit, groups, results.keys)
        self.unit = np.where(results.is_overall(self.fit), self.family, own)
        self.tops = len(groups) + len(families) + np.arange(len(tops))
        checks = {check for basis in bases for check in self._checks(basis)}
        sources = dict(enumerate(seen.implied, 2)) | {0: seen}
        sources |= {~at: each for at, each in enumerate(seen.by_further.values())}
        if seen.further:
            sources[1] = seen.with_further()
        self.audits = {
            at: Audit(
                each,
                _find(each.rows, groups, results.keys),
                owners,
                (margin for source, margin in checks if source == at),
                min_cell,
            )
            for at, each in sources.items()
        }
        self.audit = self.audits[0]
        self.has_name = self.audit.has_name
        if seen.with_name is not None:
            top = np.concatenate([owners[1][owners[0]], owners[1], np.arange(len(tops))])
            named = np.bincount(_find(seen.rows, tops, top_keys), seen.with_name, len(tops))
            self.has_name = self.has_name & (self.audit.is_open | (named >= min_cell)[top])
        rare = {name: self.audit.rare(name) for name in seen.levels}
        for name, reports in seen.inferred.items():
            rare[name] = set().union(*(rare[each] for each in reports))
        self.rare = {name: levels for name, levels in rare.items() if levels}
        self.rare_further = {
            name: levels
            for at, name in enumerate(seen.by_further)
            if (levels := self.audits[~at].rare(name))
        }
        self.is_open = all(each.is_open for at, each in self.audits.items() if at <= 0)
        # Beside a rounded comparison, an exact count of the same variable could give away a stray.
        self.compared: set[str] = set()
        asked = {self._question(basis) for basis in bases if basis.compares_levels}
        self.compared.update(*(x.strays for x in asked if self._shown(Needs.CELLS, x).any()))

    def in_all(self, needs: Needs | None, basis: Basis | None = None) -> bool:
        """Whether such a figure can be shown for all records together."""
        return needs is not None and bool(self.by_unit(needs, basis)[self.tops].all())

    def by_unit(self, needs: Needs, basis: Basis | None = None) -> Bools:
        return self._shown(needs, self._question(basis or Basis()))

    def table(self, output: Output, bases: list[Basis], which: Ints) -> _Shared:
        whole = self.results.tables[output.suffix]
        values = [column for column in output.columns if column.role not in LABELS]
        if not bases:
            return _Shared(whole.head(0), Tally(never=len(whole) > 0), which)
        first, second, peers = self._units(output, whole, bases, which)

        def for_rows(shown: Bools, rows: Any) -> Bools:
            # The last unit stands for a row that belongs to no group.
            of_peers = [np.bincount(each, ~shown[self.unit]) == 0 for each in peers]
            known = np.concatenate([shown, *of_peers, [True]])
            return known[first[rows]] & known[second[rows]]

        questions = defaultdict(list)
        for at, basis in enumerate(bases):
            questions[self._question(basis)].append(at)
        wanted = {column.needs for column in values if column.needs is not None}
        shown = {needs: np.zeros(len(whole), bool) for needs in {*wanted, Needs.CELLS}}
        for question, members in questions.items():
            rows = np.flatnonzero(np.isin(which, members))
            for needs, found in shown.items():
                found[rows] = for_rows(self._shown(needs, question), rows)
        kept = for_rows(self.has_name, slice(None))
        # Naming the groups that have no records would tell that each unnamed one has a few.
        if output.grouped and not self.has_name.all():
            kept &= first >= 0
        kept &= ~np.array([self._names_rare_level(basis) for basis in bases])[which]
        # Where all depends on exact counts, that a row is there at all says something.
        has_estimates = any(Needs.CELLS in needs for needs in wanted)
        is_exact = bool(wanted) and not has_estimates and Needs.NOTHING not in wanted
        if is_exact:
            kept &= np.any([shown[needs] for needs in wanted], axis=0)
        hidden = {column.name: _hidden(column, shown, len(whole)) for column in values}
        if "naive" in hidden:  # over its mean or share, a total is an exact number of records
            hidden["naive"] |= np.array([basis.is_total for basis in bases])[which]
        masked = {name: whole[name].mask(each & kept) for name, each in hidden.items()}
        frame = whole.assign(**masked)
        if has_estimates:
            amounts = np.array([basis.is_amount or basis.of_outcome for basis in bases])[which]
            coarse = rounded(frame, output.names(Role.ESTIMATE), amounts)
            is_coarse = amounts | (not self.is_open)
            names = output.names(Role.ESTIMATE)
            frame = frame.assign(**{x: coarse[x].where(is_coarse, frame[x]) for x in names})
        # These go by the rules alone. That a withheld value was NULL would tell that it is extreme.
        lost = {column.name: hidden[column.name] for column in values if column.needs is not None}
        if has_estimates or output.suffix == "fit":
            frame[WITHHELD] = _listed(lost, len(whole))
        main = hidden.get("estimate", np.zeros(len(whole), bool)) & has_estimates
        tally = Tally(
            rows=int(kept.sum()),
            estimates=int(np.sum(main[kept])),
            lost_exact=any((each & ~main).any() for each in lost.values()),
        )
        return _Shared(_tidy(frame[kept]), tally, np.unique(first[kept & ~main & has_estimates]))

    def _checks(self, basis: Basis) -> frozenset[tuple[int, Margin]]:
        """The margins that must be fit to show, each after the number of its source."""
        names = frozenset(self.seen.levels if basis.variables is None else basis.variables)
        reports = {each for name in names for each in self.seen.inferred.get(name, ())}
        own = names.intersection(self.seen.levels)
        further = names.intersection(self.seen.further)
        if basis.of_outcome:
            further |= {next(iter(self.seen.further))}
        # A variable that nobody sees stands for each of its reports in turn.
        margins = [own | {each} for each in reports] if reports and not reports & own else [own]
        checks = {(0, margin) for margin in margins if margin}
        checks |= {(1, margin | further) for margin in margins if further}
        for at, (name, each) in enumerate(self.seen.by_further.items()):
            if name in dict(basis.levels):
                checks |= {(~at, x | further.intersection(each.levels)) for x in margins}
        for at, implied in enumerate(self.seen.implied, 2):
            margin = names.intersection(implied.levels)
            if reports and (len(margin) == len(implied.levels) or not implied.tied):
                checks.add((at, margin))
        return frozenset(checks)

    def _question(self, basis: Basis) -> "_Question":
        checks, named = self._checks(basis), defaultdict(set)
        for name, level in basis.levels:
            for each in (name, *self.seen.inferred.get(name, ())):
                named[each].add(level)
        if self.audit.is_open:  # then the counts themselves are shown, and imply nothing new
            checks = frozenset((at, margin) for at, margin in checks if at < 2)
        is_merged = basis.by_level and any(
            merged and (name not in named or merged & named[name])
            for at, margin in checks
            for name, merged in self.audits[at].merged(margin).items()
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
        for at, margin in self._checks(basis):
            for name, merged in self.audits[at].merged(margin).items():
                if len(merged - self.rare.get(name, set())) > 1:
                    return set()
                if merged and name in self.rare:
                    found.add(name)
        return found

    def _shown(self, needs: Needs, question: "_Question") -> Bools:
        """For each unit."""
        shown = self.audit.has_name.copy()
        for need in needs | question.needs:
            if need is Needs.CELLS and question.is_blend:
                shown &= self.audit.shown_blend()
                continue
            if need is Needs.CELLS and question.strays:
                strays = {name: self.rare[name] for name in question.strays}
                for at, margin in question.checks:
                    shown &= self.audits[at].hides(margin, strays)
            elif need is not Needs.SIZE:
                is_exact = need is not Needs.CELLS
                shown &= not (question.is_merged or (is_exact and question.is_compared))
            if need is Needs.COMPLETE and question.of_outcome:
                # Two margins' means whose records differ by one would give that record's amount.
                whole = frozenset([*self.seen.levels, next(iter(self.seen.further))])
                shown &= self.audits[1].shown(Needs.PATTERNS, whole)
            if need is Needs.SIZE and not question.checks:
                shown &= self.audit.shown(need, frozenset(self.seen.levels))
            for at, margin in question.checks:
                if need is not Needs.COMPLETE:
                    shown &= self.audits[at].shown(need, margin)
                elif question.is_inferred:  # a vote of the reports adds up any of the patterns
                    shown &= self.audit.shown(Needs.ROWS, frozenset(self.seen.levels))
                    shown &= self.audits[at].shown(Needs.CELLS, margin)
                else:
                    wide = not question.also_known.isdisjoint(self.seen.further)
                    shown &= self.audits[at].shown(Needs.PATTERNS, margin)
                    shown &= self.audits[1 if wide else at].shown_among(margin, question.also_known)
        return shown & shown.all() if question.of_all_groups else shown

    def _names_rare_level(self, basis: Basis) -> bool:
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

    def _units(
        self, output: Output, frame: pd.DataFrame, bases: list[Basis], which: Ints
    ) -> tuple[Ints, Ints, list[Ints]]:
        """Each row's own unit and the one that it is set against.

        The numbers after the audit's own units stand for sets of peers: the fits that differ only
        in one column. The third result gives each fit's set, for each such column.
        """
        if not output.grouped:  # then a row belongs to its partition, if it has one
            keys = [key for key in self.results.keys if key in frame]
            own = self.family[_find(frame, self.fit, keys)] if keys else np.full(len(frame), -1)
            return own, own, []
        identity, peers = self.results.identity, []
        at = _find(frame, self.fit, identity)
        first = np.where(at < 0, -1, self.unit[at])
        second, start = first.copy(), len(self.audit.has_name)
        along = np.array([basis.along for basis in bases], object)[which]
        versus = np.array([basis.versus for basis in bases], object)[which]
        for column in dict.fromkeys(basis.along for basis in bases if basis.along):
            others, rows = [name for name in identity if name != column], along == column
            peers.append(
                _find(
                    self.fit, self.fit.drop_duplicates(others) if others else self.fit[:1], others
                )
            )
            some = frame[rows][others].assign(**{_PLACE: versus[rows]})
            texts = np.array([None if pd.isna(x) else spell(x) for x in self.fit[column]], object)
            partner = _find(some, self.fit.assign(**{_PLACE: texts}), [*others, _PLACE])
            is_trend, is_overall = pd.isna(versus[rows]), versus[rows] == OVERALL
            together = start + peers[-1][_find(some, self.fit, others)]
            other = np.where(is_trend | is_overall | (partner < 0), together, self.unit[partner])
            if self.summed == [column]:
                other = np.where(is_overall & (partner < 0), self.family[at[rows]], other)
            second[rows], first[rows] = other, np.where(is_trend, together, first[rows])
            start += peers[-1].max() + 1
        return first, second, peers


@dataclass(frozen=True)
class _Question:
    """All of a basis that the audit's answer depends on."""

    checks: frozenset[tuple[int, Margin]]
    needs: Needs
    also_known: Margin
    is_merged: bool
    is_inferred: bool
    is_compared: bool  # whether it has a variable of `_Screen.compared`
    of_outcome: bool
    is_blend: bool
    of_all_groups: bool
    strays: Margin


def _cleaner(
    results: Results[Analysis], shown: pd.DataFrame, rare: Mapping[str, set[str]]
) -> Callable[[str], str]:
    """For notes and reasons, which an earlier release or a lower limit may have left names in."""
    names = [level for levels in rare.values() for level in levels]
    for key in results.keys:
        groups = results.fit[key].dropna()
        names += map(label, groups[~groups.isin(shown[key])].unique())
    unnamed = Names(names)
    return lambda text: without_numbers(unnamed.hidden(text))


def _fit(
    results: Results[Analysis],
    screen: _Screen,
    shared: dict[str, _Shared],
    cleaned: Callable[[str], str],
) -> pd.DataFrame:
    """A status can tell that a cell is empty, and a reason may count records."""
    fit = shared["fit"].frame
    at = _find(fit, screen.fit, results.identity)
    estimated = np.concatenate([each.with_estimates for each in shared.values()])
    is_bare = ~np.isin(screen.unit[at], estimated) & bool(results.keys)
    status, reasons = fit["status"].astype(object), fit["reason"].astype(object)
    is_telling = (status == Status.BOUNDARY) & ~screen.by_unit(Needs.CELLS)[screen.unit[at]]
    reasons = reasons.map({each: cleaned(each) for each in reasons.dropna().unique()})
    order = screen.fit[["n", "n_complete"]].to_numpy(float).T[::-1]
    return fit.assign(
        status=status.mask(is_telling, Status.OK.value).mask(is_bare, WITHHELD_STATUS),
        reason=reasons.mask(is_bare | is_telling | (reasons == "")),
        **{SIZE_RANK: np.argsort(np.lexsort([-screen.unit, *order]))[at]},
    )


def _hidden(column: Column, shown: dict[Needs, Bools], rows: int) -> Bools:
    return np.ones(rows, bool) if column.needs is None else ~shown[column.needs]


def _listed(lost: dict[str, Bools], rows: int) -> Any:
    """For each row, the names of its withheld columns."""
    index, example = combine((lost[name].astype(np.int64) for name in lost), rows)
    texts = [", ".join(name for name in lost if lost[name][at]) or None for at in example]
    return np.array(texts, object)[index]


def _tidy(frame: pd.DataFrame) -> pd.DataFrame:
    """A categorical column would keep the names of the rows that are gone."""
    kinds = {name: object for name in frame if isinstance(frame[name].dtype, pd.CategoricalDtype)}
    return frame.astype(kinds).reset_index(drop=True)


def _pooled(seen: Seen) -> Seen:
    rows = seen.rows[list(seen.levels)]
    index, example = combine((_codes(column) for _, column in rows.items()), len(rows))
    n = np.bincount(index, seen.n, len(example)).astype(float)
    return Seen(rows.iloc[example], n, seen.levels, seen.linkages)


def _size(seen: Seen, is_shown: bool, min_cell: int) -> str:
    if is_shown:
        return count(seen.n.sum() / seen.linkages / seen.repeats)
    # From the known values alone, as a limit on all records would be a limit on the gaps.
    known = seen.gaps()["known"].max() / seen.repeats
    return f"at least {count(max(known // 100 * 100, min_cell))}"


def _codes(column: pd.Series) -> Ints:
    return pd.factorize(column, use_na_sentinel=False)[0]


def _find(rows: pd.DataFrame, among: pd.DataFrame, keys: Sequence[str]) -> Ints:
    """The place in `among` of the first row with each row's `keys`, or -1."""
    both = pd.concat([among[list(keys)], rows[list(keys)]]).astype(object)
    index, _ = combine((_codes(both[key]) for key in keys), len(among) + len(rows))
    place = np.full(index.max(initial=0) + 1, -1)
    place[index[: len(among)][::-1]] = np.arange(len(among))[::-1]
    return place[index[len(among) :]]
