"""The keys of each model as typed keyword arguments, for an editor to complete and check.

Do not edit: `python tests/docs/test_generated_keys.py` makes this file from the settings' fields.
"""

import datetime
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

Names = str | Sequence[str]
Code = str | bool | float | datetime.date
Codes = Code | Sequence[Code]
Keys = Mapping[Any, Any]  # a table of the job file


class _Keywords(TypedDict, total=False):
    by: Names
    match_case: bool
    tolerance: float | None
    max_iterations: int | None
    confidence: float
    seed: int
    trace: bool
    covariance: bool
    skip_rows: Keys
    check_totals: bool
    codes: Keys
    title: str | None
    description: str | None
    real: Keys | Codes


class _CountKeywords(_Keywords, total=False):
    unknown: Codes
    method: Literal["auto", "em"]
    simulate: int
    simulate_rows: bool
    weight: str | None
    psu: str | None
    strata: str | None
    fpc: str | None
    single_unit: Literal["refuse", "certainty", "centre"]
    subsample: bool
    replicates: Keys | Literal[False] | None
    overall: bool
    compare: Sequence[Keys] | Keys
    totals: bool
    probabilities: bool


class _TableKeywords(_CountKeywords, total=False):
    count: str | None
    imputation: str | None
    id: Names
    measures: Names
    margins: Names
    outcome: str | None
    effects: Sequence[Keys] | Keys
    numeric: Names
    auxiliary: Names
    population: Keys | None


class CrosstabKeywords(_TableKeywords, total=False):
    add: float
    prior: float
    reference: str | None
    positive: Code | None
    terms: Sequence[Sequence[str]] | int | None
    impossible: Sequence[Keys] | Keys
    tilt: Keys | None
    copies: int
    standard_errors: bool | None
    agreement: bool | None


class DiaryKeywords(_CountKeywords, total=False):
    respondent: Names
    frequency: str
    subject: str | None
    classes: Keys
    window_days: float | str | None
    arrivals: Literal["regular", "random", "observed"] | None
    detection: Keys | None
    rate_days: float
    universe: float | str | None
    date: str | None
    start: datetime.date | str | None
    quiet_days: int
    one_subject: Codes
    wave: str | None


class LatentKeywords(_TableKeywords, total=False):
    variables: Names
    truth: str
    classes: int | None
    accuracy_by: Names | None
    dependent: Sequence[Sequence[str]]
    starts: int | None


class LinkKeywords(_Keywords, total=False):
    unknown: Codes
    id: Names
    block: Sequence[Keys] | Keys
    match: Keys
    pairs: Keys | None
    variables: Names
    numeric: Names
    outcome: str | None
    linkages: int


class TKeywords(_Keywords, total=False):
    id: Names
    unknown: Keys | Codes
    transform: Literal["none", "log", "log1p"] | Keys | None
    df: float | Literal["estimate"]
    method: Literal["auto", "em", "sem", "mcem"]
    burn_in: int | None
    iterations: int | None
    samples: int | None
    copies: int
    draws: Literal["matched", "model"]
    bounds: Keys
    imputation: str | None
