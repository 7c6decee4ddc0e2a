"""Public names that load on first use, so that `emfit --help` does not wait for NumPy."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def exports(
    package: str, **modules: list[str]
) -> tuple[list[str], Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__all__`, `__getattr__` and `__dir__`, from the names in each of its modules."""
    homes = {name: module for module, names in modules.items() for name in names}

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return sorted(homes), load, lambda: sorted(homes)
