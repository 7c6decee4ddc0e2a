"""The tuned constants of the crosstab and the diary, which share this kernel.

tests/counts/test_tuning.py shows what goes wrong without each. Tolerances and the lengths of steps
change no answer, and stand beside their solvers.
"""

# An estimate's own design effect earns trust once it has more than few records behind it. In a
# crosstab it has all of it with many.
FEW_RECORDS, MANY_RECORDS = 20, 100

# A group has the usual limits if every cell has this many records: complete ones in a crosstab.
WELL_FILLED = 5
# Otherwise a count's limits are quantiles of Gamma(k + SHIFT) and Gamma(k + 1 − SHIFT). At 0 they
# are the exact limits, and at 0.5 they are Jeffreys's, which cover a rare count as little as 88%.
SHIFT = 0.2
# On a log scale, an estimate this elastic in the pseudo-records has no limit without them.
UNSUPPORTED = 0.4

# A log-linear model is climbed from so many starts, and from more where other maxima are likely.
STARTS, MORE_STARTS = 6, 18
