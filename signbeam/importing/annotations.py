"""What every format's reader produces: signs in images, not yet cut out."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from signbeam.catalogue import Catalogue
from signbeam.errors import SignbeamError

MAX_SIGNS = 1_000_000

# These say that a part of the source was left out on purpose or is not here. Other causes say that it was misread.
NOT_FOUND = "image not found"
REPEATED = "repeats another entry"
CROWD = "marks a crowd, not one sign"
HARMLESS = (NOT_FOUND, REPEATED, CROWD)

Box = tuple[float, float, float, float]


class UnusableError(Exception):
    """One entry cannot be imported. The cause is one of a few phrases, so that the report can count them."""

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(cause)
        self.cause, self.detail = cause, detail


class Skip(NamedTuple):
    place: str
    cause: str
    detail: str = ""


@dataclass(slots=True, eq=False)
class Sign:
    """Coordinates count from 0 with the maximum exclusive, in pixels or, when `relative`, in shares of the image."""

    place: str
    image: str
    box: Box | None = None
    label: str | None = None
    contour: Sequence[float] | None = None
    relative: bool = False
    stated_size: tuple[float, float] | None = None
    columns: dict[str, Any] = field(default_factory=dict)
    split: str | None = None  # None leaves it to the paths of the index and the image


@dataclass
class Annotations:
    signs: list[Sign] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    catalogue: Catalogue = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, sign: Sign) -> None:
        if sign.label is not None:
            sign.label = clean_label(sign.label) or None
        self.signs.append(sign)
        self.check_room(sign.place)

    def skip(self, place: str, error: UnusableError) -> None:
        self.skipped.append(Skip(place, error.cause, error.detail))
        self.check_room(place)

    def name_type(self, label: str, **details: str) -> None:
        if label := clean_label(label):
            self.catalogue.setdefault(label, {"name": label, **details})

    def check_room(self, place: str, coming: int = 0) -> None:
        """Readers say how many entries a file holds before reading them, so that a refusal is quick."""
        if len(self.signs) + len(self.skipped) + coming > MAX_SIGNS:
            raise SignbeamError(f"{place}: past the limit of {MAX_SIGNS:,} signs in one import. Import it in parts.")


def printable(text: str) -> str:
    """JSON escapes and file names can hold halves of characters, which no Parquet file can."""
    return text.encode("utf-8", "replace").decode()


def clean_label(label: str) -> str:
    return unicodedata.normalize("NFC", printable(label)).replace("\xa0", " ").strip("\0").strip()


def finite_numbers(values: Iterable[Any], what: str) -> list[float]:
    try:
        numbers = [float(value) for value in values]
    except TypeError, ValueError, OverflowError:
        numbers = [math.nan]
    if not all(map(math.isfinite, numbers)):
        raise UnusableError(f"{what} is not made of plain numbers", repr(values)[:100])
    return numbers


def bounds(contour: Sequence[float]) -> Box:
    return min(contour[::2]), min(contour[1::2]), max(contour[::2]), max(contour[1::2])


def count_causes(skipped: Iterable[Skip]) -> list[str]:
    """A line for each cause, the commonest first, with one example."""
    counts: Counter[str] = Counter()
    examples: dict[str, Skip] = {}
    for skip in skipped:
        counts[skip.cause] += 1
        examples.setdefault(skip.cause, skip)
    return [
        printable(f"{count:,} x {cause}, first at {examples[cause].place}: {examples[cause].detail}".rstrip(": "))
        for cause, count in counts.most_common()
    ]
