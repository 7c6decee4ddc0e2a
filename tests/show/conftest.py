import shutil

import numpy as np
import pandas as pd
import pytest

from support.jobs import emfit


@pytest.fixture(scope="session")
def first_demo(tmp_path_factory):
    """The folder of a demo that has run, and what it printed. Tests must not change it."""
    folder = tmp_path_factory.mktemp("demo")
    finished = emfit("demo", folder)
    assert finished.code == 0, finished.err
    return folder, finished


@pytest.fixture
def demo(first_demo, tmp_path):
    return shutil.copytree(first_demo[0], tmp_path / "demo")


@pytest.fixture
def records():
    """Makes synthetic categorical columns, each with a share of `gaps`."""

    def make(rows, gaps=0.25, **levels):
        random = np.random.default_rng(rows)
        frame = pd.DataFrame({name: random.choice(each, rows) for name, each in levels.items()})
        return frame.mask(random.random(frame.shape) < gaps)

    return make
