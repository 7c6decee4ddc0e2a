"""The synthetic sample project."""
