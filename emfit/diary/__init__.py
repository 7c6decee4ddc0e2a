"""Planned frequencies from a short diary."""
