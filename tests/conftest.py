from pathlib import Path

import pytest

from support.jobs import Project


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real public data sets, which are not ours to ship."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public reference data sets are not in ../shared/data")
    return folder


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
