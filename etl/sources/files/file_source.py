"""How a data file is to be read."""

import codecs
from typing import Annotated, Literal

from pydantic import Field, field_validator

from ...system import as_typed
from ...validation import OneOrMore, Settings
from ...values.advice import toml_value


class FileSource(Settings):
    """A data file, or a glob of them: `source = { path = "riders.xlsx", sheet = "2024" }`."""

    path: str
    sheet: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    header_row: Annotated[int, Field(ge=1)] | None = None
    label_rows: Annotated[int, Field(ge=0, le=100)] | None = None
    footer_rows: Annotated[int, Field(ge=0)] | None = None
    blank_rows: Literal["keep", "skip"] | None = None
    delimiter: str | None = None
    encoding: str | None = None
    ragged: Literal["pad", "skip"] | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    text: OneOrMore[str] = Field(default_factory=list)
    labels: bool = False
    user_missing: bool = False

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        if given in ("tab", r"\t"):
            return "\t"
        if given is not None and (len(given) != 1 or given in '"\r\n'):
            raise ValueError('should be one character, such as ";", or "tab"')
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
