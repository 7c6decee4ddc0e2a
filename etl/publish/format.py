"""The stored format: emfit's own tables in a target, and what each version added to them."""

# A table's columns in order, each with the name of its portable type.
Shape = dict[str, str]

FORMAT_VERSION = 2

FORMAT, REGISTRY, LEDGER, COLUMNS = "emfit_format", "emfit_tables", "emfit_runs", "emfit_columns"

_VERSION_1: dict[str, Shape] = {
    FORMAT: {"version": "bigint"},
    REGISTRY: dict.fromkeys(("table_name", "job", "analysis", "suffix", "shape", "run_id"), "text"),
    LEDGER: {
        **dict.fromkeys(("run_id", "job", "analysis", "model", "status"), "text"),
        "exit_code": "bigint",
        **dict.fromkeys(("started_at", "extracted_at", "finished_at"), "timestamp"),
        **dict.fromkeys(("rows_read", "rows_excluded", "rows_used"), "bigint"),
        **dict.fromkeys(("message", "notes"), "text"),
        "seed": "bigint",
        **dict.fromkeys(("params", "settings_hash", "input_hash"), "text"),
        **dict.fromkeys(("emfit_version", "versions", "host"), "text"),
        "pid": "bigint",
    },
}

# It only adds, and NULL in a new column means what version 1 did. So a reader takes either
# version as it is, and the migration changes no stored value.
_VERSION_2: dict[str, Shape] = {
    FORMAT: _VERSION_1[FORMAT],
    REGISTRY: {
        **_VERSION_1[REGISTRY],
        **dict.fromkeys(("job_file", "settings_hash", "partitioned_by", "former_columns"), "text"),
    },
    LEDGER: {
        **_VERSION_1[LEDGER],
        **dict.fromkeys(("partition_values", "source_database"), "text"),
        "format_version": "bigint",
    },
    COLUMNS: dict.fromkeys(("table_name", "column_name", "role", "description"), "text"),
}

SHAPES_BY_VERSION = {1: _VERSION_1, 2: _VERSION_2}
OWN_SHAPES = SHAPES_BY_VERSION[FORMAT_VERSION]
