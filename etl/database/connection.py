"""One short-lived connection with one transaction, and the boundary for drivers' errors."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass

from sqlalchemy import Connection
from sqlalchemy.exc import NoSuchModuleError, StatementError

from ..errors import JobError
from .address import Address
from .backends import backend_for
from .backends.generic import Backend


@dataclass(frozen=True)
class Database:
    address: Address
    backend: Backend
    connection: Connection

    def translated(self, subject: str) -> AbstractContextManager[None]:
        """A context in which a driver's error becomes ours, starting with `subject`."""
        return _translated(self.backend, subject)


@contextmanager
def connect(address: Address, *, write: bool = False, create: bool = False) -> Iterator[Database]:
    """Read one snapshot, or write under emfit's lock. Whatever is not committed is rolled back.

    A database file that does not exist is made only with `create`.
    """
    backend = backend_for(address)
    if write:
        backend.check_target()
    if (file := address.file) and not (file.is_file() or (create and file.parent.is_dir())):
        missing = f"folder {file.parent}" if create else f"database file {file}"
        raise JobError(
            f"There is no {missing}. Check the URL: a relative path starts at the job file, and "
            "an absolute one has four slashes."
        )
    with _translated(backend, address.label):
        connection = _open(backend, write)
        try:
            backend.begin(connection, write)
            yield Database(address, backend, connection)
        finally:
            # The server rolls back for a connection that is lost, and the first error says why.
            with suppress(StatementError, *backend.errors):
                connection.close()


def _open(backend: Backend, write: bool) -> Connection:
    try:
        return backend.engine(write).connect()
    except NoSuchModuleError:
        raise JobError(
            f"No SQLAlchemy dialect is installed for {backend.address.url.drivername}://. Check "
            "the start of the URL, or install the dialect's package."
        ) from None
    except ImportError as error:
        raise JobError(f"The database driver {error.name!r} is missing. Install it.") from None
    except (TypeError, ValueError) as error:
        text = backend.address.scrub(str(error))
        raise JobError(f"The driver refused an option in the URL: {text}") from None


@contextmanager
def _translated(backend: Backend, subject: str) -> Iterator[None]:
    failure: BaseException
    try:
        yield
    except Exception as error:
        cause = error.orig if isinstance(error, StatementError) and error.orig else error
        if backend.was_interrupted(cause):
            failure = KeyboardInterrupt()
        elif isinstance(error, (StatementError, *backend.errors)):
            meaning = backend.explain(cause, backend.address.scrub(str(cause)))
            failure = type(meaning)(f"{subject}: {meaning}")
        else:
            raise
    else:
        return
    raise failure from None
