"""What an analysis says about its columns, which decides how a source is read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ..values.codes import Codebook
from ..values.columns import positions

T = TypeVar("T")
ByColumn = Mapping[str, Sequence[object]]


class SecondLook(Exception):
    """A large text file is not all like its first rows. Read it again, without `trusting`."""


@dataclass(frozen=True)
class Roles:
    """A column that is asked for and is not among `labels` is needed as a number or a date."""

    labels: Sequence[str] = ()  # categories and keys
    codes: ByColumn = field(default_factory=dict)  # each variable, with the values that it names
    unknown: ByColumn = field(default_factory=dict)  # those of them that mean not known
    excluded: ByColumn = field(default_factory=dict)  # those that are left out
    skipped: ByColumn = field(default_factory=dict)  # those that mark a row as no record
    skipped_elsewhere: Sequence[str] = ()  # those of its columns that another reader has found
    gaps: ByColumn = field(default_factory=dict)  # words that are NULL in a column of numbers
    check_totals: bool = True
    is_counted: bool = False  # each row has a count, so the GROUP BY looks for the totals
    whole: bool = False  # every column is wanted, in SQL that another connection can run
    trusting: bool = False  # type a large file by its first rows, and check the rest in the query
    # Picks further columns of numbers from a source's names, for what the job names by a pattern.
    also: Callable[[Sequence[str]], list[str]] = lambda names: []

    def coded(self, books: Sequence[Codebook], keys: Iterable[str | None]) -> "Roles":
        """With a category for each of `books`, and these further `keys`."""
        codes = {book.name: book.meant() for book in books}
        # Where it has ranges, a category is read as a number.
        categories = [book.name for book in books if not book.codes.ranges]
        return replace(
            self,
            unknown={**self.unknown, **{book.name: book.all_unknown for book in books}},
            labels=[*self.labels, *categories, *filter(None, keys)],
            codes={**self.codes, **codes},
            excluded={**self.excluded, **{book.name: book.codes.exclude for book in books}},
        )

    def grouped(self, books: Sequence[Codebook]) -> "Roles":
        """With the `books` of the `by` columns. One with no codes of its own stays a plain key."""
        books = [book for book in books if book.codes.has_meanings]
        named = [book.name for book in books]
        return replace(self, labels=[x for x in self.labels if x not in named]).coded(books, ())

    def is_label(self, name: str) -> bool:
        return bool(positions(self.labels, name))


def listed_for(name: str, lists: Mapping[str, Sequence[T]]) -> list[T]:
    """The values that `lists` gives for a column, however they spell its name."""
    values = list(lists.values())
    return [value for at in positions(list(lists), name) for value in values[at]]
