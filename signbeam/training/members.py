"""The training of one member of a model: all of it, or with --per-family one family's."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import xxhash

from signbeam.arrays import Array, Arrays, Floats
from signbeam.catalogue import Catalogue
from signbeam.classifiers.base import Fitted, Sources, TrainingSet
from signbeam.cores import on_all_cores
from signbeam.crops import crops_at
from signbeam.features.description import Description
from signbeam.features.detail import Detail
from signbeam.features.matches import Matches
from signbeam.features.tints import Tints
from signbeam.features.words import Words
from signbeam.memo import Memo
from signbeam.model_files import Member
from signbeam.patches import Crops
from signbeam.recipes import Recipe
from signbeam.records import FALSE_DETECTION
from signbeam.training import codebook
from signbeam.training.augmenting import misframings, reframings

_ROWS_IN_SHARD = 1024
_MOST_TYPICAL = 24_000
# Corrections are rare and clutter is varied, so they get this many times the usual copies.
_CORRECTION_EMPHASIS, _CLUTTER_EMPHASIS = 16, 12
# Alignment undoes a copy's pose, so it is then moved again by this share of the usual spans.
_UNSTEADINESS = 0.7

STEPS = {"space": "Learning poses", "words": "Learning words", "describe": "Describing crops", "solve": "Fitting"}


class MemberTraining:
    """`load(step, task)` gives the result of a task of an earlier step. A `parent` lends the words it has."""

    def __init__(
        self,
        recipe: Recipe,
        catalogue: Catalogue,
        examples: pa.Table,
        load: Callable[[str, int], Arrays],
        parent: Member | None = None,
    ) -> None:
        self.recipe, self.examples, self._load, self._parent, self._memo = recipe, examples, load, parent, Memo()
        labels, self.types = np.unique(examples["label"].to_numpy(), return_inverse=True)
        self.labels: list[str] = labels.tolist()
        self.families = [self._family(index, catalogue) for index in range(len(labels))]
        is_correction, self._is_clutter = ~examples["typical"].to_numpy(), (labels == FALSE_DETECTION)[self.types]
        emphasis = np.select([is_correction, self._is_clutter], [_CORRECTION_EMPHASIS, _CLUTTER_EMPHASIS], 1)
        copies = recipe.augmentation.copies(self.types, emphasis, self._random("copies"))
        # The example behind each row. Sorted by fold, so that a task on one fold reads few shards.
        sources = np.append(np.arange(len(examples)), copies)
        order = np.lexsort((sources, examples["fold"].to_numpy()[sources]))
        self._sources, self._altered = sources[order], order >= len(examples)

    def task_count(self, step: str) -> int:
        if step == "space":
            return 0 if self._parent else 1
        if step == "words":
            return 0 if self.recipe.words is None else len(self.labels) if self.recipe.words.modular else 1
        if step == "describe":
            return -(-len(self._sources) // _ROWS_IN_SHARD)
        return self.recipe.classifier.task_count(self._training_set())

    def run(self, step: str, task: int) -> Arrays:
        if step == "space":
            return codebook.learn_space(self.recipe, self.examples, self._random("space"))
        if step == "words":
            assert self.recipe.words is not None
            return self._learn_words(self.recipe.words, task)
        if step == "describe":
            return {"rows": self._describe(task)}
        return self.recipe.classifier.solve(self._training_set(), task)

    def codebook(self) -> Arrays:
        if (feature := self.recipe.words) is None:
            return self._space()
        return self._memo.get(
            "codebook", lambda: codebook.join_parts(self._space(), self._results("words"), feature.modular)
        )

    def assemble(self) -> Fitted:
        return self.recipe.classifier.assemble(self._training_set(), self._results("solve"))

    def _results(self, step: str) -> list[Arrays]:
        return on_all_cores(partial(self._load, step), range(self.task_count(step)))

    def _random(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.recipe.seed, xxhash.xxh3_64_intdigest(purpose.encode())])

    def _of_type(self, index: int) -> pa.Table:
        start, stop = np.searchsorted(self.types, [index, index + 1])
        return self.examples.slice(start, stop - start)

    def _family(self, index: int, catalogue: Catalogue) -> str | None:
        if self.labels[index] == FALSE_DETECTION:
            return None
        seen = Counter[str](self._of_type(index)["family"].drop_null().to_pylist())
        commonest = max(sorted(seen), key=seen.__getitem__, default=None)
        return catalogue.get(self.labels[index], {}).get("family") or commonest

    def _space(self) -> Arrays:
        if self._parent:
            return codebook.space_of(self._parent.codebook)
        return self._memo.get("space", lambda: self._load("space", 0))

    def _learn_words(self, feature: Words, task: int) -> Arrays:
        label, sizes = (
            self.labels[task],
            [codebook.part_size(feature, label, len(self.labels)) for label in self.labels],
        )
        if self._parent and (label in self._parent.labels or not feature.modular):
            return codebook.part_of(self._parent.codebook, self._parent.labels.index(label) if feature.modular else -1)
        if not feature.modular:
            types = [(self._of_type(index), family) for index, family in enumerate(self.families)]
            return codebook.learn_standard(feature, self._space(), types, sum(sizes), self._random("standard"))
        examples, family, random = self._of_type(task), self.families[task], self._random(f"words of {label}")
        return codebook.learn_part(feature, self._space(), examples, family, sizes[task], random)

    def _crops(self, rows: Array) -> Crops:
        return crops_at(self.examples, self._sources[rows])

    def _describe(self, shard: int) -> Array:
        rows = np.arange(len(self._sources))[shard * _ROWS_IN_SHARD :][:_ROWS_IN_SHARD]
        crops, altered, describe = self._crops(rows), self._altered[rows], self._description()
        values = np.empty((len(rows), describe.blocks[-1].stop), np.float16)
        if altered.any():
            augmentation, random = self.recipe.augmentation, self._random(f"shard {shard}")
            copies = describe.align(
                augmentation.alter(crops[altered], random).moved(self._frames(rows[altered], shard))
            )
            if self.recipe.alignment_steps:
                copies = copies.moved(augmentation.poses(len(copies), random, _UNSTEADINESS))
            values[altered] = describe.as_posed(copies)
        if not altered.all():
            values[~altered] = describe(crops[~altered])
        return values

    def _frames(self, copies: Array, shard: int) -> Array:
        """Beside clutter, some signs must be framed badly too. Otherwise a bad frame alone would mean clutter."""
        if not self._is_clutter.any():
            return np.eye(2, 3)[None]
        clutter, random = self._is_clutter[self._sources[copies], None, None], self._random(f"frames {shard}")
        return np.where(clutter, reframings(len(copies), random), misframings(len(copies), random))

    def _description(self) -> Description:
        return self._memo.get("description", lambda: Description(self.recipe.features, self.codebook()))

    def _shard(self, shard: int, rows: Array | slice = slice(None)) -> Floats:
        return self._load("describe", shard)["rows"][rows].astype(np.float32)

    def _rows(self, rows: Array) -> Floats:
        shards, places = np.divmod(rows, _ROWS_IN_SHARD)
        return np.concatenate([self._shard(shard, places[shards == shard]) for shard in np.unique(shards).tolist()])

    def _training_set(self) -> TrainingSet:
        return self._memo.get("set", self._gather)

    def _gather(self) -> TrainingSet:
        describe = self._description()
        column_types, column_folds = np.full((2, describe.blocks[-1].stop), -1)
        homes = np.zeros((len(column_types), 2), np.float32)
        if self.recipe.words:
            words = describe.blocks[self.recipe.features.index(self.recipe.words)]
            column_types[words], column_folds[words] = self.codebook()["word_types"], self.codebook()["word_folds"]
            if isinstance(self.recipe.words, Matches):
                homes[words] = self.recipe.words.homes(self.codebook())
        details, hues = np.zeros(len(column_types), bool), np.zeros(len(column_types), np.float32)
        for feature, block in zip(self.recipe.features, describe.blocks, strict=True):
            details[block] = isinstance(feature, Detail)
            if isinstance(feature, Tints) and not hues.any():
                hues[block] = feature.full_colour()
        signs, folds, typical = (self.examples[name].to_numpy()[self._sources] for name in ("sign", "fold", "typical"))
        originals = np.where(typical, self._sources, -1)
        typical = np.flatnonzero(~self._altered & (typical | ~typical.any()))
        typical = np.sort(self._random("typical").permutation(typical)[:_MOST_TYPICAL])
        return TrainingSet(
            self.labels,
            self.families,
            self.types[self._sources],
            signs,
            folds,
            [partial(self._shard, shard) for shard in range(self.task_count("describe"))],
            self.recipe.seed,
            Sources(
                typical, originals, self._crops, self._rows, describe, column_types, column_folds, homes, details, hues
            ),
        )
