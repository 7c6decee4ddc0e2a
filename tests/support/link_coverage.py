"""Answers from drawn links against those from the true links, on synthetic files.

`python tests/support/link_coverage.py SAMPLES [CASE…]` prints the table of docs/methods/link.md.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

from emfit import etl
from emfit.sample_data.unlinked import unlinked_files

MATCHING = {
    "block": {"day": [-1, 1]},
    "match": {
        "day": [0, 1, -1],
        "hour": [0, 1, 2],
        "county": "exact",
        "sex": "exact",
        "age": [0, [-1, 1], [-2, 2]],
    },
}
LINK = {
    "id": "person",
    "to_id": "stay",
    **MATCHING,
    "variables": ["helmet", "age_band", "brain_injury"],
    "outcome": "charges",
    "unknown": "U",
}
CASES = {
    "2,900 links": {},
    "580 links": {"riders": 4000, "days": 24},
    "620 links, confounded": {"riders": 8000, "days": 48, "confounded": True, "reported": 0.7},
}


def truly_linked(files):
    people = files.crashes.merge(files.true_links).merge(files.stays, "left", "stay")
    people["helmet"] = people.helmet.mask(people.helmet == "U")
    return people.assign(linked=np.where(people.stay.isna(), "N", "Y"), imputation=1)


def answers(records):
    """The share admitted; and unhelmeted against helmeted, for admission, brain injury, charges."""
    helmet = {"exposure": "helmet", "baseline": "Y"}
    keys = {"imputation": "imputation"}
    effect = {**helmet, "outcome": {"linked": "Y"}}
    everyone = etl.crosstab(records, ["helmet", "linked"], effects=effect, margins="linked", **keys)
    effects = [{**helmet, "outcome": {"brain_injury": "Y"}}, {**helmet, "outcome": "charges"}]
    patients = records[records.linked == "Y"]
    keys |= {"outcome": "charges", "effects": effects}
    admitted = etl.crosstab(patients, ["helmet", "brain_injury"], **keys).effects
    rows = [
        everyone.margins.query("linked == 'Y'"),
        everyone.effects.query("measure == 'risk_ratio'"),
        admitted.query("measure in ('risk_ratio', 'mean_difference')"),
    ]
    return pd.concat(rows)[["estimate", "ci_lower", "ci_upper"]].to_numpy()


def sample(seed, reported=1.0, **case):
    """The answers from drawn and from true links, where a share of the crashes is `reported`."""
    files = unlinked_files(seed, **case)
    files = replace(files, crashes=files.crashes.sample(frac=reported, random_state=seed))
    linked = etl.link(files.crashes, files.stays, **LINK, seed=seed)
    return answers(linked.records), answers(truly_linked(files))[:, 0]


def compared(samples, **case):
    """Each answer's relative bias, and how often it covers the mean of those from true links."""
    drawn, true = zip(*(sample(seed, **case) for seed in range(4000, 4000 + samples)), strict=True)
    estimate, lower, upper = np.transpose(drawn, (2, 0, 1))
    truth = np.mean(true, axis=0)
    return estimate.mean(0) / truth - 1, ((lower <= truth) & (truth <= upper)).mean(0)


if __name__ == "__main__":
    for name in sys.argv[2:] or CASES:
        cells = zip(*compared(int(sys.argv[1]), **CASES[name]), strict=True)
        print(f"| {name} |", " | ".join(f"{x:+.1%}, {y:.0%}" for x, y in cells), "|", flush=True)
