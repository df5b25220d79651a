"""Learn the visual words: a part for each type, or one standard codebook of the same size."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from signbeam.alignment import Aligner, learn_alignment
from signbeam.arrays import Array, Arrays, Floats
from signbeam.crops import crops_at, load_crops
from signbeam.features.matches import Matches
from signbeam.features.words import Words
from signbeam.patches import Crops
from signbeam.recipes import Recipe
from signbeam.records import FALSE_DETECTION
from signbeam.training.kmeans import kmeans
from signbeam.training.outlines import on_sign

_CROPS_FOR_ALIGNMENT, _COPIES_FOR_ALIGNMENT = 10_000, 10
_CROPS_FOR_A_SPACE = 1000
_CROPS_FOR_A_PART = 600
_DESCRIPTORS_FOR_A_WORD = 300
_DESCRIPTORS_FOR_A_STANDARD_WORD = 50
_FEWEST_WORDS = 2


def part_size(feature: Words, label: str, type_count: int) -> int:
    if label == FALSE_DETECTION:
        return feature.false_words
    return min(feature.words_per_type, max(feature.most_words // type_count, _FEWEST_WORDS))


def learn_space(recipe: Recipe, examples: pa.Table, random: np.random.Generator) -> Arrays:
    """What all parts share: the alignment, and the projection of the descriptors."""
    space: Arrays = {}
    if recipe.alignment_steps:
        signs = _signs_for_alignment(examples, random)
        space = learn_alignment(signs, recipe.alignment_steps, recipe.augmentation, random)
    if isinstance(feature := recipe.words, Matches):
        some = examples.take(random.permutation(len(examples))[:_CROPS_FOR_A_SPACE])
        space |= feature.learn_space(_patches(feature, space, some), random)
    return space


def learn_part(
    feature: Words, space: Arrays, examples: pa.Table, family: str | None, count: int, random: np.random.Generator
) -> Arrays:
    """One type's words, from its own examples alone. `word_folds` is the fold that each came from, or -1 for many."""
    examples = examples.slice(0, _CROPS_FOR_A_PART)
    descriptors, rows, points = _descriptors(feature, space, examples, family)
    chosen = random.permutation(len(rows))[: count * _DESCRIPTORS_FOR_A_WORD]
    sample = descriptors[chosen]
    words = kmeans(sample, count, random)
    if not isinstance(feature, Matches):
        return {"words": words, "word_folds": np.full(len(words), -1)}
    # Each centre gives way to its nearest real descriptor, so that a trial can hide the words of the signs it lacks.
    nearest = np.unique(chosen[(sample @ words.T - (sample**2).sum(axis=1, keepdims=True) / 2).argmax(axis=0)])
    folds = examples["fold"].to_numpy()[rows[nearest]]
    return {"words": descriptors[nearest], "word_folds": folds, "word_points": points[nearest]}


def learn_standard(
    feature: Words, space: Arrays, types: Sequence[tuple[pa.Table, str | None]], count: int, random: np.random.Generator
) -> Arrays:
    """Words from all types together, each in proportion to its examples."""
    wanted = count * _DESCRIPTORS_FOR_A_STANDARD_WORD
    share = 3 * wanted / len(feature.points()) / sum(len(examples) for examples, _ in types)
    samples = [(examples.slice(0, int(share * len(examples)) + 1), family) for examples, family in types]
    descriptors = np.concatenate([_descriptors(feature, space, *sample)[0] for sample in samples])
    words = kmeans(random.permutation(descriptors)[:wanted], count, random)
    return {"words": words, "word_folds": np.full(len(words), -1)}


def join_parts(space: Arrays, parts: Sequence[Arrays], modular: bool) -> Arrays:
    """The parts in the order of their labels. `word_types` is each word's label, or -1 in a standard codebook."""
    owners = np.repeat(np.arange(len(parts)) if modular else [-1], [len(part["words"]) for part in parts])
    return space | {name: np.concatenate([part[name] for part in parts]) for name in parts[0]} | {"word_types": owners}


def space_of(codebook: Arrays) -> Arrays:
    return {name: array for name, array in codebook.items() if not name.startswith("word")}


def part_of(codebook: Arrays, owner: int) -> Arrays:
    return {
        name: codebook[name][codebook["word_types"] == owner]
        for name in sorted(codebook.keys() - space_of(codebook).keys() - {"word_types"})
    }


def _signs_for_alignment(examples: pa.Table, random: np.random.Generator) -> Crops:
    """Clutter has no pose to learn. A type's share goes with the square root of its examples."""
    labels, types, counts = np.unique(examples["label"].to_numpy(), return_inverse=True, return_counts=True)
    weights = (counts**-0.5 * ((labels != FALSE_DETECTION) | (len(labels) == 1)))[types]
    wanted = min(_CROPS_FOR_ALIGNMENT, _COPIES_FOR_ALIGNMENT * len(examples))
    return crops_at(examples, random.choice(len(types), wanted, p=weights / weights.sum()))


def _patches(feature: Words, space: Arrays, examples: pa.Table) -> Floats:
    return Aligner(space)(load_crops(examples).crops).patches(feature.side, feature.margin)


def _descriptors(feature: Words, space: Arrays, examples: pa.Table, family: str | None) -> tuple[Floats, Array, Array]:
    """Those on the sign, and the row and the point of each."""
    mask = on_sign(feature.points(), examples["outline"].to_pylist(), family)
    rows, points = np.nonzero(mask)
    return feature.descriptors(_patches(feature, space, examples), space)[mask], rows, points
