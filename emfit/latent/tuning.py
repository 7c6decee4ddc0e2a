"""The latent model's tuned constants. tests/latent/test_tuning.py has a case that needs each."""

# Where the first starts disagree, this many times as many are tried in all.
MORE_STARTS = 4
# Identification is tried at so many arbitrary θ, since one may have classes that are nearly alike.
TRIES = 3

# Agreement counts if chance gives as much no more than once in a hundred.
BY_CHANCE = 0.01
# A report's skill, in standard errors. Less evidence is needed where the names are at stake.
CLEARLY_WORSE, LIKELY_WORSE = -3.1, -1

# The deviance is close to chi-square with this many complete records for each cell.
WELL_FILLED = 10
# The likelihood-ratio test is made of so many of the pairs of reports that agree most.
REFITS = 3
# The data do not choose between pairs whose likelihood-ratio statistics are this close.
AS_GOOD = 6

# An outcome is cut into so many strata, unless the table would have too many cells or too few
# records in each.
MOST_STRATA, MOST_CELLS, RECORDS_IN_A_CELL = 12, 200, 40

# A small group's bias is harmless if it is this part of the share, or of the share's error.
SLIGHT_BIAS, BIAS_IN_ERRORS = 0.02, 0.3
# A group with fewer records may lack a report by chance.
LEAST_RECORDS = 30
# Groups that lack one are not pooled with the rest if they differ by this many standard errors.
CLEAR_DIFFERENCE = 3
