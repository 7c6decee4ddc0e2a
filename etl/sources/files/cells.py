"""Giving columns of text cells a type, in SQL, by their role and without loss."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import duckdb

from ...errors import DataError
from ...values.columns import positions
from ...values.markers import BLANK_WORDS, ERROR_WORDS
from ...values.numerals import CURRENCY, GAP, SHORTEST, Form
from ..roles import Roles, listed_for
from .dates import date_expression
from .file_source import FileSource, setting
from .forms import cell_form, form_sql, is_among, usual_sql
from .names import literal

# Fails the query, which is then tried again on a file whose every cell has been looked at.
SURPRISE = "error('The file is not like its first rows')"

_SAMPLE_CELLS = 50_000
_DATES = Form.DATE | Form.ISO_DATE
_UNUSUAL = Form.DRESSED | Form.MONEY | Form.DATE | Form.PRECISE | Form.ERROR
_KEEPS_ITS_SPELLING = re.compile(f"{SHORTEST}|[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}")


@dataclass(frozen=True)
class TextCells:
    """A relation of trimmed text columns, with NULL for a blank."""

    label: str
    relation: str
    columns: Mapping[str, str]  # name: the relation's column
    # name: a boolean column that is true where the cell was stored as a number
    stored_numbers: Mapping[str, str] = field(default_factory=dict)
    decimal: str | None = None  # the mark that the rest of the file suggests
    is_disputed: bool = False  # its delimiter suggests the other one


@dataclass(frozen=True)
class _Seen:
    form: Form
    lead: int  # by how many cells the numbers outnumber the words


@dataclass(frozen=True)
class Typist:
    connection: duckdb.DuckDBPyConnection
    cells: TextCells
    source: FileSource
    roles: Roles
    asked: Sequence[str] | None  # the analysis's columns; None where a whole file is loaded

    def expressions(self) -> dict[str, str]:
        """An expression for each column, from its first rows and at most one scan of the rest."""
        columns = dict(self.cells.columns)
        names = [name for name in columns if not self._is_declared_text(name)]
        rows = max(200, _SAMPLE_CELLS // max(len(names), 10))
        head = f"(FROM {self.cells.relation} LIMIT {rows})"
        seen, is_whole = self._look({name: columns[name] for name in names}, head, rows)
        usual = {
            name: usual_sql(columns[name], self._as_declared(each.form))
            for name, each in seen.items()
            if not is_whole and Form.CODE not in each.form
        }
        trusted = [name for name in usual if self.roles.trusting and _is_plain(seen[name].form)]
        unusual = {
            name: f"CASE WHEN {test} THEN NULL ELSE {columns[name]} END"
            for name, test in usual.items()
            if name not in trusted
        }
        for name, more in self._look(unusual, self.cells.relation)[0].items():
            # The usual cells may have held a 1.1 that a later 1.10 would merge with.
            tenths = Form.TENTHS if Form.PADDED in more.form & ~seen[name].form else 0
            seen[name] = _Seen(seen[name].form | more.form | tenths, seen[name].lead + more.lead)
        typed = columns | {name: self._typed(name, each) for name, each in seen.items()}
        for name in trusted:
            is_blank = f"{columns[name]} IS NULL OR {is_among(columns[name], self._blanks(name))}"
            typed[name] = (
                f"CASE WHEN {usual[name]} THEN {typed[name]} WHEN {is_blank} THEN NULL "
                f"ELSE {SURPRISE} END"
            )
        return typed

    def _look(
        self, columns: Mapping[str, str], relation: str, rows: int = 0
    ) -> tuple[dict[str, _Seen], bool]:
        """What the cells of `columns` show, and whether `relation` has fewer than `rows` rows."""
        if not columns:
            return {}, True
        names = list(columns)
        stored = [self.cells.stored_numbers.get(name, "false") for name in names]
        picked = [f"{columns[name]} AS u{at}" for at, name in enumerate(names)]
        cells = ", ".join(f"u{at}" for at in range(len(names)))
        # One long column of cells needs one copy of the patterns, however wide the file is.
        found = self.connection.execute(
            f"""SELECT place, bit_or(form), count(*),
                sum((form & {Form.NUMBER})::INT - (form = {Form.WORD})::INT)
            FROM (SELECT place, CASE WHEN cell IS NULL THEN 0 ELSE {form_sql("cell", "stored")} END
                AS form FROM (SELECT unnest(range({len(names)})) AS place,
                    unnest([{cells}]) AS cell, unnest(flags) AS stored
                FROM (SELECT {", ".join(picked)}, [{", ".join(stored)}] AS flags FROM {relation})
                WHERE {"true" if rows else f"coalesce({cells}) IS NOT NULL"}))
            GROUP BY place"""
        ).fetchall()
        seen = {names[place]: _Seen(Form(form), lead) for place, form, _, lead in found}
        return seen, not found or found[0][2] < rows

    def _as_declared(self, form: Form) -> Form:
        return form & ~Form.POINT if self.source.decimal == "," else form

    def _is_declared_text(self, name: str) -> bool:
        """By `text`, or by a code such as "250.10" or "1,2" that a number would not match."""
        codes = listed_for(name, self.roles.codes) if self.roles.is_label(name) else []
        return bool(positions(self.source.text, name)) or any(
            cell_form(code) & (Form.NUMBER | Form.MONEY | Form.DATE)
            for code in codes
            if isinstance(code, str) and not _KEEPS_ITS_SPELLING.fullmatch(code)
        )

    def _blanks(self, name: str) -> list[str]:
        """The words that are blanks among numbers, unless the job gives them a meaning."""
        words = (*BLANK_WORDS, *ERROR_WORDS) if self.asked is None else BLANK_WORDS
        codes = listed_for(name, self.roles.codes) + listed_for(name, self.roles.skipped)
        declared = {str(code).lower() for code in codes}
        return [word for word in words if word not in declared]

    def _typed(self, name: str, seen: _Seen) -> str:
        """Only a column that is needed as a number or a date is worth stopping for."""
        is_label = self.roles.is_label(name)
        try:
            return self._without_gaps(name, self._parsed(name, seen, is_label))
        except DataError:
            if is_label or (self.asked is not None and name not in self.asked):
                return self.cells.columns[name]
            raise

    def _without_gaps(self, name: str, parsed: str) -> str:
        """As numbers, if the only words in the column are those declared to be gaps."""
        words = [
            each.lower() for each in listed_for(name, self.roles.gaps) if isinstance(each, str)
        ]
        if not words:
            return parsed
        number, text = f"TRY_CAST({parsed} AS DOUBLE)", f"CAST({parsed} AS VARCHAR)"
        others = f"{number} IS NULL AND NOT {is_among(text, words)} AND {text} IS NOT NULL"
        query = f"SELECT 1 FROM {self.cells.relation} WHERE {others} LIMIT 1"
        return parsed if self.connection.execute(query).fetchall() else number

    def _parsed(self, name: str, seen: _Seen, is_label: bool) -> str:
        column, form, blanks = self.cells.columns[name], seen.form, self._blanks(name)
        has_meaning = Form.BLANK in form and not set(BLANK_WORDS) <= set(blanks)
        if has_meaning or (Form.ERROR in form and self.asked is not None):
            form |= Form.WORD
        if form & _DATES and not form & (Form.NUMBER | Form.MONEY | Form.WORD | Form.CODE):
            if Form.DATE not in form:
                return f"TRY_CAST({column} AS DATE)"
            where = f"{self.cells.label}: column {name!r}"
            present, relation = _unless(column, blanks, column), self.cells.relation
            dates = date_expression(self.connection, relation, present, self.source, where, name)
            return dates or column
        is_fraction = any(isinstance(code, float) for code in listed_for(name, self.roles.codes))
        is_wording = is_label and not (self.source.decimal or is_fraction)
        if form & (Form.CODE | _DATES) or (is_wording and form & (Form.PAIR | Form.MONEY)):
            return column
        if Form.MONEY in form:
            return self._money(name, form & Form.WORD)
        if Form.NUMBER not in form:
            return column
        may_be_codes = is_label or self.asked is None or name not in self.asked
        if may_be_codes and Form.TENTHS | Form.PADDED in form and self._zeros_matter(column):
            form |= Form.PRECISE
        return self._numbers(name, column, form, seen.lead > 0)

    def _zeros_matter(self, column: str) -> bool:
        """Whether the column holds both 250.1 and 250.10, which may be two codes."""
        query = (
            f"SELECT 1 FROM {self.cells.relation} WHERE regexp_matches({column}, '[.,][0-9]0?$') "
            f"GROUP BY rtrim({column}, '0') HAVING min({column}) <> max({column}) LIMIT 1"
        )
        return bool(self.connection.execute(query).fetchall())

    def _money(self, name: str, known: Form) -> str:
        """Amounts as spreadsheets display them are numbers, if they share one currency."""
        column = self.cells.columns[name]
        unsigned = f"trim(regexp_replace({column}, {literal(CURRENCY + GAP + '?')}, ''))"
        bare = rf"trim(regexp_replace({unsigned}, '^\(([0-9].*)\)$|^([0-9].*)-$', '-\1\2'))"
        stored = self.cells.stored_numbers.get(name, "false")
        ((currencies, form),) = self.connection.execute(
            f"SELECT count(DISTINCT nullif(sign, '')), bit_or({form_sql('cell', 'stored')}) "
            f"FROM (SELECT regexp_extract({column}, '{CURRENCY}') AS sign, {bare} AS cell, "
            f"{stored} AS stored FROM {self.cells.relation}) WHERE cell IS NOT NULL"
        ).fetchall()
        if currencies > 1 or form & (Form.CODE | _DATES | Form.MONEY):
            return column
        return self._numbers(name, bare, known | form, True)

    def _numbers(self, name: str, column: str, form: Form, mostly_numbers: bool) -> str:
        """Numbers as numbers. Beside words they stay text, in the plain spelling of a number."""
        plain, blanks = column, self._blanks(name)
        mark = _decimal(self.cells, name, form, self.source)
        if mark == "," or Form.DRESSED in form:
            thousands = "." if mark == "," else ","
            bare = f"regexp_replace({column}, {literal(f'^[+]|[{thousands}]|{GAP}')}, '', 'g')"
            stored = self.cells.stored_numbers.get(name, "false")
            is_number = f"regexp_full_match({column}, {literal(f'([-+−0-9.,eE]|{GAP})*[0-9]')})"
            plain = (
                f"CASE WHEN {is_number} AND NOT {stored} "
                f"THEN replace(replace({bare}, ',', '.'), '−', '-') ELSE {column} END"
            )
        either = Form.EITHER_POINT if mark == "." else Form.EITHER_COMMA
        is_text = form & (Form.WORD | Form.PRECISE)
        zeros = Form.POINT_ZERO if is_text or not self.roles.is_label(name) else 0
        fraction = form & (Form.FRACTION | either | zeros)
        if not (is_text or (fraction and Form.LONG in form)):
            # Every blank word but NaN fails the cast.
            if fraction and Form.BLANK in form:
                plain = f"CASE WHEN {column} > ':' AND {column} < '{{' THEN NULL ELSE {plain} END"
            return f"TRY_CAST({plain} AS {'DOUBLE' if fraction else 'BIGINT'})"
        if fraction and Form.PRECISE not in form:
            plain = rf"regexp_replace({plain}, '^(-?[0-9]+)(?:\.0+|(\.[0-9]*[1-9])0+)$', '\1\2')"
        return _unless(column, blanks, plain) if mostly_numbers else plain


def _is_plain(form: Form) -> bool:
    """Whether `usual_sql` covers all that a column's first rows hold."""
    is_ambiguous = Form.EITHER_POINT in form and Form.POINT not in form
    return not (form & _UNUSUAL or is_ambiguous) and bool(form & ~Form.BLANK)


def _unless(column: str, blanks: Sequence[str], value: str) -> str:
    return f"CASE WHEN {is_among(column, blanks)} THEN NULL ELSE {value} END"


def _decimal(cells: TextCells, name: str, form: Form, source: FileSource) -> str:
    """The column's decimal mark: as declared, else as its own values or the file show it."""
    where = f"{cells.label}: column {name!r}"
    shown = [mark for mark, sign in ((".", Form.POINT), (",", Form.COMMA)) if sign in form]
    if len(shown) == 2:
        raise DataError(
            f"{where} has numbers with a decimal point and numbers with a decimal comma. "
            f"Write them one way, or keep them as they are with {setting('text', name)}."
        )
    if not form & (Form.EITHER_POINT | Form.EITHER_COMMA):
        return shown[0] if shown else "."
    if shown and source.decimal not in (None, shown[0]):
        raise DataError(
            f'{where} has numbers that contradict decimal = "{source.decimal}". '
            f"Correct them, or keep them as they are with {setting('text', name)}."
        )
    if mark := source.decimal or (shown[0] if shown else None):
        return mark
    # Another column's 250.1 or "1,2" may be a code, so 950 beside 1.523 needs more than that.
    # And whatever writes 950 without decimals would write 1.5, not 1.500.
    suspect = cells.is_disputed or (cells.decimal == "." and Form.ROUND in form)
    if cells.decimal is None or (suspect and Form.WHOLE in form):
        example = "1.500" if Form.EITHER_POINT in form else "1,500"
        raise DataError(
            f"{where} has numbers like {example}, which may be one and a half or fifteen hundred. "
            f"Name the decimal mark: {setting('decimal', '.')} or {setting('decimal', ',')}."
        )
    return cells.decimal
