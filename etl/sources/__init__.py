"""Input: tables, queries, DataFrames and data files."""
