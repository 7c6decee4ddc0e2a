"""A reader who tries to work out small counts from what was shared, by linear programming.

The unknowns are the numbers of records in each year, town and pattern. The reader is told every
name, those left out too, and takes each figure that is shown for all that it could be worth.
"""

from dataclasses import dataclass
from functools import reduce
from itertools import chain, combinations

import numpy as np
import pandas as pd
from scipy.optimize import linprog

GAP = "?"


@dataclass(frozen=True)
class Case:
    axes: dict  # each column's values. A variable's end with GAP.
    variables: list
    counts: np.ndarray
    keys: str  # of the analysis

    def records(self):
        cells = pd.MultiIndex.from_product(self.axes.values(), names=list(self.axes))
        frame = cells.to_frame(index=False)
        return frame.loc[frame.index.repeat(self.counts.ravel())].replace(GAP, None)


def random_case(seed):
    """Tables with cells on both sides of 11, zeros, rare levels, tiny groups and few gaps."""
    random = np.random.default_rng(seed)
    variables = list("abc"[: random.choice([1, 2, 2, 3])])
    axes = {
        "year": [2020, 2021][: random.choice([1, 1, 2])],
        "town": ["t0", "t1", "t2", "t3"][: random.choice([1, 2, 3, 4])],
        **{name: [f"{name}{at}" for at in range(random.choice([2, 2, 3]))] for name in variables},
    }
    shares = [random.choice([1, 1, 1, 0.3, 0.02], len(values)) for values in axes.values()]
    for at, name in enumerate(variables, 2):
        axes[name].append(GAP)
        shares[at] = np.append(shares[at] / shares[at].max(), random.choice([0, 0, 0.05, 0.6]))
    mean = reduce(np.multiply.outer, [each / each.max() for each in shares])
    mean = mean * random.choice([12, 30, 80]) * random.gamma(2, 0.5, mean.shape)
    counts = random.poisson(mean) * (random.random(mean.shape) > random.choice([0, 0.05, 0.3]))
    for level in (0, 1):  # an effect needs both
        counts[(slice(None), 0, *[level] * len(variables))] += 1
    pairs = [", ".join(pair) for pair in combinations(variables, 2)]
    margins = [*variables, *pairs, *["a | b"] * bool(pairs)]
    keys = [f"variables = {variables}", "totals = true", "trace = true", "covariance = true"]
    keys.append(f"margins = {[text for text in margins if random.random() < 0.7]}")
    if len(axes["town"]) > 1:
        keys += ['by = "town"', f"overall = {str(random.random() < 0.8).lower()}"]
        keys.append('compare = [{over="town", to="overall"}, {over="town", baseline="t0"}]')
    if pairs:
        keys.append('effects = [{exposure="a", baseline="a0", outcome={b="b1"}}]')
    return Case(axes, variables, counts, "\n".join(keys))


class Reader:
    """Collects linear constraints. A `generous` one reads each estimate as an exact count."""

    def __init__(self, case, generous):
        self.case, self.generous, self.truth = case, generous, case.counts.ravel().astype(float)
        self.equal, self.at_most = [np.zeros(len(self.truth))], [np.zeros(len(self.truth))]

    def sum_of(self, **chosen):
        axes = self.case.axes.items()
        each = (np.array([x in chosen.get(name, values) for x in values]) for name, values in axes)
        return reduce(np.multiply.outer, each).ravel().astype(float)

    def group(self, row):
        return {name: [row[name]] for name in ("year", "town") if pd.notna(row.get(name))}

    def cell(self, row):
        return {name: [row[name]] for name in self.case.variables if pd.notna(row.get(name))}

    def known(self, names):
        return {name: self.case.axes[name][:-1] for name in names}

    def exactly(self, **chosen):
        self.equal.append(self.sum_of(**chosen))

    def ratio(self, part, whole):
        """With all its digits."""
        if whole @ self.truth:
            self.equal.append(part - whole * (part @ self.truth) / (whole @ self.truth))

    def share(self, row, group, cell, given=()):
        among = group | {name: cell[name] for name in given}
        part = self.sum_of(**group | cell)
        complete = self.sum_of(**self.known(cell) | among)
        if pd.notna(row.get("naive")):
            self.ratio(part, complete)
        if pd.isna(row["estimate"]):
            return
        if self.generous:
            self.equal += [part, complete]
            return
        could_be = self.sum_of(**group | {name: [*cell[name], GAP] for name in cell})
        lacking = (self.sum_of(**group) - self.sum_of(**group | self.known(cell))) @ self.truth
        if not lacking or (len(self.case.variables) == 1 and "town" in group):
            self.ratio(part, complete)
        elif row.get("is_share") and not given:
            low, high = row["estimate"] - 0.001, row["estimate"] + 0.001
            everyone = self.sum_of(**group)
            self.at_most += [part - high * everyone, low * everyone - could_be]

    def read(self, tables):
        def rows(suffix):
            return tables[suffix].to_dict("records") if suffix in tables else []

        variables = self.case.variables
        for row in rows("fit"):
            if pd.notna(row["n"]):
                self.exactly(**self.group(row))
            if pd.notna(row["n_complete"]):
                self.exactly(**self.group(row), **self.known(variables))
        # These are functions of all of a group's counts, with many digits.
        wholes = [row for row in rows("fit") if pd.notna(row["loglik"])]
        wholes += [*rows("trace"), *rows("covariance"), *rows("simulated"), *rows("counts")]
        for group in {
            tuple(self.group(row).items()).__repr__(): self.group(row) for row in wholes
        }.values():
            for pattern in np.ndindex(self.case.counts.shape[2:]):
                levels = zip(variables, pattern, strict=True)
                self.exactly(**group, **{x: [self.case.axes[x][at]] for x, at in levels})
        for row in rows("estimates"):
            group, cell = self.group(row), self.cell(row)
            self.share(row | {"is_share": True}, group, cell)
            if pd.notna(row["n_complete"]) or pd.notna(row["bound_lower"]):
                self.exactly(**group, **cell)
            if pd.notna(row["bound_upper"]):
                self.exactly(**group, **{name: [*cell[name], GAP] for name in cell})
        for row in rows("margins"):
            given = row["margin"].partition("| ")[2].split()
            self.share(row | {"is_share": True}, self.group(row), self.cell(row), given)
        for row in rows("totals"):
            self.share(row, self.group(row), self.cell(row))
            if pd.notna(row["estimate"]):
                self.exactly(**self.group(row))
        for row in rows("stats"):
            self.whole_table(row, self.group(row))
        for row in rows("effects"):
            for level in (row["level"], row["baseline"]):
                self.share(row, self.group(row), {"a": [level], "b": ["b1"]}, ["a"])
        for row in rows("contrasts"):
            own = self.group(row)
            other = {name: own[name] for name in own if name != "town"}
            other |= {} if row["versus"] == "overall" else {"town": [row["versus"]]}
            for group in (own, other):
                if cell := self.cell(row):
                    self.share(row, group, cell, row["quantity"].partition("| ")[2].split())
                else:
                    self.whole_table(row, group)

    def whole_table(self, row, group):
        known = self.known(self.case.variables)
        for cell in pd.MultiIndex.from_product(known.values()):
            self.share(row, group, {name: [x] for name, x in zip(known, cell, strict=True)})

    def read_page(self, text):
        """What the page says of all records together."""
        variables = self.case.variables
        if any(part[:1].isdigit() for part in text.split("From ")[1:]):
            self.exactly()
        if "of them complete" in text or "were complete" in text:
            self.exactly(**self.known(variables))
        for name in variables:
            if f"By variable: {name} | " in text and f"By variable: {name} | withheld" not in text:
                self.exactly(**self.known([name]))
                self.exactly(**{name: [GAP]})
        if "Patterns of gaps" in text or "Observed" in text:
            for pattern in np.ndindex(self.case.counts.shape[2:]):
                levels = zip(variables, pattern, strict=True)
                self.exactly(**{x: [self.case.axes[x][at]] for x, at in levels})

    def targets(self):
        """Every sum of 1 to 10 over a set of each column's values."""
        sets = []
        for values in self.case.axes.values():
            # Exact counts of complete records would tell the gaps, so those are no fair target.
            free = [x for x in values if x != GAP or not self.generous]
            subsets = chain(*(combinations(free, size) for size in range(1, len(free) + 1)))
            sets.append(
                np.array([np.isin(values, each) for each in sorted({*subsets, tuple(values)})])
            )
        sums = self.case.counts
        for each in sets:
            sums = np.tensordot(sums, each, (0, 1))
        found = np.argwhere((sums >= 1) & (sums <= 10))
        vectors = [
            reduce(
                np.multiply.outer, [each[at] for each, at in zip(sets, row, strict=True)]
            ).ravel()
            for row in found
        ]
        return np.array(vectors, float).reshape(len(found), len(self.truth))

    def pinned(self):
        """How many small sums there are, and those that the constraints leave one whole value."""
        equal, at_most = np.unique(self.equal, axis=0), np.unique(self.at_most, axis=0)
        assert (at_most @ self.truth <= 1e-9).all(), "the reader misread a figure"
        left = targets = self.targets()
        found = []
        while len(left):
            target, left = left[0], left[1:]
            for sign in (-1, 1):
                other = linprog(
                    sign * target,
                    at_most,
                    np.zeros(len(at_most)),
                    equal,
                    equal @ self.truth,
                    (0, 10 * self.truth.sum() + 100),
                ).x
                left = left[np.abs(left @ (other - self.truth)) < 1 - 1e-6]
                if abs(target @ (other - self.truth)) >= 1 - 1e-6:
                    break
            else:
                found.append(target)
                if len(found) == 3:
                    break
        return len(targets), [self.describe(each) for each in found]

    def describe(self, target):
        grid = target.reshape(self.case.counts.shape)
        chosen = zip(self.case.axes.values(), np.nonzero(grid), strict=True)
        return [[values[at] for at in np.unique(x)] for values, x in chosen], target @ self.truth
