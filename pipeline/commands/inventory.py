"""signbeam inventory and signbeam yearly"""

import sys
import time
from datetime import UTC, datetime
from typing import Annotated

import typer

from signbeam.errors import SignbeamError
from signbeam.pipeline.commands.options import Overwrite, read_inputs


def inventory(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="One survey's runs, and any of Beam's flags.")],
    output: Annotated[str, typer.Option(metavar="DIR", help="Where to write the inventory.")],
    previous: Annotated[str | None, typer.Option(metavar="DIR", help="The last inventory, to compare with.")] = None,
    decisions: Annotated[str | None, typer.Option(metavar="DIR", help="What people decided in review.")] = None,
    surveyed: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The area or track that was driven, as GeoJSON or GPX. By default, all."),
    ] = None,
    track_width: Annotated[float, typer.Option(metavar="METRES", help="How far to each side of a track is seen.")] = 20,
    position_error: Annotated[
        float, typer.Option(metavar="METRES", help="The standard deviation of the input's positions, along each axis.")
    ] = 1,
    bearing_error: Annotated[float, typer.Option(metavar="DEGREES", help="The standard deviation of bearings.")] = 1,
    catalogue: Annotated[
        str | None, typer.Option(metavar="CSV", help="More columns for each type, beside the model's own.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn a survey's detections into physical signs, and find what changed since the last inventory."""
    start = time.monotonic()
    from signbeam.inventory.plan import Request
    from signbeam.inventory.settings import Settings
    from signbeam.pipeline.runner import split_flags

    folders, runner = split_flags(runs)
    if not folders:
        raise SignbeamError("No run was given. Name a folder that `signbeam classify` wrote.")
    settings = Settings(position_error, bearing_error, track_width)

    from signbeam.pipeline.inventory.job import build_inventory, print_inventory

    request = Request(folders, output, previous, decisions, surveyed, catalogue, settings, overwrite)
    print_inventory(build_inventory(request, runner), time.monotonic() - start)


def yearly(
    arguments: Annotated[list[str], typer.Argument(metavar="CONFIG.toml", help="The job, and any of Beam's flags.")],
    year: Annotated[int | None, typer.Option(min=1000, max=9999, metavar="N", help="By default, this year.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Classify a year's survey, make its inventory and compare it with the last. Run it again after a review."""
    start = time.monotonic()
    from signbeam import storage
    from signbeam.pipeline.inventory.job import print_inventory
    from signbeam.pipeline.inventory.yearly import read_config, run_year
    from signbeam.pipeline.runner import split_flags

    files, runner = split_flags(arguments)
    if len(files) != 1:
        raise SignbeamError(f"{len(files)} config files were given. Name one.")
    year = year or datetime.now(UTC).year
    config = read_config(files[0], year)
    columns = [f"{name}={theirs}" for name, theirs in config.columns.items()]
    inputs = read_inputs(config.inputs, columns, config.image_root, f"{config.output}/{year}/run")
    if config.decisions and not storage.exists(config.decisions):
        print(f"Warning: {config.decisions} does not exist yet, so no decisions apply.", file=sys.stderr)
    with runner.processes_for(inputs.rows):
        made = run_year(config, year, inputs, overwrite, runner)
    print_inventory(made, time.monotonic() - start)
