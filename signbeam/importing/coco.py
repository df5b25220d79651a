"""COCO annotations, and detectors' results in COCO's list format. A box is `[x, y, width, height]`, counted from 0."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from signbeam.errors import SignbeamError
from signbeam.importing.annotations import CROWD, Annotations, Sign, UnusableError, bounds, finite_numbers
from signbeam.importing.source import Source, stem

MAX_BYTES = 200_000_000
# Parsed, a list or object takes some 30 times the bytes of an empty one, so size alone does not bound memory.
MAX_VALUES = 20_000_000
MAX_CONTAINERS = 5_000_000

Entry = dict[str, Any]

_ANNOTATIONS = re.compile(rb'\s*\{.*"(images|annotations|categories|licenses|info)"\s*:', re.DOTALL)
_RESULTS = re.compile(rb'\s*\[\s*\{.*"(image_id|bbox)"\s*:', re.DOTALL)
_READ_FROM_ANNOTATION = {
    "id",
    "image_id",
    "category_id",
    "bbox",
    "segmentation",
    "score",
    "area",
    "iscrowd",
    "file_name",
}
_READ_FROM_IMAGE = {"id", "file_name", "width", "height"}


def find(source: Source) -> list[str]:
    files = source.files(".json")
    if source.is_file:
        return files
    return _matching(source, files, _RESULTS) + _matching(source, files, _ANNOTATIONS)


def _matching(source: Source, files: list[str], pattern: re.Pattern[bytes]) -> list[str]:
    return [file for file in files if pattern.match(source.opening(file))]


def read(source: Source, files: list[str]) -> Annotations:
    found = Annotations()
    results = _matching(source, files, _RESULTS)
    annotated = False
    for file in files:
        if file not in results:
            document = _load(source, file)
            if not (results and isinstance(document, dict) and not document.get("annotations")):
                annotated = True
                _Tables(source, file, document).read(file, _entries(file, document, "annotations"), found)
    for file in results:
        if annotated:
            found.notes.append(
                f"{file} holds a detector's results and was left out. Give it as the source to import it."
            )
        else:
            entries = _entries(file, {"results": _load(source, file)}, "results")
            _tables_for_results(source, file, found).read(file, entries, found)
    return found


def _load(source: Source, file: str) -> Any:
    text = source.text(file, MAX_BYTES)
    if text.count(",") > MAX_VALUES or text.count("[") + text.count("{") > MAX_CONTAINERS:
        raise SignbeamError(
            f"{file}: past the limit of {MAX_VALUES:,} values or {MAX_CONTAINERS:,} lists and objects. Split the file."
        )
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SignbeamError(f"{file}: not valid JSON ({error}). Correct it there or export it again.") from error


def _entries(file: str, document: Any, key: str) -> list[Entry]:
    entries = document.get(key) if isinstance(document, dict) else None
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise SignbeamError(f"{file}: has no list of objects named {key!r}. Export it as COCO annotations or results.")
    return entries


def _tables_for_results(source: Source, file: str, found: Annotations) -> _Tables:
    """Results give only ids. Their meaning is in the annotation file that the detector was run on."""
    companions = [source.names] if source.names else _matching(source, source.beside(file, ".json"), _ANNOTATIONS)
    if len(companions) > 1:
        raise SignbeamError(
            f"{file}: its ids could refer to {companions[0]} or {companions[1]}. Give the right one as --names."
        )
    if companions:
        found.notes.append(f"Image and category ids were looked up in {companions[0]}.")
        return _Tables(source, companions[0], _load(source, companions[0]))
    found.notes.append("Image ids were matched to file names. If they are not, give the annotation file as --names.")
    return _Tables(source, file, None)


def _id(value: Any) -> str:
    """Exporters write one id as 7, 7.0 and "7"."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()


class _Tables:
    """Images and categories by their ids, which have gaps and need not start at 0 or 1."""

    def __init__(self, source: Source, file: str, document: Any) -> None:
        self.source = source
        self.images = None if document is None else _by_id(file, document, "images")
        self.categories = _by_id(file, document, "categories") if document and document.get("categories") else None

    def read(self, file: str, entries: list[Entry], found: Annotations) -> None:
        found.check_room(file, len(entries))
        for key, category in (self.categories or {}).items():
            family = category.get("supercategory")
            has_family = isinstance(family, str) and family.lower() not in ("", "none")
            found.name_type(self._label(key) or "", **({"family": str(family)} if has_family else {}))
        for number, entry in enumerate(entries, 1):
            place = f"{file}, annotation {number}"
            try:
                found.add(self._sign(file, place, entry))
            except UnusableError as error:
                found.skip(place, error)

    def _sign(self, file: str, place: str, entry: Entry) -> Sign:
        if entry.get("iscrowd") in (1, "1"):
            raise UnusableError(CROWD)
        contour = _largest_polygon(entry.get("segmentation"))
        bbox = entry.get("bbox")
        if isinstance(bbox, list) and len(bbox) == 4:
            x, y, width, height = finite_numbers(bbox, "box")
            box = (x, y, x + width, y + height)
        elif contour and not bbox:
            box = bounds(contour)
        else:
            raise UnusableError("bbox is not [x, y, width, height]", repr(bbox)[:100])
        image = self._image(entry)
        columns = dict(_others(image, _READ_FROM_IMAGE)) | dict(_others(entry, _READ_FROM_ANNOTATION))
        if entry.get("score") is not None:
            columns["detector_confidence"] = finite_numbers([entry["score"]], "score")[0]
        if entry.get("id") is not None:
            columns["annotation_id"] = entry["id"]
        stated_width, stated_height = finite_numbers([image.get(side) or 0 for side in ("width", "height")], "size")
        label = None if entry.get("category_id") is None else self._label(_id(entry["category_id"]))
        location = self.source.find_image(str(image.get("file_name") or ""), file)
        return Sign(place, location, box, label, contour, stated_size=(stated_width, stated_height), columns=columns)

    def _image(self, entry: Entry) -> Entry:
        key = _id(entry.get("image_id"))
        if self.images is not None and key in self.images:
            return self.images[key]
        if entry.get("file_name"):
            return {"file_name": entry["file_name"]}
        if self.images is not None:
            raise UnusableError("image_id is not among the images", key[:100])
        return {"file_name": self._numbered_images.get(key, key)}

    @cached_property
    def _numbered_images(self) -> dict[str, str]:
        """Detectors turn `000139.jpg` into the id 139."""
        stems = map(stem, self.source.all_images())
        return {name.lstrip("0") or "0": name for name in stems if name.isdigit()}

    def _label(self, key: str) -> str | None:
        if self.categories is None:
            return key
        if key not in self.categories:
            raise UnusableError("category_id is not among the categories", key[:100])
        name = self.categories[key].get("name")
        return key if name in (None, "") else str(name)


def _by_id(file: str, document: Any, key: str) -> dict[str, Entry]:
    table: dict[str, Entry] = {}
    for entry in _entries(file, document, key):
        if entry.get("id") is None:
            raise SignbeamError(f"{file}: one of the {key} has no id. Give each its own.")
        if table.setdefault(_id(entry["id"]), entry) != entry:
            raise SignbeamError(f"{file}: two {key} have the id {entry['id']!r}. Give each its own.")
    return table


def _others(entry: Entry, read: set[str]) -> Iterator[tuple[str, Any]]:
    for key, value in entry.items():
        if key == "attributes" and isinstance(value, dict):
            yield from value.items()
        elif key not in read:
            yield key, value


def _largest_polygon(segmentation: Any) -> list[float] | None:
    """A sign behind a branch comes in pieces, and a record holds one outline. Run-length masks give none."""
    if not isinstance(segmentation, list) or not segmentation:
        return None
    pieces = segmentation if isinstance(segmentation[0], list) else [segmentation]
    polygons = [finite_numbers(piece, "segmentation") for piece in pieces]
    polygons = [polygon for polygon in polygons if len(polygon) >= 6 and len(polygon) % 2 == 0]
    return max(polygons, key=_area, default=None)


def _area(polygon: list[float]) -> float:
    return cv2.contourArea(np.clip(polygon, -1e9, 1e9).astype(np.float32).reshape(-1, 2))
