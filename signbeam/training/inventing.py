"""Signs of no real type, which show what sets any sign apart from clutter: a plain plate, a rim and a bold figure."""

import string

import cv2
import numpy as np

from signbeam.arrays import Array, Bytes, Floats
from signbeam.patches import Crops

_SIDE = 64
_WHITE, _BLACK, _RED, _BLUE = (235, 235, 235), (25, 25, 25), (200, 35, 40), (20, 80, 175)
_YELLOW, _GREEN = (240, 190, 30), (15, 120, 80)
# The rim, the plate and the figure.
_SCHEMES = (
    (_RED, _WHITE, _BLACK),
    (_BLACK, _WHITE, _BLACK),
    (_WHITE, _BLUE, _WHITE),
    (_WHITE, _BLUE, _WHITE),
    (_RED, _BLUE, _WHITE),
    (_WHITE, _RED, _WHITE),
    (_WHITE, _GREEN, _WHITE),
    (_BLACK, _YELLOW, _BLACK),
    (_RED, _YELLOW, _BLACK),
)
# Points are complex numbers, and the plate runs from -1 to 1. An outline has a middle and a figure's reach.
_SQUARE, _TRIANGLE = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]), np.array([-1j, 1 + 1j, -1 + 1j])
_DISC = np.exp(2j * np.pi * np.arange(32) / 32)
_OUTLINES = (
    (_SQUARE, 0, 0.85),
    (_DISC, 0, 0.7),
    (_DISC[::8], 0, 0.5),
    (_TRIANGLE, 0.35j, 0.4),
    (-_TRIANGLE, -0.35j, 0.4),
)
_OUTLINE_SHARES = (0.45, 0.25, 0.1, 0.1, 0.1)
# Each of the two bars crosses this share of the signs.
_BARS, _BARRED_SHARE = np.array([[-1 + 1j, 1 - 1j], [-1 - 1j, 1 + 1j]]), 0.12
_ARROW = np.array([-0.2 + 1j, 0.2 + 1j, 0.2 - 0.2j, 0.6 - 0.2j, -1j, -0.6 - 0.2j, -0.2 - 0.2j])
_CHARACTERS = list(string.ascii_uppercase + string.digits)


def invent_signs(scenery: Crops, random: np.random.Generator) -> tuple[Crops, Floats]:
    """A sign in the box of each crop, in about that crop's light, and a 0 or 1 for each outline and bar of each."""
    images, shapes = [], random.choice(len(_OUTLINES), len(scenery), p=_OUTLINE_SHARES)
    barred = random.random((len(scenery), len(_BARS))) < _BARRED_SHARE
    for index, box in enumerate(scenery.boxes):
        behind = scenery.image(index)
        size = np.maximum(np.rint(box[2:] - box[:2]), 1)
        drawn = _face(shapes[index], _BARS[barred[index]], random)
        face = cv2.resize(drawn, np.minimum(size, _SIDE).astype(int).tolist(), interpolation=cv2.INTER_AREA)
        scale = size / face.shape[1::-1]
        placed = cv2.warpAffine(face, np.column_stack([np.diag(scale), box[:2] + (scale - 1) / 2]), behind.shape[1::-1])
        cover = placed[..., 3:] / np.float32(255)
        fading, light = random.uniform(0, 0.35), np.exp(random.uniform(-1, 0.5) + random.normal(0, 0.08, 4))
        worn = (placed * (1 - fading) + 160 * fading * cover) * light * np.sqrt((behind[..., :3].mean() + 10) / 128)
        soft = cv2.GaussianBlur(np.dstack([worn[..., :3], cover]).astype(np.float32), (5, 5), random.uniform(0.3, 1.1))
        grain = random.normal(0, random.uniform(0.5, 4), soft.shape) * soft[..., 3:]
        images.append(np.clip(soft + grain + behind * (1 - soft[..., 3:]), 0, 255).astype(np.uint8))
    return Crops.pack(images, scenery.boxes), np.hstack([np.eye(len(_OUTLINES))[shapes], barred], dtype=np.float32)


def _face(shape: int, bars: Array, random: np.random.Generator) -> Bytes:
    """RGBA, with the colours already weighed by the opacity."""
    face = np.zeros((_SIDE, _SIDE, 4), np.uint8)
    outline, middle, room = _OUTLINES[shape]
    lines = [_pixels(middle + 0.9 * room * bar) for bar in bars]
    rim, plate, ink = _SCHEMES[random.integers(len(_SCHEMES))]
    _fill(face, outline, rim)
    _fill(face, middle + (outline - middle) * (1 - random.uniform(0.03, 0.28 if rim == _RED else 0.12)), plate)
    if random.random() < 0.2:
        inset = _OUTLINES[random.choice(len(_OUTLINES), p=_OUTLINE_SHARES)][0]
        _fill(face, middle + room * random.uniform(0.8, 1.1) * inset, ink)
        ink, room = _BLACK if ink == _WHITE else plate, 0.55 * room
    count, step = random.choice([1, 1, 2, 2, 3]), random.choice([1, 1j])
    for place in (2 * np.arange(count) + 1) / count - 1:
        colour = _RED if plate != _RED and random.random() < 0.1 else ink
        _figure(face, middle + room * place * step, room * random.uniform(0.8, 1.1) / count**0.8, colour, random)
    colour = _RED if plate != _RED and random.random() < 0.7 else _BLACK
    cv2.polylines(face, lines, False, (*colour, 255), int(random.integers(4, 9)), cv2.LINE_AA)
    return face


def _figure(face: Bytes, middle: complex, reach: float, colour: tuple[int, ...], random: np.random.Generator) -> None:
    """A character, an arrow, some strokes or a silhouette."""
    kind, width = random.integers(4), max(round(_SIDE * reach * random.uniform(0.1, 0.22)), 2)
    if kind == 0:
        character, font = str(random.choice(_CHARACTERS)), cv2.FONT_HERSHEY_SIMPLEX
        scale = cv2.getFontScaleFromHeight(font, round(0.9 * _SIDE * reach), width)
        (across, high), _ = cv2.getTextSize(character, font, scale, 1)
        corner = _pixels(np.array([middle + (1j * high - across) / _SIDE]))[0].tolist()
        cv2.putText(face, character, corner, font, scale, (*colour, 255), width, cv2.LINE_AA)
    elif kind == 1:
        _fill(face, middle + reach * _ARROW * _DISC[4 * random.integers(8)], colour)
    elif kind == 2:
        strokes = random.integers(-2, 3, (random.integers(2, 5), 2, 2)) @ [0.4, 0.4j]
        cv2.polylines(
            face, [_pixels(middle + reach * each) for each in strokes], False, (*colour, 255), width, cv2.LINE_AA
        )
    else:
        _fill(face, middle + reach * _DISC[::2] * random.uniform(0.15, 1, 16), colour)


def _fill(face: Bytes, points: Array, colour: tuple[int, ...]) -> None:
    cv2.fillPoly(face, [_pixels(points)], (*colour, 255), cv2.LINE_AA)


def _pixels(points: Array) -> Array:
    return np.asarray(np.rint((np.column_stack([points.real, points.imag]) + 1) * (_SIDE - 1) / 2), np.int32)
