"""From records to the pixels around each sign. A row that cannot be used gets a reason, never an exception."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from signbeam import records
from signbeam.arrays import Array
from signbeam.errors import SignbeamError, UnreadableImageError
from signbeam.image_uris import fetch_pictures
from signbeam.images import Picture as Picture
from signbeam.patches import Crops, Packer

TOO_SMALL = "box is under the minimum size"
# Patches are about 40 pixels wide. Larger signs are averaged down first, or sampling them would alias.
LARGEST_BOX = 96
# The surroundings that are kept on each side, as a share of the box: enough for every margin and augmented pose.
CONTEXT = 0.35

Box = Sequence[float]


@dataclass(frozen=True)
class Loaded:
    crops: Crops  # of the usable rows alone
    usable: Array  # those rows' positions
    problems: list[str | None]  # for every row
    hashes: list[str]  # for every row: its image and box
    boxes: Array  # for the usable rows, in their whole images


def load_crops(
    table: pa.Table, min_size: float = 0, image_root: str | None = None, *, largest_box: int = LARGEST_BOX
) -> Loaded:
    """`image_root` serves tables that did not come from the reader, which names a root for each row."""
    images = table["image"].to_pylist() if "image" in table.column_names else [None] * len(table)
    if None not in images:
        return cut_crops(images, Picture, records.boxes(table), min_size, largest_box=largest_box)
    roots = records.text(table, records.IMAGE_ROOT).to_pylist()
    uris = records.text(table, "image_uri").to_pylist()
    keys = [
        (uri, root or image_root) if image is None else image
        for image, uri, root in zip(images, uris, roots, strict=True)
    ]
    fetched = fetch_pictures(list(dict.fromkeys(key for key in keys if isinstance(key, tuple))))

    def open_picture(key: Any) -> Picture:
        return next(fetched) if isinstance(key, tuple) else Picture(key)

    return cut_crops(keys, open_picture, records.boxes(table), min_size, largest_box=largest_box)


def crops_at(table: pa.Table, rows: Array) -> Crops:
    """The crops of these rows, which must all be usable. A row that repeats is decoded once."""
    distinct, places = np.unique(rows, return_inverse=True)
    return load_crops(table.take(distinct)).crops[places]


def cut_crops(
    keys: Sequence[Any],
    open_picture: Callable[[Any], Picture],
    boxes: Array,
    min_size: float,
    *,
    largest_box: int = LARGEST_BOX,
) -> Loaded:
    """A crop for each key and box. A box of NaNs is the whole image. Only one scene is in memory at a time.

    A key is opened once for each stretch of rows that repeat it. Tuples are opened once, in order of first appearance.
    """
    order: Sequence[int] = range(len(keys))
    if any(isinstance(key, tuple) for key in keys):
        first: dict[Any, int] = {}
        order = sorted(order, key=lambda row: first.setdefault(keys[row], row) if isinstance(keys[row], tuple) else row)
    problems: list[str | None] = [None] * len(keys)
    hashes = [""] * len(keys)
    packer, wholes = Packer(len(keys)), dict[int, Box]()
    box_lists, box_bytes = boxes.tolist(), _as_bytes(boxes)
    last, picture = None, Picture(b"")
    for row in order:
        if keys[row] != last:
            last, picture = keys[row], open_picture(keys[row])
        hashes[row] = _content_hash(picture, box_bytes[row])
        try:
            wholes[row] = _cut(picture, box_lists[row], min_size, largest_box, packer)
        except UnreadableImageError as error:
            problems[row] = str(error)
        except MemoryError as error:
            # Rejecting the row would make its result depend on the machine.
            name = keys[row][0] if isinstance(keys[row], tuple) else "An image"
            raise SignbeamError(
                f"{name} does not fit in memory. Run the job again with more, or store scenes as baseline JPEG."
            ) from error
    usable, whole = np.array(list(wholes), np.int64), np.array(list(wholes.values()), np.float64).reshape(-1, 4)
    ranks = np.argsort(usable)
    return Loaded(packer.crops()[ranks], usable[ranks], problems, hashes, whole[ranks])


def content_hashes(images: Sequence[bytes | None], boxes: Array) -> list[str]:
    """The hashes that `cut_crops` gives, without decoding."""
    return [_content_hash(Picture(image or b""), box) for image, box in zip(images, _as_bytes(boxes), strict=True)]


def _content_hash(picture: Picture, box: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(picture.digest + box)


def _as_bytes(boxes: Array) -> list[bytes]:
    packed = np.where(np.isnan(boxes), -1.0, boxes + 0.0).astype("<f8").tobytes()
    return [packed[at : at + 32] for at in range(0, len(packed), 32)]


def _cut(picture: Picture, box: Box, min_size: float, largest_box: int, packer: Packer) -> Box:
    """Pack the pixels around a sign, and return its box in the whole image."""
    width, height = picture.size()
    left, top, right, bottom = box
    if not 0 <= left < right <= width or not 0 <= top < bottom <= height:
        left, top, right, bottom = box = _inside(box, width, height)
    across, down = right - left, bottom - top
    if right <= 1 and bottom <= 1 and width * height > 1:
        raise UnreadableImageError("box is in fractions of the image, not in pixels")
    if across < min_size or down < min_size:
        raise UnreadableImageError(TOO_SMALL)
    if width <= 2 * largest_box >= height and across <= largest_box >= down:
        picture.copy_to(packer.room(width, height))
        packer.keep(width, height, box)
        return box
    # One step for both axes is the cheaper, since a JPEG can be decoded at that scale.
    sides = [math.sqrt(across * down)] * 2 if 0.75 * down <= across <= down / 0.75 else [across, down]
    x_step, y_step = (1 << math.ceil(math.log2(max(side / largest_box, 1))) for side in sides)
    (x, x_end), (y, y_end) = _span(left, right, width, x_step), _span(top, bottom, height, y_step)
    moved = (left - x) / x_step, (top - y) / y_step, (right - x) / x_step, (bottom - y) / y_step
    packer.add(picture.region(x, y, x_end, y_end, x_step, y_step), moved)
    return box


def _span(start: float, stop: float, side: int, step: int) -> tuple[int, int]:
    """A box's extent along one axis with its surroundings, in whole steps."""
    context = CONTEXT * (stop - start)
    return max(int((start - context) / step), 0) * step, min(math.ceil((stop + context) / step), side // step) * step


def _inside(box: Box, width: int, height: int) -> Box:
    if all(map(math.isnan, box)):
        return 0, 0, width, height
    if not all(map(math.isfinite, box)):
        raise UnreadableImageError("box is missing an edge")
    if box[2] <= box[0] or box[3] <= box[1]:
        raise UnreadableImageError("box has no area")
    left, top, right, bottom = max(box[0], 0), max(box[1], 0), min(box[2], width), min(box[3], height)
    if right <= left or bottom <= top:
        raise UnreadableImageError("box is outside the image")
    return left, top, right, bottom
