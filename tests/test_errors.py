"""How a message quotes the source."""

import pickle

import pytest

from emfit.etl.errors import DataError, private, redacted, revealed, source_values


@pytest.mark.parametrize(
    ("rows", "in_a_log"),
    [
        ({"U": 1, "Moped": 40}, "'U', 'Moped'"),
        ({"Moped": 40, "Quill": 1}, "'Moped', <1 value withheld>"),
        ({"Ada Quill": 40, "MRN4471902": 40}, "<2 values withheld>"),
        ({"123-45-6789": 40, "1980-03-04": 40}, "<2 values withheld>"),
        ({4471902: 1}, "<1 value withheld>"),
    ],
)
def test_only_short_shared_codes_reach_a_log(rows, in_a_log):
    note = f"It holds {source_values(rows)}."
    assert redacted(note) == f"It holds {in_a_log}."
    assert revealed(note) == f"It holds {', '.join(map(repr, rows))}."


def test_an_error_keeps_source_values_in_its_details_alone():
    error = pickle.loads(pickle.dumps(DataError(f"Line 7 is {private('Ada Quill')}.")))
    assert str(error) == "Line 7 is <withheld>."
    assert "Quill" not in repr(error)
    assert error.details == "Line 7 is Ada Quill."


def test_marks_within_a_value_cannot_expose_it():
    nested = private(f"a\ufdd1Quill\ufdd2 {source_values({'Ada Quill': 1})}", "…")
    assert redacted(nested) == "…"
    assert revealed(nested) == "aQuill 'Ada Quill'"
