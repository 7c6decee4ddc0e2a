"""Random streams that belong to a group, so that no group's draws depend on another's."""

import hashlib

import numpy as np


def stream(seed: int, key: str) -> "np.random.Generator":
    """The generator for the group whose key is spelt `key`."""
    digest = hashlib.sha256(key.encode()).digest()
    return np.random.default_rng([seed, int.from_bytes(digest[:16])])
