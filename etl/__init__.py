"""The pipeline: job file, databases, analyses and command line."""
