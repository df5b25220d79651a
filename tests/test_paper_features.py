"""The papers' features against VLFeat, and against plain versions of their definitions."""

import os

import cv2
import numpy as np
import pytest
from scipy import ndimage

from signbeam.features.colours import convert
from signbeam.features.gist import gist
from signbeam.features.hog import hog
from signbeam.features.icf import icf
from signbeam.features.lbp import lbp
from signbeam.features.sift import dense_sift


@pytest.fixture(scope="module")
def vlfeat():
    try:
        from benchmarks import vlfeat
    except OSError:
        if os.environ.get("CI"):
            raise
        pytest.skip("libvlfeat1 is not installed")
    return vlfeat


def patches(side=40, count=12):
    """Smooth blotches with noise, cut off so that some areas are flat."""
    random = np.random.default_rng(side)
    blotches = ndimage.gaussian_filter(random.normal(size=(count, 3, side, side)), (0, 0, 2, 2))
    return np.clip(128 + 700 * blotches + random.normal(0, 4, blotches.shape), 0, 255).astype(np.float32)


def plain_gist(plane, margin=None):
    """With FFTs. Without a margin, the filters see the patch mirrored without end."""
    side = len(plane)
    image = np.log(1 + 255 * (plane - plane.min()) / np.ptp(plane))
    image = np.pad(image, (5, 5 + side % 2), "symmetric")
    cycles = np.fft.fftfreq(len(image)) * len(image)
    low_pass = np.exp(-(cycles[:, None] ** 2 + cycles**2) / (4 / np.sqrt(np.log(2))) ** 2)
    image = image - np.fft.ifft2(np.fft.fft2(image) * low_pass).real
    image = image / (0.2 + np.sqrt(abs(np.fft.ifft2(np.fft.fft2(image**2) * low_pass))))
    image = np.pad(image[5 : 5 + side, 5 : 5 + side], margin or (0, side), "symmetric")
    across, down = np.meshgrid(np.fft.fftfreq(len(image)), np.fft.fftfreq(len(image)))
    edges, values = (margin or 0) + np.linspace(0, side, 5).astype(int), []
    for scale in range(4):
        for orientation in range(8):
            angle = (np.arctan2(down, across) + np.pi * orientation / 8 + np.pi) % (2 * np.pi) - np.pi
            gains = np.exp(-3.5 * (np.hypot(across, down) * 1.85**scale / 0.3 - 1) ** 2 - 2 * np.pi * angle**2)
            gains[0, 0] = 0
            response = abs(np.fft.ifft2(np.fft.fft2(image) * gains))
            values += [response[edges[y] : edges[y + 1], edges[x] : edges[x + 1]].mean() for y, x in np.ndindex(4, 4)]
    return np.array(values)


def plain_icf(planes, shrink):
    def blur(plane, radius):
        triangle = np.convolve(np.ones(radius + 1), np.ones(radius + 1)) / (radius + 1) ** 2
        return ndimage.convolve(plane, np.outer(triangle, triangle), mode="reflect")

    colours = np.array([blur(plane / 255, 1) for plane in planes])
    down, across = np.gradient(colours, axis=(1, 2))
    gradients = across + 1j * down
    steepest = np.take_along_axis(gradients, abs(gradients).argmax(axis=0)[None], axis=0)[0]
    length = abs(steepest) / (blur(abs(steepest), 5) + 0.005)
    gaps = [(np.angle(steepest) * 6 / np.pi - orientation + 3) % 6 - 3 for orientation in range(6)]
    channels = np.array([*colours, length, *(length * np.maximum(1 - abs(gap), 0) for gap in gaps)])
    cells = planes.shape[1] // shrink
    whole = channels[:, : cells * shrink, : cells * shrink]
    return whole.reshape(-1, cells, shrink, cells, shrink).mean(axis=(2, 4)).ravel()


@pytest.mark.parametrize(("side", "cell"), [(40, 5), (44, 4), (43, 5), (24, 8)])
def test_lbp_agrees_with_vlfeat(vlfeat, side, cell):
    planes = patches(side)
    expected = [np.ravel([vlfeat.lbp(plane, cell) for plane in patch]) for patch in planes]
    # Compared as shares, since the root magnifies VLFeat's rounding of a zero share.
    np.testing.assert_allclose(lbp(planes, cell) ** 2, np.square(expected), atol=1e-5)


@pytest.mark.parametrize(("side", "cell"), [(40, 5), (44, 4), (30, 5), (69, 4)])
def test_hog_agrees_with_vlfeat(vlfeat, side, cell):
    planes = patches(side).reshape(-1, 1, side, side)
    errors = abs(hog(planes, cell) - [vlfeat.hog(plane[0], cell).ravel() for plane in planes])
    # A gradient within 1e-5 radians of the line between two directions may go to either, which shows in a few planes.
    assert np.mean(errors.max(axis=1) < 1e-5) > 0.85
    assert errors.mean() < 1e-4


@pytest.mark.parametrize(("side", "step", "cell"), [(40, 3, 4), (44, 4, 3)])
def test_dense_sift_agrees_with_vlfeat(vlfeat, side, step, cell):
    planes = convert(patches(side), "gray")
    expected = np.array([vlfeat.dsift(plane[0], step, cell) for plane in planes])
    # Descriptors have unit length. VLFeat approximates its arc tangents and roots.
    assert np.linalg.norm(dense_sift(planes, step, cell) - expected, axis=2).max() < 0.02


@pytest.mark.parametrize("side", [40, 27, 44])
def test_gist_follows_its_definition(side):
    planes = patches(side, 2)
    expected = [np.ravel([plain_gist(plane.astype(float)) for plane in patch]) for patch in planes]
    np.testing.assert_allclose(gist(planes), expected, atol=2e-5)


def test_gist_is_close_to_the_usual_margin_of_32_pixels():
    planes = convert(patches(count=3), "gray")
    expected = np.array([plain_gist(plane[0].astype(float), margin=32) for plane in planes])
    assert np.linalg.norm(gist(planes) - expected) < 0.01 * np.linalg.norm(expected)


@pytest.mark.parametrize(("side", "shrink", "colour"), [(40, 2, "rgb"), (40, 2, "gray"), (30, 4, "luv")])
def test_icf_follows_its_definition(side, shrink, colour):
    planes = convert(patches(side, 4), colour)
    expected = [plain_icf(patch.astype(float), shrink) for patch in planes]
    np.testing.assert_allclose(icf(planes, shrink), expected, atol=2e-4)


@pytest.mark.parametrize(
    ("colour", "code", "order"),
    [
        ("gray", cv2.COLOR_RGB2GRAY, [0]),
        ("hsv", cv2.COLOR_RGB2HSV_FULL, [0, 1, 2]),
        ("lab", cv2.COLOR_RGB2Lab, [0, 1, 2]),
        ("luv", cv2.COLOR_RGB2Luv, [0, 1, 2]),
        ("ycbcr", cv2.COLOR_RGB2YCrCb, [0, 2, 1]),
    ],
)
def test_colours_match_eight_bit_opencv(colour, code, order):
    rgb = patches().round()
    expected = [np.atleast_3d(cv2.cvtColor(patch.transpose(1, 2, 0).astype(np.uint8), code)) for patch in rgb]
    errors = abs(convert(rgb, colour) - np.transpose(expected, (0, 3, 1, 2))[:, order])
    assert np.quantile(errors, 0.995) < 2  # Hue wraps round.


@pytest.mark.parametrize("colour", ["gray", "hsv", "lab", "luv", "rgb", "ycbcr"])
@pytest.mark.parametrize(
    ("describe", "grey_size", "colour_size"),
    [(lambda planes: lbp(planes, 5), 3712, 11136), (gist, 512, 1536), (lambda planes: icf(planes, 2), 3200, 4000)],
    ids=["lbp", "gist", "icf"],
)
def test_a_patch_has_the_same_finite_values_in_any_batch(describe, grey_size, colour_size, colour):
    rgb = patches(count=5)
    rgb[0], rgb[1] = 0, 255
    together = describe(convert(rgb, colour))
    assert together.shape == (5, grey_size if colour == "gray" else colour_size)
    assert np.isfinite(together).all()
    np.testing.assert_array_equal(together, [describe(convert(patch[None], colour))[0] for patch in rgb])
    assert describe(convert(rgb[:0], colour)).shape == (0, together.shape[1])
