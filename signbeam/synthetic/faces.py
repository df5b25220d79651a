"""The faces of twenty European-style sign types, drawn on a square of 100 by 100 units."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from PIL import Image, ImageDraw, ImageFont

from signbeam.arrays import Bytes

RED, BLUE, WHITE, BLACK, YELLOW = "#c8202b", "#1455a8", "#f4f4f0", "#181818", "#f2c01d"
_PIXELS_PER_UNIT = 4


class _Pen:
    """Each stroke returns the pen, so that a face reads as one expression. Points are given as x, y, x, y..."""

    def __init__(self) -> None:
        self.image = Image.new("RGBA", (100 * _PIXELS_PER_UNIT,) * 2)
        self._draw = ImageDraw.Draw(self.image)

    def disc(self, colour: str, radius: float, x: float = 50, y: float = 50) -> _Pen:
        self._draw.circle((x * _PIXELS_PER_UNIT, y * _PIXELS_PER_UNIT), radius * _PIXELS_PER_UNIT, colour)
        return self

    def shape(self, colour: str, *points: float) -> _Pen:
        self._draw.polygon([value * _PIXELS_PER_UNIT for value in points], colour)
        return self

    def regular(self, colour: str, corners: int, radius: float, turn: float = 0) -> _Pen:
        points = 50 + 50j + radius * np.exp(2j * np.pi * (np.arange(corners) + turn) / corners)
        return self.shape(colour, *points.view(float))

    def line(self, colour: str, width: int, *points: float) -> _Pen:
        self._draw.line([value * _PIXELS_PER_UNIT for value in points], colour, width * _PIXELS_PER_UNIT, "curve")
        return self

    def text(self, colour: str, words: str, size: int, y: float = 50) -> _Pen:
        font = ImageFont.load_default(size * _PIXELS_PER_UNIT)  # Pillow carries this font within itself.
        self._draw.text((50 * _PIXELS_PER_UNIT, y * _PIXELS_PER_UNIT), words, colour, font, "mm", stroke_width=4)
        return self

    def arrow(self, degrees: float) -> _Pen:
        outline = np.array([-6 + 34j, 6 + 34j, 6 - 8j, 20 - 8j, -36j, -20 - 8j, -6 - 8j])
        return self.shape(WHITE, *(50 + 50j + outline * np.exp(1j * np.radians(degrees))).view(float))

    def roundabout(self) -> _Pen:
        self.disc(WHITE, 31).disc(BLUE, 21)
        for turn in np.exp(2j * np.pi * np.arange(3) / 3):
            self.shape(BLUE, *(50 + 50j + turn * np.array([-34j, -17j, -17 - 11j, -19 - 31j])).view(float))
            self.shape(WHITE, *(50 + 50j + turn * np.array([3 - 39j, 3 - 13j, -13 - 24j])).view(float))
        return self

    def car(self, colour: str, x: float) -> _Pen:
        self.shape(colour, x - 12, 58, x - 12, 48, x - 8, 38, x + 8, 38, x + 12, 48, x + 12, 58)
        self.shape(WHITE, x - 8, 47, x - 6, 41, x + 6, 41, x + 8, 47)
        return self.line(colour, 5, x - 8, 57, x - 8, 63).line(colour, 5, x + 8, 57, x + 8, 63)

    def walker(self) -> _Pen:
        self.disc(BLACK, 4, 51, 40).line(BLACK, 6, 50, 46, 48, 62)
        return self.line(BLACK, 3, 41, 58, 50, 47, 59, 57).line(BLACK, 4, 40, 78, 48, 61, 55, 69, 57, 78)


class SignType(NamedTuple):
    name: str
    family: str
    draw: Callable[[_Pen], _Pen]


_BLANKS: dict[str, Callable[[_Pen], _Pen]] = {
    "red_circle": lambda pen: pen.disc(RED, 50).disc(WHITE, 38),
    "red_triangle": lambda pen: pen.shape(RED, 50, 0, 100, 100, 0, 100).shape(WHITE, 50, 23, 83, 89, 17, 89),
    "blue_circle": lambda pen: pen.disc(WHITE, 50).disc(BLUE, 48),
    "blue_rectangle": lambda pen: pen.regular(WHITE, 4, 71, 0.5).regular(BLUE, 4, 66, 0.5),
    "other": lambda pen: pen,
}


def _speed_limit(limit: int) -> SignType:
    return SignType(f"Speed limit {limit}", "red_circle", lambda pen: pen.text(BLACK, str(limit), 47))


TYPES = {
    **{f"speed_{limit}": _speed_limit(limit) for limit in (30, 50, 70, 80)},
    "no_overtaking": SignType("No overtaking", "red_circle", lambda pen: pen.car(RED, 35).car(BLACK, 65)),
    "danger": SignType(
        "General danger", "red_triangle", lambda pen: pen.line(BLACK, 7, 50, 43, 50, 71).disc(BLACK, 4.5, 50, 80)
    ),
    "crossroads": SignType(
        "Crossroads", "red_triangle", lambda pen: pen.line(BLACK, 6, 37, 56, 63, 83).line(BLACK, 6, 63, 56, 37, 83)
    ),
    "bend_left": SignType("Bend to the left", "red_triangle", lambda pen: pen.line(BLACK, 7, 56, 85, 56, 64, 42, 53)),
    "bend_right": SignType("Bend to the right", "red_triangle", lambda pen: pen.line(BLACK, 7, 44, 85, 44, 64, 58, 53)),
    "ahead_only": SignType("Ahead only", "blue_circle", lambda pen: pen.arrow(0)),
    "turn_left": SignType("Turn left", "blue_circle", lambda pen: pen.arrow(-90)),
    "keep_right": SignType("Keep right", "blue_circle", lambda pen: pen.arrow(135)),
    "roundabout": SignType("Roundabout", "blue_circle", lambda pen: pen.roundabout()),
    "parking": SignType("Parking", "blue_rectangle", lambda pen: pen.text(WHITE, "P", 88)),
    "crossing": SignType(
        "Pedestrian crossing", "blue_rectangle", lambda pen: pen.shape(WHITE, 50, 12, 90, 84, 10, 84).walker()
    ),
    "dead_end": SignType(
        "Dead end",
        "blue_rectangle",
        lambda pen: pen.line(WHITE, 18, 50, 30, 50, 88).line(WHITE, 22, 24, 26, 76, 26).line(RED, 16, 27, 26, 73, 26),
    ),
    "stop": SignType(
        "Stop", "other", lambda pen: pen.regular(WHITE, 8, 54, 0.5).regular(RED, 8, 50, 0.5).text(WHITE, "STOP", 32)
    ),
    "give_way": SignType(
        "Give way", "other", lambda pen: pen.shape(RED, 0, 0, 100, 0, 50, 100).shape(WHITE, 18, 12, 82, 12, 50, 75)
    ),
    "no_entry": SignType("No entry", "other", lambda pen: pen.disc(RED, 50).line(WHITE, 18, 12, 50, 88, 50)),
    "priority_road": SignType(
        "Priority road", "other", lambda pen: pen.regular(BLACK, 4, 50).regular(WHITE, 4, 48).regular(YELLOW, 4, 32)
    ),
}


def catalogue() -> pa.Table:
    """The types that synthetic surveys show: `label`, `name` and `family`."""
    return pa.Table.from_pylist(
        [{"label": label, "name": kind.name, "family": kind.family} for label, kind in TYPES.items()]
    )


@cache
def face(label: str, size: int) -> Bytes:
    """A clean, frontal picture of a type, as RGBA. Callers must not write to it."""
    kind = TYPES[label]
    return np.asarray(kind.draw(_BLANKS[kind.family](_Pen())).image.resize((size, size), Image.Resampling.BOX))
