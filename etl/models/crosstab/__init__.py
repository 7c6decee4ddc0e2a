"""The crosstab analysis."""
