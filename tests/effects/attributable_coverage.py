"""Coverage of attributable numbers, of effects within a modifier and of Table 1, on real records.

python tests/effects/attributable_coverage.py NASS_OCCUPANTS_FILE [RECORDS] [SAMPLES]
"""

import sys

import numpy as np
import pandas as pd

from emfit import Effect, fit_outcome
from emfit.effects.characteristics import means_by, shares_by, with_numbers

BELT, SERIOUS, FAST, COIN, STAY = range(5)
EFFECTS = [
    Effect(BELT, 0, (SERIOUS, 1), [FAST], FAST),
    Effect(BELT, 0, None, [FAST], FAST),
    Effect(BELT, 0, (SERIOUS, 1), [], COIN),
]


def analysed(categories, stay):
    """Each estimate with its limits, by name; and the tests of a modifier that is mere noise."""
    found = fit_outcome(categories, stay).effects(*EFFECTS)
    names = [
        (
            f"{key.measure} of {'events' if key.effect.outcome else 'days'}",
            "within" if key.effect.within else "adjusted" if key.effect.adjust else "crude",
            key.effect.within == COIN,
        )
        for key in found.keys
    ]
    frame = pd.DataFrame({name: x[0] for name, x in vars(found.estimates).items()})
    frame = frame.join(pd.DataFrame(names, columns=["measure", "form", "coin"]))
    tests = frame.assign(p=found.p_modification[0])[frame.coin].groupby("measure").p.first()
    columns = [*shares_by(found.fitted, BELT, FAST), *means_by(found.fitted, BELT, STAY)]
    table = with_numbers(found.fitted, columns)[0]
    table = pd.DataFrame({name: x[0] for name, x in vars(table).items()})
    table = table.assign(measure=["share"] * 6 + ["mean"] * 3, form="table 1")
    return pd.concat([frame[~frame.coin], table], ignore_index=True), tests.dropna()


def main(path, records=1000, samples=400):
    rows = pd.read_csv(path).dropna(subset=["belt", "serious", "dv", "los"])
    random, stay = np.random.default_rng(1), rows.los.to_numpy(float)
    coin = random.integers(3, size=len(rows))
    whole = np.column_stack([rows.belt == "N", rows.serious == "Y", rows.dv >= 30, coin])
    truth, results, tests = analysed(whole, stay)[0], [], []
    for _ in range(samples):
        drawn = random.integers(len(rows), size=records)
        sample, lost = whole[drawn].astype(float), random.random((3, records))
        sample[:, COIN] = random.integers(3, size=records)
        sample[lost[0] < 0.15 + 0.3 * (stay[drawn] > 2), BELT] = np.nan
        sample[lost[1] < 0.2 + 0.25 * sample[:, SERIOUS], FAST] = np.nan
        sample[lost[2] < 0.2, COIN] = np.nan
        found, p_values = analysed(sample, stay[drawn])
        is_total = found.measure.str.contains("total")
        wanted = truth.estimate * np.where(is_total, records / len(rows), 1)
        covers = (found.ci_lower <= wanted) & (wanted <= found.ci_upper)
        results.append(found.assign(covers=covers, bias=found.estimate / wanted - 1))
        tests.append(p_values < 0.05)
    by_estimate = pd.concat(results).groupby(level=0)
    table = by_estimate[["measure", "form"]].first().join(by_estimate[["covers", "bias"]].mean())
    print(table.round(3).to_string(index=False))
    print("Share of p_modification below 0.05 for noise:", pd.concat(tests, axis=1).mean(axis=1))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
