"""The diary analysis."""
