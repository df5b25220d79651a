"""Arguments that several commands share."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from signbeam.errors import SignbeamError

if TYPE_CHECKING:
    from signbeam.reading.inputs import Inputs

InputList = Annotated[
    list[str], typer.Argument(metavar="INPUT...", help="Parquet files, folders or globs, and any of Beam's flags.")
]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="NAME=YOURS", help="Your name for a record column, as in image=jpeg. Repeatable."),
]
ImageRoot = Annotated[
    str | None, typer.Option(metavar="DIR", help="The folder that image_uri stays in. By default, the input's.")
]
MinSize = Annotated[float, typer.Option(min=0, metavar="PIXELS", help="Reject boxes whose shorter side is under this.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace another job's results in the output folder.")]


def read_inputs(locations: Sequence[str], columns: list[str] | None, image_root: str | None, output: str) -> Inputs:
    from signbeam.reading.inputs import open_inputs

    pairs = [column.partition("=") for column in columns or []]
    for name, _, theirs in pairs:
        if not theirs:
            raise SignbeamError(f"--column {name}: give both names, as in --column image=jpeg.")
    inputs = open_inputs(locations, {name: theirs for name, _, theirs in pairs}, image_root, skip=output)
    for note in inputs.notes:
        print(f"Warning: {note}", file=sys.stderr)
    return inputs
