"""signbeam classify"""

import time
from typing import Annotated

import typer

from signbeam.pipeline.commands.options import Columns, ImageRoot, InputList, MinSize, Overwrite, read_inputs


def classify(
    inputs: InputList,
    model: Annotated[str, typer.Option(metavar="DIR", help="A trained model.")],
    output: Annotated[str, typer.Option(metavar="DIR", help="Where to write the run.")],
    min_size: MinSize = 0,
    columns: Columns = None,
    image_root: ImageRoot = None,
    overwrite: Overwrite = False,
) -> None:
    """Name each detection's type, and set false and doubtful ones aside. Run it again to resume."""
    start = time.monotonic()
    from signbeam.model import Model
    from signbeam.pipeline.runner import split_flags

    locations, runner = split_flags(inputs)
    loaded = Model(model)
    found = read_inputs(locations, columns, image_root, output)
    with runner.processes_for(found.rows):
        from signbeam.pipeline import jobs, summaries

        run = jobs.classify(found, loaded, output, min_size=min_size, overwrite=overwrite, runner=runner)
    summaries.print_run(run, time.monotonic() - start)
