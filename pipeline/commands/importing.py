"""signbeam import and signbeam download"""

import shlex
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from signbeam.pipeline.commands.options import Overwrite

if TYPE_CHECKING:
    from signbeam.importing.convert import ImportReport


def import_data(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A folder, or one annotation file.")],
    output: Annotated[str, typer.Option(metavar="DIR", help="Where to write the detection records.")],
    format: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="folders, gtsrb, btsc, gtsdb, coco, yolo, voc or csv. Usually recognised."),
    ] = None,
    images: Annotated[
        str | None, typer.Option(metavar="DIR", help="The images' folder, if it is not inside the source's.")
    ] = None,
    names: Annotated[
        str | None, typer.Option(metavar="FILE", help="YOLO's class names, or the COCO file that results refer to.")
    ] = None,
    class_as: Annotated[
        str, typer.Option(metavar="COLUMN", help="Write the classes as label, family or detector_label.")
    ] = "label",
    label_prefix: Annotated[str, typer.Option(metavar="TEXT", help="Put this before every label.")] = "",
    overwrite: Overwrite = False,
) -> None:
    """Convert images and annotations to detection records."""
    from signbeam.importing.convert import import_source
    from signbeam.pipeline.progress import bar

    with bar() as progress:
        report = import_source(
            source,
            output,
            format=format,
            images=images,
            names=names,
            class_column=class_as,
            label_prefix=label_prefix,
            overwrite=overwrite,
            progress=progress,
        )
    _print_report(report)
    if report.rows_by_class and class_as == "label":
        _print_next_step(report)


def download(
    benchmark: Annotated[str, typer.Argument(metavar="NAME", help="gtsrb or btsc.")],
    output: Annotated[str, typer.Option(metavar="DIR", help="Where to write train/ and test/.")],
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="Another web folder that holds the publisher's archives.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Fetch a public benchmark from its publisher, as detection records."""
    from signbeam.importing import published
    from signbeam.pipeline.progress import bar

    with bar() as progress:
        reports = published.download(benchmark, output, mirror=mirror, overwrite=overwrite, progress=progress)
    for report in reports:
        _print_report(report)
    print(f"Please cite {published.BENCHMARKS[benchmark.lower()].credit}")
    _print_next_step(reports[0])


def _print_report(report: ImportReport) -> None:
    from signbeam.importing.source import CONTACT_SHEET_FILE, SKIPPED_FILE

    classes = f" of {len(report.rows_by_class):,} classes" if report.rows_by_class else ""
    print(f"Imported {report.rows:,} signs{classes} from {report.images:,} images ({report.format}).")
    for partition, rows in report.rows_by_folder.items():
        print(f"  {rows:>9,}  {report.folder}/{partition}")
    print(f"Check the boxes in {report.folder}/{CONTACT_SHEET_FILE}")
    for note in report.notes:
        print(f"Note: {note}")
    if report.skipped:
        heading = f"Warning: some entries were skipped. {report.folder}/{SKIPPED_FILE} lists them all."
        print(heading, *report.skipped, sep="\n  ", file=sys.stderr)


def _print_next_step(report: ImportReport) -> None:
    from signbeam.importing.source import CATALOGUE_FILE

    rows = f"{report.folder}/split=train" if "split=train/" in report.rows_by_folder else report.folder
    catalogue = ["--catalogue", f"{report.folder}/{CATALOGUE_FILE}"] if report.has_catalogue else []
    print("Next:", shlex.join(["signbeam", "train", rows, *catalogue, "--model", "model"]))
