"""The GROUP BY, with its groups, survey design and checks."""
