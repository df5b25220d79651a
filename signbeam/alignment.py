"""Turn, stretch and move each crop's view to where the sign is, before it is described.

    upright = Aligner(learn_alignment(crops, 2, Augmentation(), random))(crops)

Altered copies have known poses, so ridge regression can learn from a HOG how to undo one. Each step learns from what
the steps before it left over, as in the supervised descent method. It needs no labels but "this is a sign".
"""

from dataclasses import replace

import numpy as np

from signbeam.arrays import Array, Arrays, Floats
from signbeam.cores import on_all_cores
from signbeam.features.hog import hog
from signbeam.patches import Crops, square
from signbeam.products import Affine
from signbeam.training.augmenting import Augmentation

_SIDE, _MARGIN, _CELL = 30, 0.05, 5
_CROPS_AT_ONCE = 64
_RIDGE = 0.3
# Wider than the copies that the classifier learns from, so that those are well within reach.
_WIDTH = 1.4
# Clutter has no right pose, and may ask for any.
_LARGEST_STEP = 0.4


class Aligner:
    def __init__(self, codebook: Arrays) -> None:
        """Each step of its `alignment`, if it has one, is a bias and then weights for each value of the HOG."""
        self._steps = [Affine(step[1:], step[0]) for step in codebook.get("alignment", ())]

    def __call__(self, crops: Crops) -> Crops:
        for step in self._steps:
            moves = np.empty((len(crops), 6), np.float32)
            for start in range(0, len(crops), _CROPS_AT_ONCE):
                moves[start : start + _CROPS_AT_ONCE] = step(_outline(crops[start : start + _CROPS_AT_ONCE]))
            crops = crops.moved(_as_poses(moves))
        return crops


def learn_alignment(crops: Crops, steps: int, altering: Augmentation, random: np.random.Generator) -> Arrays:
    """The second round starts from the poses that the first found, since the boxes themselves are rough."""
    copies, offsets = altering.alter(crops, random), altering.poses(len(crops), random, _WIDTH)
    first = _learn_steps(replace(copies, poses=None), offsets, steps)
    return _learn_steps(replace(copies, poses=Aligner(first)(crops).poses), offsets, steps)


def _learn_steps(upright: Crops, offsets: Array, count: int) -> Arrays:
    from scipy.linalg import solve

    steps = []
    for _ in range(count):
        undoing = (np.linalg.inv(square(offsets)) - np.eye(3))[:, :2].reshape(-1, 6).astype(np.float32)
        moved = upright.moved(offsets)
        batches = [moved[start : start + _CROPS_AT_ONCE] for start in range(0, len(moved), _CROPS_AT_ONCE)]
        rows = np.vstack(on_all_cores(_outline, batches))
        rows -= (mean := rows.mean(axis=0))
        gram = rows.T @ rows
        gram[np.diag_indices(len(gram))] += _RIDGE * np.trace(gram) / len(gram) + 1e-3
        weights = solve(gram, rows.T @ undoing, assume_a="pos")
        steps.append(np.vstack([undoing.mean(axis=0) - mean @ weights, weights]))
        offsets = offsets @ square(_as_poses(rows @ weights + undoing.mean(axis=0)))
    return {"alignment": np.array(steps, np.float32)}


def _outline(crops: Crops) -> Floats:
    return hog(crops.patches(_SIDE, _MARGIN), _CELL)


def _as_poses(moves: Floats) -> Array:
    poses: Array = moves.clip(-_LARGEST_STEP, _LARGEST_STEP).reshape(-1, 2, 3) + np.eye(2, 3)
    return poses
