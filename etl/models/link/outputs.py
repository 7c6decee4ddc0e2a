"""A link's result tables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from emfit.link import Field, LinkFit
from emfit.link.comparing import EXACT, Range
from emfit.results import Outcome, Status

from ...counting.groups import find_groups
from ...outputs import frames, standard
from ...outputs.declaration import Basis, Needs, Output, Role
from ...outputs.result_table import ResultTable
from ...sources.linked import IMPUTATION
from ...values.categories import spell
from ..part import MainPart, Tables
from . import summary
from .files import File
from .settings import LinkSettings

_DOUBTS = {
    Status.UNIDENTIFIED: "The matching columns seldom single out a partner, so the links are "
    "mostly guesses. Add a column to `match`.",
    Status.NOT_CONVERGED: "Two chains from different starts disagree on the number of links. Add a "
    "column to `match`, or raise `max_iterations`.",
}


@dataclass(frozen=True)
class Drawn:
    a: File
    b: File
    fields: Mapping[str, Field]
    candidates: int
    fit: LinkFit

    @property
    def status(self) -> Status:
        if self.fit.is_guesswork:
            return Status.UNIDENTIFIED
        return Status.OK if self.fit.links.has_mixed else Status.NOT_CONVERGED

    @property
    def doubt(self) -> str | None:
        return _DOUBTS.get(self.status)


def _outputs(settings: LinkSettings) -> Iterator[Output]:
    counts = {
        "n_to": "The number of records in the other file.",
        "candidate_pairs": "The number of pairs that were compared.",
        "links": "The mean number of links.",
        "unlinked_source": "The mean number of the source's records with no partner.",
        "unlinked_to": "The same for the other file.",
    }
    yield standard.fit_output(
        "The number of records in the source.",
        "The number of them with every matching column.",
        *(Role.COUNT.column(name, text, Needs.ROWS) for name, text in counts.items()),
        Role.DIAGNOSTIC.column("mixed", "Whether the two chains agreed.", Needs.NOTHING),
        Role.DIAGNOSTIC.column("r_hat", "How far they differ: 1 is not at all.", Needs.NOTHING),
    )
    columns = [
        Role.KEY.column("statistic", "`share_linked` of the source, or `share_of_to_linked`."),
        *standard.estimate_columns(
            "The share of those very records that have a partner.",
            "The same if only the pairs that are more likely than not were links.",
        ),
    ]
    description = "The share of each file that is linked."
    yield Output("estimates", description, columns, rests_on=_share_basis)
    columns = [
        Role.KEY.column("field", "The column that is compared."),
        Role.KEY.column("level", "Its level of agreement."),
        Role.ESTIMATE.column("in_true_pairs", "The chance of it in a true pair.", Needs.CELLS),
        Role.ESTIMATE.column("in_other_pairs", "Its mean chance in any other pair.", Needs.CELLS),
    ]
    description = "The match weights, with one row for each level of each matching column."
    yield Output("weights", description, columns, rests_on=Basis(summary.FILES[:1]))
    own, other = settings.id_columns
    columns = [
        Role.KEY.column(IMPUTATION, "The number of the linkage, from 1."),
        *Role.ROW_ID.columns(own, "The source record's {name}."),
        *Role.ROW_ID.columns(other, "Its partner's {name}."),
    ]
    yield Output("links", "One row for each link in each linkage.", columns, reported=False)


def _share_basis(row: Mapping[str, Any]) -> Basis:
    return Basis([summary.FILES[summary.SHARES.index(row["statistic"])]], is_share=True)


def _tables(settings: LinkSettings, drawn: Drawn) -> Tables:
    fit, sizes = drawn.fit, np.array([len(drawn.a), len(drawn.b)], dtype=float)
    whole, _ = find_groups({}, {}, np.ones(1), match_case=False)
    gaps = sum((field.a for field in drawn.fields.values()), np.zeros(len(drawn.a)))
    outcome = Outcome(
        np.array([drawn.status], dtype=object),
        np.array([drawn.doubt], dtype=object),
        sizes[:1],
        np.array([np.count_nonzero(~np.isnan(gaps))], dtype=float),
        np.array([fit.sweeps]),
        np.full(1, np.nan),
        "gibbs",
    )
    links = fit.count(settings.confidence)
    shares = links.times(1 / sizes)[None]
    statistics = {"statistic": pd.Categorical(summary.SHARES, summary.SHARES)}
    return {
        "fit": frames.fit_table(
            whole,
            outcome,
            n_to=sizes[1:],
            candidate_pairs=[drawn.candidates],
            links=links.estimate,
            unlinked_source=sizes[0] - links.estimate,
            unlinked_to=sizes[1] - links.estimate,
            mixed=[fit.links.has_mixed],
            r_hat=[fit.links.r_hat],
        ),
        "estimates": frames.estimates_table(whole, statistics, shares),
        "weights": _weights_table(drawn),
        "links": _links_table(settings, drawn),
    }


def _weights_table(drawn: Drawn) -> ResultTable:
    rows = [
        (name, *each)
        for (name, field), m in zip(drawn.fields.items(), drawn.fit.m, strict=True)
        for each in zip([*map(_spelt, field.levels), "other"], m, field.mean_u, strict=True)
    ]
    kinds = {"field": object, "level": object, "in_true_pairs": float, "in_other_pairs": float}
    return ResultTable(pd.DataFrame(rows, columns=list(kinds)).astype(kinds))


def _spelt(level: Range) -> str:
    return "same" if level == EXACT else " to ".join(dict.fromkeys(map(spell, level)))


def _links_table(settings: LinkSettings, drawn: Drawn) -> ResultTable:
    partner = drawn.fit.partner
    linkage, record = np.nonzero(partner >= 0)
    columns, types = {IMPUTATION: linkage + 1}, {}
    sides = zip(
        (drawn.a, drawn.b), settings.id_columns, (record, partner[linkage, record]), strict=True
    )
    for file, names, rows in sides:
        for own, name in zip(file.id, names, strict=True):
            columns[name], types[name] = file.rows[own].array.take(rows), file.source.type_of(own)
    return ResultTable(pd.DataFrame(columns), types)


LINK = MainPart(
    outputs=_outputs,
    tables=_tables,
    seen=summary.seen,
    overview=summary.overview,
    findings=summary.findings,
    series=summary.series,
    details=summary.details,
    methods=summary.methods,
)
