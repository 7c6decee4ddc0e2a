"""The constants that trials or judgement chose. Those that only buy speed stay where they do so.

Each has a case in tests/t/test_tuning.py that comes out worse without it.
"""

import numpy as np

# The fit

# A chain has settled when its average is this near the maximum, in standard errors.
SETTLED = 0.5
# Where tied rows' gain just equals the others' loss, the scatter has shrunk to nothing. So the gain
# is counted more than once: four times for an estimate of ν, and barely so for one that was chosen.
TIE_MARGIN, TIE_MARGIN_IF_FIXED = 4.0, 1.2
# Under this many rows off a column's mode may all lack another variable by mere chance.
FEW_OFF_MODE = 12
# Fewer rows than this do not relate two variables, if they are under this share of each one's.
LEAST_TOGETHER, THIN_SHARE = 10, 0.25

# Which variables are matched

# Symmetric samples seldom lean by this over √n, even with heavy tails.
SKEW_EVIDENCE = 12
# An end of a column is a bound if 1% of the rows hold it, but no fewer or more than these.
ROWS_AT_BOUND = (3, 5)
# A bound within this many standard deviations of the median makes the errors lopsided.
NEAR_BOUND = 3
# With this share of the values at a bound, the model's symmetric errors say little.
PILED = 0.05

# Classes of donors

# A predictor may be cut just above these quantiles. The top few rows may hold much of a total.
CUT_SHARES = np.array([0, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.98])
# At most this share of the classes that need no split get one. It costs less than a missed one.
SPLIT_CHANCE = 0.2
MOST_SPLITS = 5
LEAST_IN_CLASS = 5
# Levels of a 0/1 predictor whose scores differ by this much are classes, with no further test.
LEVELS_APART = 1

# Windows

# In scores, before it shrinks as the fifth root of the number of donors.
WINDOW_RADIUS = 0.5
# It grows by this much of the way from a gap to the nearest end of the donors, if it lies beyond
# them, so that a few at the edge do not stand for all such gaps.
WIDENING = 2
# Values at a bound say less about their neighbours, so where they pile up donors must be nearer.
FEWEST_DONORS, FEWEST_DONORS_IF_PILED = 10, 5

# Trends

# A trend is followed out to scores of this size.
TRUSTED_SCORE = 3.5
# The model's own line is followed this many times as far out as the farthest donor.
LINE_REACH = 3
# A value this many times its fitted mean pulls the slope no harder for being larger still.
OUTLYING = 10
# The precision of a weak prior on a slope, for a handful of donors or ones that separate perfectly.
SLOPE_RIDGE = 0.15
# The same for all that the predictors add to the score, which share its variance equally.
PREDICTOR_RIDGE = 1.0

# Copies

# A few skewed values seldom show how far their mean may be off. So a copy's level varies more than
# a bootstrap's, by this over the number of donors. Simulations at 50 rows set it.
SKEW_ALLOWANCE = 500

# Flags for gaps beyond the donors

# They matter from this share of the rows, if chance alone would put so many there this seldom.
FAR_SHARE, FAR_CHANCE = 0.05, 1e-4
