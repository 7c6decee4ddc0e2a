"""Random jobs on synthetic records, which mix emfit's features. tests/laws runs them.

A model is a function under `@model`, and a feature one under `@feature`. Each adds columns to the
records and keys to the analysis. Columns in `labels` get other spellings, and any column of the
records may get a planted value.
"""

import json
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from hypothesis import strategies as st

SIZE = 480
SOURCES = ("table", "csv", "parquet")
SPELLINGS = (str.upper, str.lower, "{} ".format, " {}".format)
MODELS, FEATURES = {}, {}
_SQL_TYPES = {"i": "INTEGER", "f": "DOUBLE PRECISION", "O": "VARCHAR(60)"}


@dataclass(frozen=True)
class Recipe:
    """All that decides a job, short enough to read in a failure and to paste into a test."""

    model: str
    features: tuple[str, ...]
    seed: int

    def job(self):
        rng = np.random.default_rng(self.seed)
        job = RandomJob(rng, {"source": pd.DataFrame({"id": 1000 + np.arange(SIZE)})})
        MODELS[self.model](job)
        for name in self.features:
            FEATURES[name][0](job)
        return job


@dataclass
class RandomJob:
    rng: np.random.Generator
    frames: dict  # by the key that names each source
    keys: dict = field(default_factory=dict)
    labels: list = field(default_factory=list)  # the columns of categories
    each: dict = field(default_factory=dict)  # the partitions, by parameter and column

    @property
    def records(self):
        return self.frames["source"]

    @property
    def people(self):
        """The frame that holds groups and weights."""
        return self.frames.get("roster", self.records)

    def with_gaps(self, values, share=0.15):
        return pd.Series(values).where(self.rng.random(len(values)) > share)

    def category(self, name, values, frame=None):
        (self.records if frame is None else frame)[name] = pd.Series(values).astype(object)
        self.labels.append(name)

    def report_of(self, truth, error):
        wrong = self.rng.random(len(truth)) < error
        return self.with_gaps(np.where(truth ^ wrong, "Worn", "Bare"))

    def shuffled(self):
        frames = {
            key: each.sample(frac=1, random_state=self.rng) for key, each in self.frames.items()
        }
        return replace(self, frames=frames)

    def respelt(self, share):
        def respell(value):
            return self.rng.choice(SPELLINGS)(value) if self.rng.random() < share else value

        frames = {key: each.copy() for key, each in self.frames.items()}
        for frame in frames.values():
            for name in [each for each in self.labels if each in frame]:
                frame[name] = frame[name].map(respell, na_action="ignore").astype(object)
        return replace(self, frames=frames)

    def planted(self, column, value):
        """With `value` in one record."""
        records = self.records.astype({column: object})
        records.iloc[self.rng.integers(len(records)), records.columns.get_loc(column)] = value
        return replace(self, frames={**self.frames, "source": records})

    def write(self, warehouse, source="table", name="found"):
        """Store the records as a kind of `source`, and make this the warehouse's job."""
        keys = dict(self.keys)
        for key, frame in self.frames.items():
            keys[key] = _stored(warehouse, f"in_{name}_{key}", frame, source)
            if self.each:
                where = " AND ".join(f"lower(trim({p})) = :{p}" for p in self.each)
                relation = keys[key] if source == "table" else None
                keys[key] = (
                    f"SELECT * FROM {relation} WHERE {where}"
                    if relation
                    else self._split(warehouse, f"in_{name}_{key}", frame, source)
                )
        if "to" in keys:
            keys["to"] = {"source": keys["to"], "id": "id"}
        params = "".join(f"{p} = {_toml(values[0])}\n" for p, values in self.each.items())
        lines = "".join(f"{key} = {_toml(value)}\n" for key, value in keys.items())
        return warehouse.write(f"[params]\n{params}[analysis.{name}]\n{lines}")

    def _split(self, warehouse, name, frame, source):
        """A file for each partition."""
        ((param, values),) = self.each.items()
        for value in values:
            own = frame[frame[param].str.strip().str.lower() == value]
            _stored(warehouse, f"{name}_{value}", own, source)
        return f"{name}_{{{param}}}.{source}"


def _stored(warehouse, name, frame, source):
    if source == "table":
        types = (f"{column} {_SQL_TYPES[each.dtype.kind]}" for column, each in frame.items())
        rows = [
            [
                None if pd.isna(v) else str(v) if kind == "O" else v
                for v, kind in zip(row, kinds, strict=True)
            ]
            for kinds in [[each.kind for each in frame.dtypes]]
            for row in frame.astype(object).itertuples(index=False)
        ]
        warehouse.create(name, ", ".join(types), rows)
        return name
    path = warehouse.folder / f"{name}.{source}"
    if source == "csv":
        frame.to_csv(path, index=False)
    else:
        text = {column: "string" for column, each in frame.items() if each.dtype.kind == "O"}
        frame.astype(text).to_parquet(path, index=False)
    return path.name


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + "}"
    return f"[{', '.join(map(_toml, value))}]" if isinstance(value, list) else json.dumps(value)


@st.composite
def recipes(draw, model):
    """Each feature that the model has is on in about half of the jobs."""
    chosen = []
    for name, (_, models, clashes) in FEATURES.items():
        if model in models and not set(clashes) & set(chosen) and draw(st.booleans()):
            chosen.append(name)
    return Recipe(model, tuple(chosen), draw(st.integers(0, 999)))


def model(build):
    MODELS[build.__name__] = build
    return build


def feature(*models, clashes=()):
    """Features are applied in the order of this file. `clashes` names earlier ones."""

    def register(build):
        FEATURES[build.__name__] = (build, models, clashes)
        return build

    return register


@model
def crosstab(job):
    truth = job.rng.random(SIZE) < 0.6
    job.category("police", job.report_of(truth, 0.1))
    job.category(
        "hurt", job.with_gaps(np.where(job.rng.random(SIZE) < 0.5 - 0.2 * truth, "Hurt", "Well"))
    )
    job.keys |= {"model": "crosstab", "variables": ["police", "hurt"]}


@model
def latent(job):
    truth = job.rng.random(SIZE) < 0.6
    for name in ("police", "ems", "nurse"):
        job.category(name, job.report_of(truth, 0.1))
    job.category("hurt", np.where(job.rng.random(SIZE) < 0.5 - 0.2 * truth, "Hurt", "Well"))
    reports = ["police", "ems", "nurse"]
    job.keys |= {"model": "latent", "reports": reports, "truth": "helmet", "variables": ["hurt"]}


@model
def t(job):
    common = job.rng.standard_t(6, SIZE)
    for name in ("days", "cost"):
        job.records[name] = job.with_gaps((20 + 3 * common + job.rng.normal(size=SIZE)).round(3))
    job.keys |= {"model": "t", "id": "id", "variables": ["days", "cost"]}


@model
def diary(job):
    roster = job.frames["roster"] = job.records
    calls = []
    for company in ("Cedar", "Birch"):
        often = job.rng.choice(["Weekly", "Monthly", "Never"], SIZE, p=[0.2, 0.5, 0.3])
        seen = (often == "Weekly") | ((often == "Monthly") & (job.rng.random(SIZE) < 0.25))
        calls.append(roster.assign(company=company, often=job.with_gaps(often, 0.1))[seen])
    job.frames["source"] = pd.concat(calls, ignore_index=True)
    job.labels += ["company", "often"]
    job.keys |= {"model": "diary", "respondent": "id", "subject": "company", "frequency": "often"}
    job.keys |= {"window_days": 7, "classes": {"weekly": 7, "monthly": 28}, "arrivals": "regular"}


@model
def link(job):
    """A third of the records have a stay, under another id, and some stays have no record."""
    job.records["day"] = job.rng.integers(100, 160, SIZE)
    job.records["age"] = job.with_gaps(job.rng.integers(16, 70, SIZE), 0.05)
    job.category("town", job.with_gaps(job.rng.choice(["Ash", "Elm", "Fir", "Oak"], SIZE)))
    stays = job.records.sample(frac=1 / 3, random_state=job.rng, ignore_index=True)
    stays["id"] = 5000 + stays.index
    stays["day"] += job.rng.choice([0, 1, 9], len(stays), p=[0.7, 0.2, 0.1])
    job.frames["to"] = stays
    job.category("hurt", job.with_gaps(job.rng.choice(["Hurt", "Well"], len(stays))), stays)
    job.category("police", job.report_of(job.rng.random(SIZE) < 0.6, 0))
    job.keys |= {"model": "link", "id": "id", "variables": ["police", "hurt"], "linkages": 4}
    job.keys |= {"block": {"day": [0, 1]}, "match": {"town": "exact", "age": [0, [-1, 1]]}}


TABLES = ("crosstab", "latent")
COUNTS = (*TABLES, "diary")


@feature(*COUNTS, "t")
def groups(job):
    job.category("site", job.rng.choice(["Kent", "York"], SIZE), job.people)
    job.keys["by"] = ["site"]


@feature(*COUNTS, "t")
def partitions(job):
    """In half of the jobs it is a group too, and the parameter is never spelt as the data are."""
    job.category("region", job.rng.choice(["North", "South"], SIZE), job.people)
    job.records["region"] = job.records["id"].map(job.people.set_index("id")["region"])
    job.each["region"] = ["north", "south"]
    job.keys["partition"] = "region"
    if job.rng.random() < 0.5:
        job.keys["by"] = [*job.keys.get("by", []), "region"]


@feature(*COUNTS)
def overall(job):
    job.keys["overall"] = "by" in job.keys


@feature(*COUNTS)
def contrasts(job):
    if "site" in job.people:
        job.keys["compare"] = [{"over": "site", "baseline": "Kent"}]


@feature(*COUNTS)
def weights(job):
    job.people["wt"] = job.rng.uniform(5, 50, SIZE).round(1)
    job.keys |= {"weight": "wt", "totals": True}


@feature(*TABLES)
def clusters(job):
    job.people["unit"] = np.arange(SIZE) % 40
    job.people["layer"] = np.arange(SIZE) % 4
    job.keys |= {"psu": "unit", "strata": "layer"}


@feature(*TABLES)
def outcome(job):
    job.records["charges"] = job.with_gaps(job.rng.lognormal(7, 0.8, SIZE).round(2))
    job.keys["outcome"] = "charges"


@feature(*TABLES)
def effects(job):
    exposure = {"exposure": job.keys.get("truth", "police"), "baseline": "Worn"}
    outcomes = [{"hurt": "Hurt"}, *["charges"] * ("outcome" in job.keys)]
    job.keys["effects"] = [{**exposure, "outcome": each} for each in outcomes]


@feature(*TABLES)
def numeric(job):
    job.records["age"] = job.with_gaps(job.rng.integers(16, 80, SIZE))
    job.keys["numeric"] = ["age"]
    _adjust(job, "age")


@feature(*TABLES)
def auxiliary(job):
    job.category("light", job.with_gaps(job.rng.choice(["Day", "Dusk", "Dark"], SIZE)))
    job.keys["auxiliary"] = ["light"]
    _adjust(job, "light")


@feature(*TABLES)
def within(job):
    job.category("road", job.with_gaps(job.rng.choice(["Town", "Country"], SIZE)))
    for effect in job.keys.get("effects", ()):
        effect["within"] = "road"


def _adjust(job, name):
    for effect in job.keys.get("effects", ()):
        effect["adjust"] = [*effect.get("adjust", ()), name]


@feature(*TABLES)
def asked_if(job):
    """Only the admitted have a ward, and any charges."""
    job.category("admitted", job.with_gaps(np.where(job.rng.random(SIZE) < 0.7, "Yes", "No"), 0.05))
    job.category("ward", job.with_gaps(job.rng.choice(["General", "Acute"], SIZE)))
    questions = [name for name in ("ward", "charges") if name in job.records]
    for name in questions:
        job.records[name] = job.records[name].where(job.records["admitted"] == "Yes")
    job.keys["variables"] = [*job.keys["variables"], "ward"]
    job.keys["codes"] = {name: {"asked_if": {"admitted": "Yes"}} for name in questions}


@feature(*MODELS)
def history(job):
    job.keys["history"] = True


# This copies the records, so it stays last.
@feature(*TABLES, "t")
def linkages(job):
    copies = [
        job.records.sample(frac=0.9, random_state=job.rng).assign(link=at) for at in (1, 2, 3)
    ]
    job.frames["source"] = pd.concat(copies, ignore_index=True)
    job.keys |= {"imputation": "link", "id": "id"}
