"""Connecting to databases and reading from them."""
