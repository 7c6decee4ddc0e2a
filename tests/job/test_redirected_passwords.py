"""A job's password goes only to the server that it was written for. Nothing here connects."""

import pytest

from emfit.etl.database.address import source_address, target_address
from emfit.etl.job import load_job
from support.warehouse import HELMET

OWN = "postgresql://me@own.invalid/crashes"


def passwords(folder, key, url, other):
    prefix = key.removesuffix("url")
    written = f'{key} = "{url}"\n' if url else ""
    (folder / "job.toml").write_text(f'[database]\n{written}{prefix}password = "s3cret"\n{HELMET}')
    database = load_job(folder, **{f"{prefix}db": other}).database
    addresses = source_address(database, folder), target_address(database, folder)
    return {address.url.password for address in addresses if address}


@pytest.mark.parametrize("key", ["url", "target_url"])
@pytest.mark.parametrize(
    ("url", "other", "password"),
    [
        (OWN, "postgresql://me@other.invalid/crashes", None),
        (OWN, "postgresql://me@own.invalid:6543/crashes", None),
        (OWN, "mysql://me@own.invalid/crashes", None),
        (OWN, f"{OWN}?host=other.invalid", None),
        (f"{OWN}?sslmode=require", OWN, None),
        ("${EMFIT_NOT_SET}", OWN, None),
        (OWN, "postgresql://me:theirs@other.invalid/crashes", "theirs"),
        (OWN, OWN, "s3cret"),
        (OWN, "postgresql+psycopg://me@OWN.invalid/dev", "s3cret"),
        (None, OWN, "s3cret"),
    ],
)
def test_a_password_stays_with_its_server(tmp_path, key, url, other, password):
    assert passwords(tmp_path, key, url, other) == {password}
