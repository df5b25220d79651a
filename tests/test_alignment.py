"""Poses, the alignment that undoes them, and the measure of a patch's detail."""

import cv2
import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from signbeam.alignment import Aligner
from signbeam.crops import load_crops
from signbeam.features.detail import Detail
from signbeam.patches import square
from signbeam.records import FALSE_DETECTION
from signbeam.training.augmenting import Augmentation


@pytest.fixture(scope="module")
def signs(survey):
    return load_crops(pq.read_table(survey, filters=pc.field("label") != FALSE_DETECTION)).crops


def test_a_move_is_in_the_units_of_the_view_it_moves(signs):
    zoomed = signs.moved(np.array([[[0.5, 0, 0], [0, 0.5, 0]]]))
    shifted = zoomed.moved(np.array([[[1, 0, 0.25], [0, 1, 0]]]))
    assert np.allclose(shifted.patches(32)[..., :24], zoomed.patches(32)[..., 8:], atol=0.05)


def test_two_poses_of_an_unseen_sign_are_aligned_alike(default_model, signs):
    align, random = Aligner(default_model.members[0].codebook), np.random.default_rng(0)
    views = [signs.moved(Augmentation().poses(len(signs), random)) for _ in range(2)]

    def gap(one, other):
        return np.median(np.abs(np.linalg.inv(square(one.poses)) @ square(other.poses) - np.eye(3))[:, :2], axis=0)

    assert (gap(*map(align, views)) < 0.6 * gap(*views)).all()


def test_alignment_does_not_depend_on_the_batch(default_model, signs):
    align = Aligner(default_model.members[0].codebook)
    alone = [align(signs[index : index + 1]).poses[0] for index in range(70)]
    assert np.array_equal(align(signs).poses[:70], alone)


@pytest.mark.parametrize(("side", "middle"), [(24, 16), (48, 32), (75, 48)])
def test_detail_is_the_variance_lost_by_each_halving(signs, side, middle):
    patches, start = signs[:5].patches(side), (side - middle) // 2
    for patch, values in zip(patches, Detail(side=side).describer({})(patches), strict=True):
        light = np.sqrt(patch.mean(axis=0, dtype=float) + 4)[start : start + middle, start : start + middle]
        variances = [cv2.resize(light, (middle >> n,) * 2, interpolation=cv2.INTER_AREA).var() for n in range(5)]
        assert np.allclose(10 * values, np.log([*(1e-4 - np.diff(variances)), light.mean()]), atol=1e-3)
