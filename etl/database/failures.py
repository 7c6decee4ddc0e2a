"""What a driver's error means for the user, and how much of its text is safe to show."""

from sqlalchemy import URL

from ..errors import DataError, EmfitError, JobError, RetryError

_EXTRAS = {
    **dict.fromkeys(("postgresql", "postgres"), "postgres"),
    **dict.fromkeys(("mariadb", "mysql"), "mysql"),
    "trino": "trino",
}

# Drivers quote the offending cell in errors that arise while rows are processed. So text is shown
# only for the kinds of error that are known to arise before any row is read, or apart from rows.


def retry(text: str) -> EmfitError:
    return RetryError(f"{_first_sentence(text)} Try again later.")


def refused(text: str) -> EmfitError:
    """The statement, the login or the account's rights are wrong."""
    return JobError(_first_sentence(text))


def bad_value(kind: object) -> EmfitError:
    return DataError(
        f"a value could not be processed ({kind}). The database's own message is withheld, as it "
        "may quote a row. To see it, run the output of `emfit sql` in your SQL client; look first "
        "at casts in the source."
    )


def missing_driver(url: URL, error: Exception) -> EmfitError:
    scheme = url.get_backend_name()
    if extra := _EXTRAS.get(scheme):
        return JobError(
            f"The driver for {scheme}:// is not installed. Install emfit with its {extra} extra: "
            f'in its folder, run pip install ".[{extra}]".'
        )
    if isinstance(error, ImportError):
        return JobError(f"The database driver {error.name!r} is missing. Install it.")
    return JobError(
        f"No SQLAlchemy dialect is installed for {url.drivername}://. Check the start of the URL, "
        "or install the dialect's package."
    )


def _first_sentence(text: str) -> str:
    line = " ".join(text.strip().split("\n")[0].split())
    return line if line.endswith((".", "?", "!")) else f"{line}."
