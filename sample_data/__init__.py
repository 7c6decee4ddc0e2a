"""The sample project. Every record is synthetic, made by `generate.py`."""

import csv
from importlib.resources import files

Value = int | float | str | None
Row = tuple[Value, ...]

# The raw tables that the demo loads, each from the CSV file of its name.
TABLES: dict[str, dict[str, type]] = {
    "crash": {"crash_id": int, "crash_year": int, "county": str, "vehicle": str, "helmet": str},
    "ems": {"ems_id": int, "helmet": str},
    "hospital": {
        "stay_id": int,
        "discharge": str,
        "charges": float,
        "length_of_stay": int,
        "injury_score": int,
    },
    "imputed_match_pairs": {"imputation": int, "crash_id": int, "ems_id": int, "stay_id": int},
    "physicians": {"physician_id": int, "specialty": str, "region": str},
    "calls": {
        "call_id": int,
        "physician_id": int,
        "company": str,
        "diary_day": int,
        "frequency": str,
    },
}


def rows(table: str) -> list[Row]:
    """A raw table's rows, typed, with None where the file is blank."""
    lines = files(__name__).joinpath(f"{table}.csv").read_text("utf-8").splitlines()
    return [
        tuple(kind(record[name]) if record[name] else None for name, kind in TABLES[table].items())
        for record in csv.DictReader(lines)
    ]
