from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real public data sets, which are not ours to ship."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public reference data sets are not in ../shared/data")
    return folder
