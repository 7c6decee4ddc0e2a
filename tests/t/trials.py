"""Prints figures for README.md. From `tests`, run `python -m t.trials DATA_FOLDER [mice]`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from emfit.pooling import pool
from support import t_populations as populations

from .test_subgroups import later_nass_stays, lose_values, nass_stays, samples_with_gaps, subgroups

COPIES = 5


def by_emfit(whole, rows, samples, by):
    """The last column's true values, filled values and copies."""
    sampled, fits = samples_with_gaps(whole, rows, samples, by, COPIES)
    return sampled, fits.filled.values[:, -1], fits.draws[:, :, -1]


def by_mice(whole, rows, samples, by):
    """The same by predictive mean matching. The mean of its copies stands for the filled value."""
    sampled, values = lose_values(whole, rows * samples, by)
    with tempfile.TemporaryDirectory() as folder:
        values.tofile(file := Path(folder) / "values")
        script = Path(__file__).with_name("matching.R")
        sizes = map(str, (whole.shape[1], rows, COPIES))
        subprocess.run(["Rscript", script, file, *sizes], check=True)
        copies = np.fromfile(file).reshape(COPIES, -1)
    return sampled, copies.mean(0), copies


def scores(population, stays, filled, copies, chosen):
    """A subgroup's bias in fills and in copies, its error in fills, and its coverage in 3 ways."""
    count = np.maximum(chosen.sum(1), 2)

    def coverage(completed, logged=False):
        means = (completed * chosen).sum(2) / count
        squares = ((completed - means[..., None]) ** 2 * chosen).sum(2)
        errors, truth = np.sqrt(squares / (count - 1) / count) + 1e-9, population.mean()
        if logged:
            means, errors, truth = np.log(means + 1e-9), errors / (means + 1e-9), np.log(truth)
        pooled = pool(means, std_errors=errors, complete_df=count.mean() - 1)
        return np.mean((pooled.ci_lower <= truth) & (truth <= pooled.ci_upper))

    bias = [each[chosen].sum() / stays[chosen].sum() - 1 for each in (filled, copies.mean(0))]
    error = (
        np.sqrt(np.mean(((filled - stays) * chosen).sum(1) ** 2)) / (stays * chosen).sum(1).mean()
    )
    whole = np.stack([stays, stays])
    return [*bias, error, coverage(copies), coverage(copies, logged=True), coverage(whole)]


def real_records(name, fill, whole, by, rows=5000, samples=100, death=None):
    sampled, filled, copies = fill(whole, rows, samples, by)
    stays, filled = sampled[:, -1].reshape(samples, rows), filled.reshape(samples, rows)
    copies = copies.reshape(COPIES, samples, rows)
    kept = ~np.isnan(copies).any((0, 2))
    both = np.concatenate([whole, sampled])

    def score(level):
        population, chosen = (
            whole[level[: len(whole)], -1],
            level[len(whole) :].reshape(stays.shape),
        )
        found = scores(population, stays[kept], filled[kept], copies[:, kept], chosen[kept])
        return np.round(100 * np.array(found)).tolist()

    dead = both[:, death] == 1 if death else np.zeros(len(both), bool)
    others = [score(each) for each in subgroups(both[:, :-1]) if (each != dead).any()]
    print(name, rows, "all", score(both[:, -1] >= 0), "dead", death and score(dead))
    print("  most biased", max(others, key=lambda each: max(map(abs, each[:2]))), end=" ")
    print("least covered", min(others, key=lambda each: each[3]), flush=True)


def triglycerides(folder):
    """NHANES II: age group, sex, diabetes, high blood pressure, HDL (with gaps), triglycerides."""
    names = ["agegrp", "sex", "diabetes", "highbp", "hdresult", "tgresult"]
    rows = pd.read_csv(folder / "nhanes2_brr.csv.gz").dropna(subset=["tgresult", "diabetes"])
    return rows.assign(sex=rows["sex"] == 1)[names].to_numpy(float)


def alcohol(folder):
    """NHANES 2017-18: how seldom a drinker drinks, sex, age, and the grams drunk on one day."""
    rows = pd.read_csv(folder / "nhanes_2017_alcohol.csv").dropna(subset=["DR1TALCO"])
    rows = rows[rows["ALQ121"].between(1, 10)]
    grams = rows["DR1TALCO"].round(1)
    return np.column_stack([rows["ALQ121"], rows["RIAGENDR"] == 1, rows["RIDAGEYR"], grams])


def real_trials(folder, fill):
    early, late = nass_stays(folder), later_nass_stays(folder)
    injury = np.log1p(early[:, 0])
    real_records("1993, chance", fill, early, np.arange(len(early)) % 2, death=2)
    real_records("1993, age", fill, early, early[:, 1], death=2)
    real_records("1993, injury score", fill, early, injury, death=2)
    real_records("2003, age", fill, late, late[:, 0], death=3)
    real_records("2003, no belt", fill, late, -late[:, 4], death=3)
    real_records("1993, two predictors", fill, early[:, [0, 1, 5]], injury, 1000, 200)
    real_records("1993, five predictors", fill, early, injury, 1000, 200, death=2)
    real_records("1993, five predictors", fill, early, injury, 200, 500, death=2)
    real_records("2003, serious", fill, late, late[:, 2], 1000, 150, death=3)
    fats, drinks = triglycerides(folder), alcohol(folder)
    real_records("triglycerides, age", fill, fats, fats[:, 0], 1000, 150)
    real_records("alcohol, age", fill, drinks, drinks[:, 2], 1000, 150)


def synthetic_trials():
    for outcome, transform in [
        (populations.lognormal, "log"),
        (populations.exponential, "log"),
        (populations.coma_score, "none"),
        (populations.mostly_zero_stay, "log1p"),
        (populations.zero_or_one, "none"),
    ]:
        found = populations.trial(outcome, transform, rows=50, samples=1000)
        print(outcome.__name__, np.round(100 * np.array(found), 1))


if __name__ == "__main__":
    if sys.argv[2:] == ["mice"]:
        real_trials(Path(sys.argv[1]), by_mice)
    else:
        real_trials(Path(sys.argv[1]), by_emfit)
        synthetic_trials()
