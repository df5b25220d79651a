"""Import a source: read its annotations, cut its images on every core, and write records and a report."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, fields
from typing import Any

import xxhash
from PIL.Image import Image

from signbeam import outputs, storage
from signbeam.catalogue import write_catalogue
from signbeam.cores import core_count
from signbeam.errors import SignbeamError
from signbeam.importing.annotations import HARMLESS, Annotations, Sign, Skip, count_causes, printable
from signbeam.importing.contact_sheet import choose_signs, draw_sheet, draw_tile
from signbeam.importing.cutting import Crop, cut_signs
from signbeam.importing.formats import read_annotations
from signbeam.importing.parts import PartWriter
from signbeam.importing.source import CATALOGUE_FILE, CONTACT_SHEET_FILE, SKIPPED_FILE, Source
from signbeam.outputs import Output
from signbeam.records import FALSE_DETECTION, lookalike_labels
from signbeam.spreadsheets import write_csv
from signbeam.storage import Location

CLASS_COLUMNS = ("label", "family", "detector_label")
Progress = Callable[[str, int, int | None], None]
# Each may hold a decoded panorama.
_MOST_THREADS = 8


@dataclass(frozen=True)
class ImportReport:
    """What the import's manifest says of it."""

    folder: str
    format: str
    images: int
    rows_by_folder: dict[str, int]
    rows_by_class: dict[str, int]
    skipped: list[str]  # a line for each cause; `_skipped.csv` lists every entry
    notes: list[str]
    has_catalogue: bool

    @classmethod
    def of(cls, folder: str) -> ImportReport:
        manifest: dict[str, Any] = outputs.read_manifest(folder, "import") | {"folder": folder}
        return cls(**{field.name: manifest[field.name] for field in fields(cls)})

    @property
    def rows(self) -> int:
        return sum(self.rows_by_folder.values())


def import_source(
    source: Location,
    output: Location,
    *,
    format: str | None = None,
    images: Location | None = None,
    names: Location | None = None,
    class_column: str = "label",
    label_prefix: str = "",
    overwrite: bool = False,
    progress: Progress | None = None,
) -> ImportReport:
    """Write the source's signs to `output` as detection records."""
    if class_column not in CLASS_COLUMNS:
        raise SignbeamError(f"--class-as {class_column}: choose from {', '.join(CLASS_COLUMNS)}.")
    files = Source(source, images, names)
    format_name, found = read_annotations(files, format)
    _check_enough(files, len(found.signs), found.skipped)
    if label_prefix:
        add_prefix(found, label_prefix)
    target = Output.of(output, "import", [class_column, _fingerprint(files, found)])
    if target.claim(overwrite):
        write_records(files, format_name, found, target, class_column, progress)
    return ImportReport.of(target.folder)


def write_records(
    source: Source, format_name: str, found: Annotations, output: Output, class_column: str, progress: Progress | None
) -> None:
    """Fill an output that has been claimed, and publish it."""
    try:
        report = _stage(source, format_name, found, output, class_column, progress)
    except SignbeamError:
        output.abandon()
        raise
    output.publish({name: value for name, value in asdict(report).items() if name != "folder"})


def _fingerprint(source: Source, found: Annotations) -> str:
    digest = xxhash.xxh3_128(ascii((found.catalogue, found.skipped)).encode())
    for sign in found.signs:
        digest.update(ascii((sign, source.version(sign.image))).encode())
    return digest.hexdigest()


def _stage(
    source: Source, format_name: str, found: Annotations, output: Output, class_column: str, progress: Progress | None
) -> ImportReport:
    by_image = defaultdict(list)
    for sign in found.signs:
        by_image[sign.image].append(sign)
    writer = PartWriter(output, source, found.signs, class_column)
    chosen = set(choose_signs(found.signs))
    tiles: list[tuple[str, Image]] = []
    skipped, classes = list(found.skipped), Counter[str]()
    for done, outcome in enumerate(_cut_in_order(source, by_image.values()), 1):
        if isinstance(outcome, Skip):
            skipped.append(outcome)
        else:
            writer.add(outcome)
            classes.update([outcome.sign.label] if outcome.sign.label else [])
            if outcome.sign in chosen or not tiles:
                tiles.append((outcome.sign.label or "", draw_tile(outcome)))
        if progress:
            progress("Cutting out signs", done, len(found.signs))
    _check_enough(source, writer.rows.total(), skipped)
    writer.close()

    tiles.sort(key=lambda tile: (len(tile[0]), tile[0]) if tile[0].isdigit() else (0, tile[0]))
    storage.write_bytes(output.staged(CONTACT_SHEET_FILE), draw_sheet([tile for _, tile in tiles]))
    if skipped:
        write_csv(output.staged(SKIPPED_FILE), Skip._fields, skipped)
    notes = list(map(printable, found.notes))
    has_catalogue = class_column == "label" and bool(found.catalogue)
    if has_catalogue:
        unnamed = {label: {"name": label} for label in classes if label not in found.catalogue}
        write_catalogue(output.staged(CATALOGUE_FILE), found.catalogue | unnamed)
    if class_column == "label" and classes:
        notes += _doubts_about_labels(found, classes, writer.rows.total())
    rows, causes = dict(writer.rows), count_causes(skipped)
    return ImportReport(output.folder, format_name, len(by_image), rows, dict(classes), causes, notes, has_catalogue)


def _doubts_about_labels(found: Annotations, labels: Counter[str], rows: int) -> Iterator[str]:
    if any(sign.columns.get("detector_confidence") is not None for sign in found.signs):
        yield (
            "The boxes have scores, so their classes may be a detector's guesses. They were written as `label`, "
            "which training and evaluation take as true. To avoid that, use --class-as detector_label or family."
        )
    if pair := lookalike_labels(labels):
        yield f"{pair[0]!r} and {pair[1]!r} differ only in case or spacing. Training will ask you to spell them alike."
    if rows > labels.total():
        yield f"{rows - labels.total():,} of the signs have no label."


def _cut_in_order(source: Source, scenes: Iterable[list[Sign]]) -> Iterator[Crop | Skip]:
    """Only a few scenes are ahead of the writer at any time, which bounds memory."""
    cores = min(core_count(), _MOST_THREADS)
    with ThreadPoolExecutor(cores) as pool:
        pending: deque[Future[list[Crop | Skip]]] = deque()
        for signs in scenes:
            pending.append(pool.submit(cut_signs, source, signs))
            if len(pending) > 2 * cores:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()


def _check_enough(source: Source, usable: int, skipped: list[Skip]) -> None:
    if not usable and not skipped:
        raise SignbeamError(f"{source.location}: lists no signs. Check that the export included its annotations.")
    if not usable or sum(skip.cause not in HARMLESS for skip in skipped) > usable:
        causes = "\n  ".join(count_causes(skipped)[:5])
        raise SignbeamError(
            f"{source.location}: {len(skipped):,} of {usable + len(skipped):,} entries cannot be used, "
            f"so nothing was imported.\n  {causes}"
        )


def add_prefix(found: Annotations, prefix: str) -> None:
    """Keep two sources' labels apart: with `DE`, both `7` and `00007` become `DE07`."""

    def renamed(label: str) -> str:
        if label == FALSE_DETECTION:
            return label
        return prefix + (label.lstrip("0").zfill(2) if label.isdigit() else label)

    for sign in found.signs:
        sign.label = sign.label and renamed(sign.label)
    found.catalogue = {renamed(label): details for label, details in found.catalogue.items()}
