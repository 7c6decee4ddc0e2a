"""How a data file is to be read."""

from ..settings import Settings


class FileSource(Settings):
    """A data file, or a glob of them: `source = { path = "riders.xlsx", sheet = "2024" }`."""

    path: str
    sheet: str | None = None
