"""Sentences for the methods paragraph of every model that completes a table."""

from emfit.crosstab.chained import is_large

from ...outputs.blocks import in_words
from ..describing import methods as shared
from ..results import Results
from .counts import levels
from .settings import TableAnalysis

CHAIN = "a chain of multinomial logistic regressions"


def is_chained(results: Results[TableAnalysis]) -> bool:
    """Effects on a few variables with very many levels take the chain too."""
    settings, shape = results.settings, [len(each) for each in levels(results).values()]
    has_free_effects = bool(settings.effects) and not settings.has_terms
    return settings.is_chained or (has_free_effects and is_large(shape))


def chain(results: Results[TableAnalysis]) -> str:
    settings = results.settings
    sentences = [
        "Each column was modelled given those before it, and all were fitted together by Newton's "
        "method, with weak normal priors on the slopes."
    ]
    if further := in_words(map(results.label, settings.further_columns), 30):
        sentences.append(f"The model also held {further}, on which gaps could therefore depend.")
    if settings.number_columns:
        sentences.append("Numbers entered as smooth curves of their normal scores.")
    return " ".join(sentences)


def groups(results: Results[TableAnalysis]) -> str:
    if is_chained(results) and results.settings.by:
        return shared.groups(results, "The slopes were shared in part, with intercepts for")
    return shared.groups(results)


def questions(results: Results[TableAnalysis]) -> str:
    settings, sentences = results.settings, []
    for name in settings.questions:
        condition = settings.codebook(name).codes.asked_if or {}
        where = results.cell({key: " or ".join(map(str, each)) for key, each in condition.items()})
        elsewhere = "zero" if name in settings.number_columns else "not asked"
        sentences.append(f"Except where {where}, {results.label(name)} was taken as {elsewhere}.")
    return " ".join(sentences)
