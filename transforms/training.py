"""Train a model."""

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import apache_beam as beam

from signbeam import storage
from signbeam.catalogue import read_catalogue
from signbeam.outputs import Output
from signbeam.recipes import Recipe, load_recipe
from signbeam.storage import Location
from signbeam.training.job import Task, Training
from signbeam.training.members import STEPS
from signbeam.training.sampling import Census, Sample, Sampler, limits_of, merge_samples
from signbeam.transforms.reading import Batch, tables_in
from signbeam.transforms.workers import count, one_thread_each, timed


@dataclass(eq=False)
class TrainModel(beam.PTransform):
    """Tables of labelled records to a published model, whose folder it emits."""

    model: Location
    recipe: Recipe | Location = "default"
    catalogue: Location | None = None
    per_family: bool = False
    min_size: float = 0
    image_root: Location | None = None
    overwrite: bool = False

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        training = Training(
            Output.of(self.model, "model", uuid.uuid4().hex),
            load_recipe(self.recipe),
            read_catalogue(self.catalogue) if self.catalogue else {},
            self.per_family,
            self.min_size,
            storage.absolute(self.image_root) if self.image_root else None,
        )
        training.output.claim(self.overwrite)
        return tables | RunTraining(training)


@dataclass(eq=False)
class RunTraining(beam.PTransform):
    """Splits or tables to a model. Each step's tasks, such as each type's k-means, are keyed branches."""

    training: Training

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        training, sampler = self.training, self.training.sampler
        census = batches | "Count" >> beam.FlatMap(_count, sampler) | "Add" >> beam.CombineGlobally(_add, sampler)
        done = (
            batches
            | "Sample" >> beam.FlatMap(_take, sampler, beam.pvalue.AsSingleton(census | beam.Map(limits_of)))
            | "Merge" >> beam.CombineGlobally(_Merge())
            | "Begin" >> beam.Map(_begin, beam.pvalue.AsSingleton(census), training)
        )
        for step in STEPS:
            done = (
                done
                | f"Plan {step}" >> beam.FlatMap(_plan, step, training)
                | f"Key {step}" >> beam.GroupByKey()
                | f"Run {step}" >> beam.Map(_run, training)
                | f"Await {step}" >> beam.CombineGlobally(sum)
            )
        return done | "Finish" >> beam.Map(_finish, training)


def _count(batch: Batch, sampler: Sampler) -> Iterator[Census]:
    return map(sampler.count, tables_in(batch))


def _add(censuses: Iterable[Census], sampler: Sampler) -> Census:
    return sampler.add(censuses)


def _take(batch: Batch, sampler: Sampler, limits: dict[str, int]) -> Iterator[Sample]:
    for table in tables_in(batch):
        yield from sampler.take(table, limits)


class _Merge(beam.CombineFn):
    """Gathers samples, and drops repeated crops whenever they have doubled its size."""

    def create_accumulator(self) -> list[Sample]:
        return [merge_samples([])]

    def add_input(self, samples: list[Sample], sample: Sample) -> list[Sample]:
        samples.append(sample)
        doubled = sum(len(each.examples) for each in samples[1:]) > len(samples[0].examples)
        return [merge_samples(samples)] if doubled else samples

    def merge_accumulators(self, accumulators: Iterable[list[Sample]]) -> list[Sample]:
        merged = self.create_accumulator()
        for samples in accumulators:
            for sample in samples:
                merged = self.add_input(merged, sample)
        return merged

    def extract_output(self, samples: list[Sample]) -> Sample:
        return merge_samples(samples)


def _limit_threads() -> None:
    """SciPy and scikit-learn bring thread pools of their own. Loaded within a task, they would change its sums."""
    import_module("sklearn.cluster")
    one_thread_each()


def _begin(sample: Sample, census: Census, training: Training) -> int:
    _limit_threads()
    training.begin(census, sample)
    count("examples", len(sample.examples))
    return 1


def _plan(_: Any, step: str, training: Training) -> Iterator[tuple[str, Task]]:
    return ((f"{task.member}-{task.number}", task) for task in training.tasks(step))


def _run(branch: tuple[str, Iterable[Task]], training: Training) -> int:
    task = next(iter(branch[1]))
    _limit_threads()
    with timed(task.step):
        training.run(task)
    count(f"{task.step}_tasks", 1)
    return 1


def _finish(_: Any, training: Training) -> str:
    _limit_threads()
    with timed("finish"):
        return training.finish()
