"""Beam's flags, and running a pipeline without its noise."""

import argparse
import logging
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, NoReturn

from signbeam.cores import core_count
from signbeam.errors import SignbeamError
from signbeam.processes import further_processes

# DirectRunner would download Prism, and FnApiRunner's other modes listen on every interface.
_LOCAL_NAMES = {"directrunner", "direct", "fnapirunner", "switchingdirectrunner"}
# Workers import signbeam, so they need neither the launcher's session nor a list of its packages.
_REMOTE_DEFAULTS = ["--no_save_main_session", "--experiments=disable_logging_submission_environment"]

# A further process takes a second to start and half a gigabyte.
_ROWS_FOR_A_PROCESS, _MOST_PROCESSES = 40_000, 4


class _Flags(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SignbeamError(f"{message}. See Beam's documentation of its pipeline options.")

    def add_value_provider_argument(self, *names: str, **options: Any) -> None:
        self.add_argument(*names, **options)


@dataclass(frozen=True)
class Runner:
    flags: Sequence[str] = ()

    def run(self, build: Callable[[Any], object]) -> Any:
        """Build a pipeline, run it, and wait. A user's mistake that a worker met is raised as it was there."""
        from apache_beam.options.pipeline_options import GoogleCloudOptions, TestOptions

        from signbeam.transforms.workers import running_locally

        pipeline, local = self._pipeline(), self.is_local
        build(pipeline)
        result = None
        try:
            with running_locally() if local else nullcontext():
                result = pipeline.run()
            options = pipeline.options
            if not local and (
                options.view_as(GoogleCloudOptions).template_location or options.view_as(TestOptions).dry_run
            ):
                print("The job's graph is built. It has not been run.")
                sys.exit(0)
            result.wait_until_finish()
        except KeyboardInterrupt:
            if result is not None and not local:
                # Left running, it would race the next attempt.
                with suppress(Exception):
                    result.cancel()
            raise
        except Exception as error:
            if message := _local_mistake(error) if local else _remote_failure(error):
                raise SignbeamError(message) from error
            raise
        return result

    def processes_for(self, rows: int) -> AbstractContextManager[None]:
        """Around a command that classifies. Without flags it imports no Beam, so all processes import it at once."""
        workers = core_count()
        if self.flags:
            workers = self.options().get_all_options()["direct_num_workers"] or workers if self.is_local else 1
        further = min(workers - 1, _MOST_PROCESSES - 1, rows // _ROWS_FOR_A_PROCESS)
        return further_processes(further, "signbeam.transforms.classifying")

    def _pipeline(self) -> Any:
        import apache_beam as beam

        try:
            return beam.Pipeline(options=self.options())
        except (ImportError, ValueError) as error:
            raise SignbeamError(f"Beam cannot use these flags: {' '.join(str(error).split())}") from error

    @property
    def is_local(self) -> bool:
        from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

        name = PipelineOptions(list(self.flags)).view_as(StandardOptions).runner
        return name is None or name.rpartition(".")[2].lower() in _LOCAL_NAMES

    def options(self) -> Any:
        from apache_beam.options.pipeline_options import PipelineOptions

        if not self.is_local:
            return PipelineOptions([*_REMOTE_DEFAULTS, *self.flags])
        flags = [f"--direct_num_workers={core_count()}", *self.flags]
        return PipelineOptions([*flags, "--runner=FnApiRunner", "--direct_running_mode=in_memory"])


def split_flags(arguments: Sequence[str]) -> tuple[list[str], Runner]:
    """What the command did not know, as its inputs and Beam's flags. A flag that Beam does not know is an error."""
    if not any(argument.startswith("-") for argument in arguments):
        return list(arguments), Runner()
    from apache_beam.options.pipeline_options import PipelineOptions

    parser = _Flags(add_help=False, allow_abbrev=False, conflict_handler="resolve")
    for options in PipelineOptions.__subclasses__():
        options._add_argparse_args(parser)
    known, inputs = parser.parse_known_args(arguments)
    if any(each.startswith("-") for each in inputs) and (known.job_endpoint or _starts_a_job_server(known.runner)):
        _add_runner_flags(parser, arguments)
        inputs = parser.parse_known_args(arguments)[1]
    for flag in (each for each in inputs if each.startswith("-")):
        raise SignbeamError(f"{flag.partition('=')[0]}: neither signbeam nor Beam knows this flag. See --help.")
    flags = list(arguments)
    for each in inputs:
        flags.remove(each)
    return inputs, Runner(flags)


def quieten_beam() -> None:
    """Beam warns of optional packages as it loads, and logs a worker's error before it raises it."""
    logging.basicConfig(level=logging.CRITICAL, format="%(message)s")
    logging.getLogger("signbeam").setLevel(logging.WARNING)


def _starts_a_job_server(runner: str | None) -> bool:
    return (runner or "").rpartition(".")[2].lower().removesuffix("runner") in ("flink", "spark")


def _add_runner_flags(parser: _Flags, arguments: Sequence[str]) -> None:
    """Most of Flink's flags, such as --number_of_execution_retries, are known only to its job server."""
    from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
    from apache_beam.portability.api import beam_job_api_pb2 as api
    from apache_beam.runners import create_runner

    options = PipelineOptions(list(arguments))
    try:
        server = create_runner(options.view_as(StandardOptions).runner or "PortableRunner").create_job_service(options)
        described = server.job_service.DescribePipelineOptions(
            api.DescribePipelineOptionsRequest(), timeout=server.timeout
        )
    except Exception as error:
        raise SignbeamError(_remote_failure(error)) from error
    for option in described.options:
        parser.add_argument(
            f"--{option.name}", action="store_true" if option.type == api.PipelineOptionType.BOOLEAN else "store"
        )


def _local_mistake(error: Exception) -> str | None:
    from signbeam import storage

    message = str(error) if isinstance(error, SignbeamError) else storage.explain(error)
    return message and re.sub(r" \[while running '.*?'\]", "", message)


def _remote_failure(error: Exception) -> str:
    """A remote runner sends only text, in which a worker's own error is the last line of its traceback."""
    import grpc

    if isinstance(error, grpc.FutureTimeoutError | grpc.RpcError):
        return "Beam's job server does not answer. Check that it is running at --job_endpoint, then run again."
    text = re.sub(r" \[while running '.*?'\]", "", str(error))
    if found := re.findall(r"^(?:signbeam\.errors\.)?SignbeamError: (.*)", text, re.MULTILINE):
        return str(found[-1])
    cause = [text.strip() or repr(error), *re.findall(r"^[\w.]*Error: .*", text, re.MULTILINE)][-1]
    return f"The job failed: {cause}\nThe runner's log has more. Run the same command again to resume."
