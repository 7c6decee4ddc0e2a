"""Analyses that read a link: `source = { analysis = "NAME" }`."""

from collections.abc import Mapping
from typing import Any

from ..errors import DataError, JobError, nearest
from ..models import model_of, parse_analysis
from ..models.base import Analysis
from ..sources.linked import YES, Linked, LinkedSource
from ..sources.specs import SourceSpec
from ..values.codes import Codes, Labelled
from ..values.columns import positions


def parse_in_job(given: Any, where: str, earlier: Mapping[str, Analysis]) -> Analysis:
    """`parse_analysis`, for settings that may read one of the `earlier` analyses."""
    source = given.get("source") if isinstance(given, Mapping) else None
    if not (isinstance(source, Mapping) and "analysis" in source):
        return parse_analysis(given, where)
    links = {name: each for name, each in earlier.items() if each.is_link}
    if (link := links.get(name := str(source["analysis"]))) is None:
        raise JobError(
            f"{where}: {name!r} is no link that stands earlier in the job. {nearest(name, links)}"
        )
    implied = model_of(given, where).keys_to_read_link(where)
    if given.get("probabilities"):
        raise JobError(
            f"{where}: `probabilities` are joined to a table, and a link's result is none. Use "
            "`copies` with `id`."
        )
    analysis = parse_analysis({**given, **implied, "source": {**source, "link": link}}, where)
    return _with_codes(analysis, _inherited(link))


def link_read_by(analysis: Analysis) -> str | None:
    """The name of the link whose result the analysis is still waiting for, if any."""
    source = analysis.source
    return source.analysis if isinstance(source, LinkedSource) and not source.result else None


def sources_read_by(analysis: Analysis) -> list[SourceSpec]:
    """A link reads its first file again, for the matching columns. Others need only the result."""
    return [analysis.source] if analysis.reads_linked_records else analysis.sources()


def fed(analysis: Analysis, linked: Linked | None) -> Analysis:
    """`analysis` with its link's result, in which an unlinked record has no gaps to fill."""
    source = analysis.source
    assert isinstance(source, LinkedSource)
    if linked is None:
        raise DataError(f"It reads {source.label}, which failed. Mend that first.")
    if linked.doubt:
        raise DataError(
            f"It reads {source.label}, whose linkages cannot be trusted. {linked.doubt}"
        )
    source = source.model_copy(update={"result": linked})
    analysis = analysis.model_copy(update={"source": source})
    conditions = analysis.only_if_linked(source)
    return _with_codes(analysis, {name: {"asked_if": {x: [YES]}} for name, x in conditions.items()})


def _inherited(link: Analysis) -> dict[str, dict[str, Any]]:
    """What the link says of its columns that still holds of their values as it passes them on."""
    keys = {"real", *Labelled.model_fields}
    found = {
        name: {key: getattr(codes, key) for key in keys & codes.model_fields_set}
        for name, codes in link.codes.items()
    }
    return {name: codes for name, codes in found.items() if codes}


def _with_codes(analysis: Analysis, more: Mapping[str, Mapping[str, Any]]) -> Analysis:
    """What the analysis itself says of a column stands."""
    codes = dict(analysis.codes)
    for name, keys in more.items():
        name = next(([*codes][at] for at in positions([*codes], name)), name)
        own = codes.get(name, Codes())
        new = {key: value for key, value in keys.items() if key not in own.model_fields_set}
        codes[name] = own.model_copy(update=new)
    return analysis.model_copy(update={"codes": codes})
