"""CSV files as people and spreadsheets save them, and CSV files that are safe to open in a spreadsheet."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from signbeam import storage
from signbeam.errors import SignbeamError
from signbeam.storage import Location

MAX_BYTES = 128_000_000
MAX_ROWS = 1_000_000
MAX_COLUMNS = 1_000
_MAX_LINE = 1_000_000
_HEADER_SEARCH_ROWS = 30
_SEPARATORS = ",;\t|"

_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_SPACED_THOUSANDS = re.compile(r"[+-]?\d{1,3}(\s\d{3})+([.,]\d+)?")
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+")
_PERHAPS_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
# Apostrophes count too, so that taking one off on reading always gives back what was written.
_FORMULA = re.compile(r"['\s]*[=+\-@]")


class NotANumberError(SignbeamError):
    """A cell that should hold a number holds something else."""


def column_key(name: str) -> str:
    """What is left of a column's name without case, spaces and punctuation: `X min` and `x_min` are one column."""
    return "".join(filter(str.isalnum, name.casefold()))


def read_limited(location: Location, limit: int) -> bytes:
    """A user's file, refused before it is read when it is past the limit."""
    filesystem, path = storage.locate(location)
    try:
        if not filesystem.isfile(path):
            raise SignbeamError(f"{location}: no such file. Check the path.")
        if filesystem.size(path) > limit:
            raise SignbeamError(f"{location}: the file is past the limit of {limit / 10**6:,g} MB. Split it.")
        return bytes(filesystem.cat_file(path))
    except OSError as error:
        raise SignbeamError(
            f"{location}: cannot be read ({error.strerror or error}). Check its permissions."
        ) from error


def read_text(location: Location, limit: int) -> str:
    try:
        return read_limited(location, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise SignbeamError(f"{location}: not UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8').") from error


@dataclass(frozen=True, slots=True)
class Row:
    table: Table
    line: int
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        """The cell's text without surrounding spaces. Empty when the table has no such column."""
        return self.cells.get(column, "")

    @property
    def place(self) -> str:
        return f"{self.table.location}, line {self.line}"

    def number(self, column: str) -> float | None:
        """The cell's number, with a decimal point or comma. None when it is empty or says `n/a`."""
        text = self[column]
        if text.casefold() in _NO_VALUE:
            return None
        if _PERHAPS_THOUSANDS.fullmatch(text):
            commas = self.table.decimal_comma_columns
            if (column not in commas) if "," in text else commas:
                raise SignbeamError(
                    f"{self.place}: {column} is {text!r}, which could be a decimal or thousands. "
                    "Write numbers with a decimal point and no thousands separator."
                )
        if _SPACED_THOUSANDS.fullmatch(text):
            text = "".join(text.split())
        if not _NUMBER.fullmatch(text) or not math.isfinite(value := float(text.replace(",", "."))):
            raise NotANumberError(
                f"{self.place}: {column} is {text[:40]!r}. Write a plain number, with no unit or thousands separator."
            )
        return value


@dataclass
class Table:
    """Iterate for its rows, which are parsed as they are needed. Empty rows are left out."""

    location: str
    text: str = field(repr=False)
    separator: str
    header_line: int
    positions: dict[str, int]
    decimal_comma_columns: set[str] = field(default_factory=set)

    @property
    def columns(self) -> list[str]:
        return list(self.positions)

    def __iter__(self) -> Iterator[Row]:
        for line, cells in self._body():
            yield Row(self, line, {name: cells[at] if at < len(cells) else "" for name, at in self.positions.items()})

    def _body(self) -> Iterator[tuple[int, list[str]]]:
        for line, cells in _split(self.location, self.text, self.separator, strict_after=self.header_line):
            if line > self.header_line:
                yield line, cells


def read_table(
    location: Location,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, Sequence[str]] | None = None,
    *,
    max_bytes: int = MAX_BYTES,
) -> Table:
    """Read a CSV file whose header, perhaps below a title, holds the `required` columns.

    Required and optional columns are found in any case and spacing, or failing that under the first of their `aliases`
    that is there, and get the names given here. Other columns keep their own names.
    """
    text = read_text(location, max_bytes)
    # Counted before any is parsed, so that the refusal is quick.
    if max(text.count("\n"), text.count("\r")) > MAX_ROWS:
        raise SignbeamError(f"{location}: past the limit of {MAX_ROWS:,} lines. Split the file.")
    spellings = {name: [name, *(aliases or {}).get(name, ())] for name in (*required, *optional)}
    separator, line, header = _find_header(str(location), text, {name: spellings[name] for name in required})
    if len(header) > MAX_COLUMNS:
        raise SignbeamError(f"{location}: past the limit of {MAX_COLUMNS:,} columns. Remove some.")
    keys = [column_key(name) for name in header]
    names = [name or f"column_{at + 1}" for at, name in enumerate(header)]
    for name, choices in spellings.items():
        if found := next((key for key in map(column_key, choices) if key in keys), None):
            names = [name if key == found else old for key, old in zip(keys, names, strict=True)]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise SignbeamError(f"{location}, line {line}: two columns are named {repeated!r}. Rename or remove one.")
    table = Table(str(location), text, separator, line, {name: at for at, name in enumerate(names)})
    _survey(table, unnamed={at for at, name in enumerate(header) if not name})
    return table


def _find_header(location: str, text: str, required: Mapping[str, list[str]]) -> tuple[str, int, list[str]]:
    wanted = {name: set(map(column_key, choices)) for name, choices in required.items()}
    candidates = []
    for separator in _SEPARATORS:
        rows = _split(location, text[:_MAX_LINE], separator, strict_after=math.inf)
        for line, cells in islice(rows, _HEADER_SEARCH_ROWS):
            keys = set(map(column_key, cells))
            missing = [name for name, choices in wanted.items() if not keys & choices]
            candidates.append((missing, separator, line, cells))
    if not candidates:
        raise SignbeamError(f"{location}: the file is empty. It needs a header with {', '.join(required)}.")
    # A title may be the very word that is sought, so a lone cell is the header only when nothing else is.
    missing, separator, line, cells = min(
        candidates, key=lambda row: (len(row[0]), sum(map(bool, row[3])) < 2, row[2], -len(row[3]))
    )
    if missing:
        raise SignbeamError(
            f"{location}: no column named {' or '.join(map(repr, missing))}; line {line} has "
            f"{', '.join(cells)[:200]!r}. Put a header with {', '.join(required)} above the rows."
        )
    return separator, line, cells


def _survey(table: Table, unnamed: set[int]) -> None:
    """Check the rows' shape before any is used, learn how numbers are written, and drop blank columns."""
    names = table.columns
    for line, cells in table._body():
        if any(cells[len(names) :]):
            raise SignbeamError(
                f"{table.location}, line {line}: {len(cells)} values under {len(names)} column names. "
                f"Put quotes round any value that contains {table.separator!r}."
            )
        unnamed = {at for at in unnamed if at >= len(cells) or not cells[at]}
        for name, cell in zip(names, cells, strict=False):
            if "," in cell and _DECIMAL_COMMA.fullmatch(cell) and not _PERHAPS_THOUSANDS.fullmatch(cell):
                table.decimal_comma_columns.add(name)
    for at in unnamed:
        del table.positions[names[at]]


def _split(location: str, text: str, separator: str, strict_after: float) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds something, with the line it starts on."""
    reader = csv.reader(_lines(location, text), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        line = reader.line_num + 1
        try:
            cells = [_clean(cell) for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            if line <= strict_after:
                continue
            raise SignbeamError(
                f"{location}, line {line}: a quote is not closed where its value ends, or the value is too long "
                f"({error}). Correct that line."
            ) from error
        if any(cells) and not cells[0].startswith("```"):
            yield line, cells


def _lines(location: str, text: str) -> Iterator[str]:
    # Unlike StringIO, this does not copy the text at four bytes a character.
    for match in re.finditer(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n", text):
        if len(line := match.group()) > _MAX_LINE:
            raise SignbeamError(f"{location}: a line is past the limit of {_MAX_LINE:,} characters. Is it a CSV file?")
        yield line


def _clean(cell: str) -> str:
    cell = unicodedata.normalize("NFC", cell).strip("\0").strip()
    return cell[1:].strip() if cell.startswith("'") and _FORMULA.match(cell) else cell


def format_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """A CSV file that Excel reads as UTF-8. Text that would run as a formula gets an apostrophe, which `read_table`
    takes off again. Pass numbers as numbers, and None for an empty cell."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_inert, columns))
    writer.writerows(map(_inert, row) for row in rows)
    return buffer.getvalue().encode("utf-8-sig", "replace")


def write_csv(location: Location, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    storage.write_bytes(location, format_csv(columns, rows))


def _inert(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
