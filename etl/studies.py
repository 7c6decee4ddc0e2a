"""Simulation studies as tables, and the places where those can be kept."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from emfit.errors import InputError
from emfit.loop import Progress
from emfit.study import diary, linkage, planning, t

from .database.address import from_command_line, target_address
from .database.config import DatabaseSettings
from .database.connection import check_file
from .job.job_file import check_analysis_name
from .outputs.result_table import ResultTable
from .publish import publish_tables
from .publish.export.writing import Destination

# A diary's fit takes time as the cube of its classes. This is some twenty minutes' worth.
MAX_DIARY_WORK = 2_000_000_000

# Names the part of a study that starts, and gives what to tell of its progress.
Starting = Callable[[str], Progress | None]


@dataclass(frozen=True)
class Study:
    model: str
    settings: Mapping[str, Any]  # all that is needed to repeat it
    tables: Mapping[str, pd.DataFrame]  # by suffix; `results` is the main one


def diary_study(
    scenarios: Mapping[str, diary.Scenario],
    sizes: Sequence[int],
    windows: Sequence[float],
    margin: float,
    stage: Starting,
    **common: Any,
) -> Study:
    """`common` holds `samples`, `confidence` and `seed`, here and in the other studies."""
    _check_diary(scenarios, len(sizes), len(windows), common["samples"])
    results, plans = [], []
    for name, scenario in scenarios.items():
        needed = planning.respondents_needed(
            scenario,
            windows,
            margin,
            confidence=common["confidence"],
            seed=common["seed"],
            progress=stage(f"{name}, plan"),
        )
        study = diary.study_diary(
            scenario, sizes=sizes, windows=windows, progress=stage(name), **common
        )
        keys = {"scenario": [name], "window_days": study.windows}
        em, naive = vars(study.em), vars(study.naive)
        measures = {
            "truth": study.truth[:, None],
            "fitted": study.fitted[..., None, None],
            **{measure: np.stack([em[measure], naive[measure]], axis=-1) for measure in em},
        }
        axes = {"respondents": study.sizes, "quantity": study.quantities, "method": ["em", "naive"]}
        results.append(_long(keys | axes, measures))
        shares = {"quantity": study.quantities[: needed.shape[1]]}
        plan = {"truth": scenario.truth(), "margin": margin, "respondents": needed}
        plans.append(_long(keys | shares, plan))
    settings = {
        "scenarios": {name: asdict(scenario) for name, scenario in scenarios.items()},
        "sizes": sizes,
        "windows": windows,
        "margin": margin,
    }
    tables = {"results": results, "plan": plans}
    joined = {suffix: pd.concat(parts, ignore_index=True) for suffix, parts in tables.items()}
    return Study("diary", settings | common, joined)


def t_study(
    given: Mapping[str, Any], methods: Sequence[str], stage: Starting, **common: Any
) -> Study:
    """`given` holds the fields in which the scenario differs from the preset."""
    scenario = t.Scenario(**given)
    study = t.study_t(scenario, methods=methods, progress=stage("t"), **common)
    results = pd.DataFrame(vars(study)).rename(columns={"methods": "method"})
    # As text, because JSON has no infinity.
    settings = asdict(scenario) | {"df": f"{scenario.df:g}", "methods": methods}
    return Study("t", settings | common, {"results": results})


def linkage_study(
    given: Mapping[str, Any], error_rates: Sequence[float], stage: Starting, **common: Any
) -> Study:
    scenario = linkage.Scenario(**given)
    study = linkage.study_linkage(
        scenario, error_rates=error_rates, progress=stage("linkage"), **common
    )
    axes = {
        "error_rate": study.error_rates,
        "linker": linkage.LINKERS,
        "method": linkage.METHODS,
        "quantity": linkage.QUANTITIES,
    }
    measures = {
        "wrong_links": study.wrong_links[..., None, None],
        "truth": study.truth,
        "fitted": study.fitted.astype(np.int64),
        **{name: getattr(study, name) for name in ("bias", "spread", "coverage", "width")},
    }
    results = _long(axes, measures)
    results.loc[results["method"] == "true_links", "wrong_links"] = 0.0
    settings = asdict(scenario) | {"error_rates": error_rates}
    return Study("linkage", settings | common, {"results": results})


def _check_diary(
    scenarios: Mapping[str, diary.Scenario], sizes: int, windows: int, samples: int
) -> None:
    for scenario in scenarios.values():
        if taken := {"reach", "rate"} & set(map(str.casefold, scenario.classes)):
            raise InputError(f"`{min(taken)}` is a statistic of the study. Rename that class.")
    fits = windows * (sizes * samples + len(planning.SIZES) * planning.SAMPLES)
    cost = sum((len(scenario.classes) + 1) ** 3 for scenario in scenarios.values())
    if fits * cost > MAX_DIARY_WORK:
        raise InputError(
            f"The study would fit {fits:,} diaries for each scenario, past the limit of "
            f"{MAX_DIARY_WORK // cost:,} with these classes. "
            "Use fewer samples, sizes, windows or classes."
        )


def _long(axes: Mapping[str, Any], measures: Mapping[str, Any]) -> pd.DataFrame:
    """A row for each combination of `axes`, to which each of `measures` broadcasts."""
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    shape = [len(values) for values in axes.values()]
    columns = {name: np.broadcast_to(values, shape).ravel() for name, values in measures.items()}
    return pd.DataFrame(columns, index).reset_index()


@dataclass(frozen=True)
class Keeper:
    """Where a study's tables go. It is chosen first, so that a slip costs no simulation."""

    name: str
    database: DatabaseSettings | None
    rebuild: bool
    files: Destination | None

    @classmethod
    def choose(
        cls,
        name: str,
        db: str | None,
        rebuild: bool,
        out: Path | None,
        format: str | None,
        replace: bool,
    ) -> "Keeper":
        check_analysis_name(name)
        database = file = None
        if db is not None:
            database = DatabaseSettings.parse({"url": from_command_line(db)}, "--db")
            file = target_address(database, Path.cwd()).file
            if file:
                check_file(file, write=True, create=True)
        files = Destination.choose(out, format, [file] if file else [], replace) if out else None
        return cls(name, database, rebuild, files)

    def keep(self, study: Study) -> Iterator[tuple[Sequence[str], str]]:
        """Write the tables to each place in turn, and give their names and the place."""
        if self.files:
            written = self.files.write_analysis(self.name, study.tables, "results")
            yield written, str(self.files.path)
        if self.database:
            names = publish_tables(
                self.database,
                Path.cwd(),
                self.name,
                {suffix: ResultTable(frame) for suffix, frame in study.tables.items()},
                job=f"study {study.model}",
                model=study.model,
                settings=study.settings,
                seed=study.settings["seed"],
                rebuild=self.rebuild,
            )
            yield names, target_address(self.database, Path.cwd()).label
