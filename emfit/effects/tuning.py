"""The chain's tuned constants. tests/effects/test_tuning.py shows what goes wrong without each.

A prior is a normal one, centred on zero, and is given by its standard deviation in log odds.
"""

# Between two levels of a column: its intercepts, and the slope of any term. A report's slope on the
# truth may well be 5 or 10, so it counts as an intercept.
INTERCEPT = 20.0
SLOPE = 2.5
# Of a group's departure from the intercepts, and from the slopes, that all groups share.
OWN_INTERCEPT = 1.5
OWN_SLOPE = 0.5

# A number's features, beside SLOPE. With s the normal score: s, s²/2, s²/2 above the median alone,
# where most of a total lies, s above KNEE, and a step at zero.
LINEAR, QUADRATIC, UPPER, TAIL, STEP = 1.4, 0.17, 0.4, 0.55, 1.4
KNEE = 1.5
# In an interaction, a number has s alone.
TREND = 0.4
# Those of a lesser cluster's step and score, which few records inform.
LESSER_STEP, LESSER_LINEAR = 0.85, 0.55

# In the normal score near the median, a bin is this wide for each number in the model and one more.
BIN_WIDTH = 0.075
# The records beyond this normal score share one bin.
HIGHEST_SCORE = 3.4
# Shares of the variance within bands: that which calls for a second pass, and what it aims at.
MOST_WITHIN, WANTED_WITHIN = 0.015, 0.002
# That is judged without this share of the records at each end, and without a smaller cluster.
OUTER_SHARE = 0.05
# The density at a median is measured between the quantiles this far to either side.
MEDIAN_SPAN = 0.1

# Where negative values cancel more than this share of the positive ones, they are no refunds.
REFUNDS = 0.25
# A stretch is sparse if its spacing is this many times the usual, and so many standard errors more.
SPARSE, BY_CHANCE = 1.7, 4.0
# A cut there needs this share of the variance between its sides, and about so many records on each.
BETWEEN, FEWEST = 0.05, 8

# An interaction with more parameters than this is left out.
LARGEST_INTERACTION = 200
# An estimate is unidentified if the priors leave over this share of its variance, and also this
# many times the variance that complete records would have.
PRIORS_SHARE, PRIORS_MULTIPLE = 0.25, 30
