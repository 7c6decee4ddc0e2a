"""The tuned constants of the link.

tests/link/test_tuning.py shows what goes wrong without each. Those that change only how fast the
chains move stand beside their steps.
"""

# A pair is dropped if its odds of being a link are below this at the start. At ten times this,
# weak fields lose nearly 1% of their links.
NEGLIGIBLE = 1e-6

# A number joins the classes in these parts. Amounts and weights are skewed, so the last are small.
CUTS = (0.25, 0.5, 0.7, 0.85, 0.95, 0.99)
# The rate of links may differ between these parts of a matching number, and between so many of the
# commonest values of any other matching field.
FIELD_CUTS, COMMONEST = (0.25, 0.5, 0.75), 7

# The shape `a` of a term's gamma prior: where an analysis asks about it, and where it is learnt.
ASKED_SHAPE = 2.0
LEARNT_SHAPES = (1.0, 4.0, 16.0, 64.0, 256.0, 1024.0, 4096.0)
# The links that are given back for each parameter whose prior is vague. Jeffreys' prior has a half,
# but doubtful links determine the parameters less than their number suggests.
GIVEN_BACK = 0.4

# The sweeps of each chain that are thrown away.
BURN_IN = 100
# Chains agree up to this R̂. Linkages are far enough apart once the covariance of their numbers of
# links is under this share of all that the number is unsure by.
MIXED, CARRIED_OVER = 1.2, 0.15
# Links are guesses where the chains have under this share of them in common.
LEAST_SURE = 0.2

# Scores were cut if this share of the links is near the lowest.
AT_THE_CUT = 0.03
# They are off scale if rivals differ between linked and unlinked records by this many standard
# errors, and by this ratio.
CLEAR, LARGE = 4, 1.5
# One column tells another if records that agree on it agree on the other this far beyond chance.
# It takes so many couples of records to show that.
TELLS, FEWEST_COUPLES = 0.4, 100
