"""Whether a crop has the outline, the bars and the hues of the type that it is taken for.

The same figure means something else on a square than on a disc, or with a bar through it. The known types may never
differ in that way, so nothing in the training data need teach it. A ridge learns to read these traits from invented
signs, while it is held steady along whatever varies within the real types. It reads no words, which belong to a type.
Hues need no reader: the crop's tints are compared with its type's.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from signbeam.arrays import Array, Arrays, Floats
from signbeam.classifiers.base import Sources, TrainingSet
from signbeam.classifiers.cholesky import solve_positive
from signbeam.classifiers.residuals import spread_by_type
from signbeam.classifiers.ridge import scatter_within
from signbeam.features.tints import HUES
from signbeam.products import Affine
from signbeam.training.augmenting import Augmentation, scramble
from signbeam.training.inventing import invent_signs

_INVENTED = 1500
_RIDGE = 1.0
_STEADINESS = 10  # the weight of the scatter within real types, against that of the invented signs
# Colours fainter than this count for little, so that a grey, dark or faded sign clashes with nothing.
_FAINT = 0.2
_CLASH_WEIGHT = 2  # which makes it vary among known signs as much as the other traits do


@dataclass(frozen=True)
class Traits:
    arrays: Arrays

    def __call__(self, rows: Floats, types: Array) -> Floats:
        """How far each row's oddest trait is from its type's, where 1 is the gap between having and lacking it."""
        oddest: Floats = np.abs(self.gaps(rows, types) / self.arrays["trait_leeways"][types]).max(axis=1)
        return oddest

    def gaps(self, rows: Floats, types: Array) -> Floats:
        """A column for each trait that is read, and a last one for the hues."""
        return np.column_stack([self._read(rows) - self._usual[types], self._clash(rows, types)])

    def _clash(self, rows: Floats, types: Array) -> Floats:
        """How much of the colour that a row and its type show in the same places is of different hues."""
        shown, usual = self._colours(rows), self._usual_colours[types]
        both = np.sqrt((shown * shown).sum(axis=1) * (usual * usual).sum(axis=1)).sum(axis=1)
        alike = (shown * usual).sum(axis=1).sum(axis=1)
        clash: Array = _CLASH_WEIGHT * (both - alike) / (both + _FAINT * max(shown.shape[2], 1))
        return clash

    def _colours(self, rows: Floats) -> Floats:
        columns = np.flatnonzero(self.arrays["hues"]).reshape(HUES, -1)
        colours: Array = rows.take(columns, axis=1) / self.arrays["hues"][columns]
        return colours

    @cached_property
    def _usual_colours(self) -> Floats:
        return self._colours(self.arrays["means"])

    def _read(self, rows: Floats) -> Floats:
        return self._reader(np.concatenate([rows[:, run] for run in self._runs], axis=1))

    @cached_property
    def _runs(self) -> list[slice]:
        """The columns before the words, and those after. Slices copy far faster than a list of columns does."""
        words = np.flatnonzero(self.arrays["owners"] >= 0)
        return [slice(words[0]), slice(words[-1] + 1, None)] if len(words) else [slice(None)]

    @cached_property
    def _reader(self) -> Affine:
        return Affine(self.arrays["traits"], np.zeros(self.arrays["traits"].shape[1], np.float32))

    @cached_property
    def _usual(self) -> Floats:
        if self.arrays["trait_leeways"][:, :-1].shape != (usual := self._read(self.arrays["means"])).shape:
            raise ValueError("the traits do not fit the types")
        return usual


def invent_traits(data: TrainingSet, sources: Sources) -> Arrays:
    """How invented signs' values vary with each other, and with their traits."""
    random = np.random.default_rng([data.seed, _INVENTED])
    scenery = scramble(sources.crops(random.choice(sources.typical, _INVENTED)), random)
    signs, traits = invent_signs(scenery, random)
    rows = sources.describe(Augmentation().alter(signs, random))[:, sources.column_types < 0]
    rows -= rows.mean(axis=0)
    return {"scatter": rows.T @ rows / len(rows), "slopes": rows.T @ traits / len(rows), "traits": traits.var(axis=0)}


def with_traits(arrays: Arrays, invented: Arrays, sums: Arrays, rows: Floats, types: Array) -> Arrays:
    """Adds the reader, and more leeway where a sample of a type's rows varies in a trait more than most types do."""
    scatter = invented["scatter"] + _STEADINESS * scatter_within(sums, np.flatnonzero(arrays["owners"] < 0))
    scatter[np.diag_indices(len(scatter))] += _RIDGE * np.trace(invented["scatter"]) / max(len(scatter), 1) + 1e-4
    weights = solve_positive(scatter, invented["slopes"])
    weights *= invented["traits"] / ((weights * invented["slopes"]).sum(axis=0) + 1e-9)
    count = len(arrays["means"])
    arrays = arrays | {"traits": weights, "trait_leeways": np.ones((count, weights.shape[1] + 1), np.float32)}
    spreads = np.column_stack([spread_by_type(gaps, types, count) for gaps in Traits(arrays).gaps(rows, types).T])
    return arrays | {"trait_leeways": np.maximum(spreads / np.median(spreads, axis=0), 1).astype(np.float32)}
