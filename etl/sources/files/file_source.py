"""How a data file is to be read."""

import codecs
from typing import Annotated, Literal

from pydantic import Field, field_validator

from ...system import as_typed
from ...validation import Flag, OneOrMore, Settings
from ...values.advice import toml_value


class FileSource(Settings):
    """A data file, or a glob of them: `source = { path = "riders.xlsx", sheet = "2024" }`."""

    path: str = Field(description="The file or glob. A relative path starts at the job file.")
    sheet: Annotated[str | None, Flag("NAME")] = Field(
        default=None,
        coerce_numbers_to_str=True,
        description="The workbook's sheet, if more than one visible sheet has the columns.",
    )
    header_row: Annotated[int | None, Flag("N")] = Field(
        default=None,
        ge=0,
        description="The row of column names, counted from 1. By default it is looked for. With 0 "
        "there is none, and the columns are `column_1`, `column_2` and so on.",
    )
    label_rows: Annotated[int | None, Flag("N")] = Field(
        default=None,
        ge=0,
        le=100,
        description="How many rows of units or question texts lie under the header.",
    )
    footer_rows: Annotated[int | None, Flag("N")] = Field(
        default=None,
        ge=0,
        description="How many rows to leave out at the end, not counting empty ones.",
    )
    blank_rows: Annotated[Literal["keep", "skip"] | None, Flag()] = Field(
        default=None, description="Whether a row of blank cells is a record with nothing known."
    )
    delimiter: Annotated[str | None, Flag("TEXT")] = Field(
        default=None,
        description='What separates the cells of a text file: `";"`, `"~|~"`, `"tab"`.',
    )
    encoding: Annotated[str | None, Flag("NAME")] = Field(
        default=None, description="The encoding of a text or statistical file, such as `cp850`."
    )
    ragged: Annotated[Literal["pad", "skip"] | None, Flag()] = Field(
        default=None,
        description="`pad` fills short lines with missing values, and `skip` leaves out short "
        "and long lines. By default such a line stops the run.",
    )
    decimal: Annotated[Literal[".", ","] | None, Flag()] = Field(
        default=None, description="The decimal mark."
    )
    date_order: Annotated[Literal["dmy", "mdy", "ymd"] | None, Flag()] = Field(
        default=None, description="The order of day, month and year in a date such as `01/02/03`."
    )
    text: Annotated[OneOrMore[str], Flag("COLUMN")] = Field(
        default_factory=list, description="Columns to keep as text."
    )
    labels: Annotated[bool, Flag()] = Field(
        default=False, description="In an SPSS or Stata file, read value labels in place of codes."
    )
    user_missing: Annotated[bool, Flag()] = Field(
        default=False,
        description="Keep SPSS's declared missing codes, and the `.U` or `.a` of SAS and Stata, "
        "as values.",
    )

    @field_validator("delimiter")
    @classmethod
    def _usable_delimiter(cls, given: str | None) -> str | None:
        if given in ("tab", r"\t"):
            return "\t"
        # DuckDB's limit is four bytes.
        if given is not None and (not 0 < len(given.encode()) <= 4 or set(given) & set('"\r\n')):
            raise ValueError('should be "tab", or up to four plain characters such as ";" or "~|~"')
        return given

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, given: str | None) -> str | None:
        try:
            if given is not None:
                "".encode(codecs.lookup(given).name)
        except LookupError:
            raise ValueError('should name an encoding, such as "utf-8" or "cp1252"') from None
        return given


def setting(key: str, value: str | int) -> str:
    """A setting of `FileSource` as an error recommends it, for job files and the command line."""
    option = f"--{key.replace('_', '-')} {as_typed(value)}"
    return f"{key} = {toml_value(value)} ({option})"
