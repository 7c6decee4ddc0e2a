"""A first look at a source: its columns, its gaps, and a job to start from."""
