"""One self-contained HTML page from a job's result tables.

Each model has a module of its own name here, with `TABLES`, `sections(results)` and
`methods(results)`.
"""
