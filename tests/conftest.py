import gc
from pathlib import Path

import pytest

from support.jobs import Project
from support.warehouse import (  # noqa: F401
    MYSQL,
    SERVERS,
    firebird,
    guarded_mysql,
    mariadb,
    mysql,
    postgresql,
    warehouse,
)

# As in the command line. Otherwise the collector walks every imported module many times over.
gc.set_threshold(500_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark each test that needs a server or a browser, as a fixture or as its warehouse."""
    for item in items:
        kind = getattr(item, "callspec", None) and item.callspec.params.get("warehouse")
        if {*SERVERS, *MYSQL, "firebird", "cluster", "chromium"} & {kind, *item.fixturenames}:
            item.add_marker(pytest.mark.server)


def pytest_make_parametrize_id(val, argname):
    """Keep bytes out of ids: an archive holds the time, and parallel workers must agree on ids."""
    return argname if isinstance(val, bytes) else None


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
