"""The multivariate t analysis."""
