"""The two models of a table's cells, which answer the same calls."""

from .loglinear import LogLinear
from .saturated import Saturated
from .table import Table

Model = Saturated | LogLinear


def model_of(table: Table) -> Model:
    terms = table.options.terms
    return Saturated(table) if terms is None else LogLinear(table, terms)
