"""Rows that are totals of other rows, and so would count records twice."""
