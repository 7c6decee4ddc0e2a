"""What a simulation study found, in a few tables that fit 80 columns."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from emfit.study.planning import SIZES

from ..outputs.blocks import Block, Note, Table, count, counted, fixed, label, number, percent
from ..studies import Study

_WINDOWS_ACROSS = 4


def summarise(study: Study) -> list[Block]:
    summary = {"diary": _diary, "t": _t, "linkage": _linkage}[study.model]
    return list(summary(study))


def _diary(study: Study) -> Iterator[Block]:
    settings, plans = study.settings, study.tables["plan"]
    yield Note(f"{_repeats(settings)} at each size and window.")
    for name, results in study.tables["results"].groupby("scenario", sort=False):
        for days, rows in results[results["quantity"] == "reach"].groupby("window_days"):
            yield _reach(f"{name}, {days:g}-day diary", rows)
        yield from _plan(str(name), plans[plans["scenario"] == name], settings)
        if lost := (settings["samples"] - results["fitted"]).max():
            yield Note(f"Left out as misfits: at most {counted(lost, 'sample')} of a size.")


def _reach(title: str, rows: pd.DataFrame) -> Table:
    em, naive = (rows[rows["method"] == name].to_dict("records") for name in ("em", "naive"))
    return Table(
        f"{title}: reach, which is truly {fixed(em[0]['truth'])}",
        ["size", "EM bias", "MSE", "covers", "margin", "naive bias", "MSE", "covers"],
        [
            [count(one["respondents"]), *_accuracy(one), fixed(one["width"] / 2), *_accuracy(other)]
            for one, other in zip(em, naive, strict=True)
        ],
        labels=0,
    )


def _accuracy(row: Mapping[Any, Any]) -> list[str]:
    return [_signed(row["bias"]), fixed(row["mse"], 5), percent(row["coverage"])]


def _plan(name: str, plan: pd.DataFrame, settings: Mapping[str, Any]) -> Iterator[Block]:
    margin = f"a margin of {settings['margin']:g}"
    windows = [(f"{days:g}-day", rows["respondents"]) for days, rows in plan.groupby("window_days")]
    shares = plan.drop_duplicates("quantity")
    for start in range(0, len(windows), _WINDOWS_ACROSS):
        headings, columns = zip(*windows[start : start + _WINDOWS_ACROSS], strict=True)
        rows = zip(shares["quantity"], shares["truth"], *columns, strict=True)
        yield Table(
            f"{name}: respondents needed for {margin}",
            ["class", "share", *headings],
            [[label(row[0]), fixed(row[1]), *map(_respondents, row[2:])] for row in rows],
        )
    yield Note("A margin is half an interval's average width. Reach needs what never needs.")
    for heading, needed in windows:
        most = _respondents(needed.max(skipna=False))
        yield Note(f"For {margin} on every share, {heading} diaries need {most} respondents.")


def _respondents(needed: float) -> str:
    return f">{count(SIZES[-1])}" if pd.isna(needed) else count(needed)


def _t(study: Study) -> Iterator[Block]:
    settings, results = study.settings, study.tables["results"]
    yield Note(f"{_repeats(settings)}.")
    yield Note(
        f"{settings['rows']:,} rows, {settings['variables']} variables, df {settings['df']}, "
        f"correlation {settings['correlation']:g}, {percent(settings['missing'])} missing."
    )
    timed = results.assign(ms=1000 * results["seconds"])

    def table(title: str, note: str, *columns: tuple[str, str, Any]) -> Table:
        rows = [
            [row["method"], *(spell(row[column]) for _, column, spell in columns)]
            for row in timed.to_dict("records")
        ]
        return Table(title, ["method", *(heading for heading, *_ in columns)], rows, note=note)

    yield table(
        "Filled values",
        "outlying: coverage in the tenth of rows that lie farthest out.",
        ("RMSE", "fill_rmse", number),
        ("MAE", "fill_mae", number),
        (f"beats {settings['methods'][0]}", "beats_first", percent),
        ("covers", "coverage", percent),
        ("outlying", "outlying_coverage", percent),
        ("width", "width", number),
        ("ms a sample", "ms", number),
    )
    yield table(
        "Parameters",
        "scatter and df are medians. Scatter is truly 1; normal and mean give variances.",
        ("location RMSE", "location_rmse", number),
        ("covers", "location_coverage", percent),
        ("correlation RMSE", "correlation_rmse", number),
        ("scatter", "scatter_ratio", number),
        ("df", "median_df", number),
    )
    for row in results[results["failed"] > 0].to_dict("records"):
        yield Note(f"{row['method']} could not fit {counted(row['failed'], 'sample')}.", True)
    if (compared := results["compared"].min()) < settings["samples"]:
        yield Note(f"The tables compare the {compared:,} samples that every method could fill.")


def _linkage(study: Study) -> Iterator[Block]:
    settings, results = study.settings, study.tables["results"]
    yield Note(f"{_repeats(settings)}.")
    yield Note(
        f"{settings['records']:,} records, {settings['linkages']} linkages, "
        f"{percent(settings['missing'])} of each variable missing."
    )
    shown = {"YY": "cell YY", "second_Y": "margin Y", "kappa": "kappa"}
    for linker, title in (
        ("evidence", "Linked by the matching evidence alone"),
        ("joint", "Linked by the evidence and the two variables"),
    ):
        rows = []
        for quantity, name in shown.items():
            found = results[(results["linker"] == linker) & (results["quantity"] == quantity)]
            for _, methods in found.groupby("error_rate"):
                rubin = methods.iloc[0]
                bias = [percent(rubin["wrong_links"]), _signed(rubin["bias"])]
                coverages = map(percent, methods["coverage"])
                rows.append([name, fixed(rubin["truth"]), *bias, *coverages])
        header = ["quantity", "truth", "wrong links", "bias", "Rubin covers", "stack", "true links"]
        yield Table(title, header, rows)
    yield Note("Rubin: emfit's intervals. stack: all linkages taken as one sample.")
    yield Note("Links that ignore the variables weaken their association. No interval mends it.")
    fitted = results.loc[results["quantity"].isin(list(shown)), "fitted"].min()
    if fitted < settings["samples"]:
        yield Note(f"Some rows rest on only {counted(fitted, 'sample')} with an estimate.", True)


def _repeats(settings: Mapping[str, Any]) -> str:
    level = f"{100 * settings['confidence']:g}%"
    return f"{settings['samples']:,} synthetic samples (seed {settings['seed']}, {level} intervals)"


def _signed(value: float) -> str:
    # Adding zero turns a rounded -0.0 into 0.0.
    return fixed(round(value, 3) + 0.0)
