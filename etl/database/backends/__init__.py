"""All that differs between databases: one file for each, over the generic path."""

from importlib import import_module

from ...errors import JobError
from ..address import Address
from .generic import Backend

# A URL's scheme, and the module here that serves it with the extra that brings its driver.
_KNOWN = {
    "duckdb": ("duckdb", None),
    "sqlite": ("sqlite", None),
    "postgresql": ("postgresql", "postgres"),
    "postgres": ("postgresql", "postgres"),
    "mariadb": ("mariadb", "mysql"),
    "mysql": ("mariadb", "mysql"),
    "trino": ("trino", "trino"),
}


def backend_for(address: Address) -> Backend:
    scheme = address.url.get_backend_name()
    if scheme not in _KNOWN:
        return Backend(address)
    module, extra = _KNOWN[scheme]
    try:
        return import_module(f".{module}", __name__).BACKEND(address)
    except ImportError:
        if extra is None:
            raise
        raise JobError(
            f"The driver for {scheme}:// is not installed. Install emfit with its {extra} extra: "
            f'in its folder, run pip install ".[{extra}]".'
        ) from None
