"""Effects, and the statistics of a numeric outcome, from any model that completes a table."""

from .regression import Effect as Effect
