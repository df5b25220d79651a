"""Altered copies of training crops: other poses, other light, less detail, and stickers."""

import cv2
import numpy as np
from pydantic import Field

from signbeam.arrays import Array, Bytes, kernel
from signbeam.patches import Crops
from signbeam.settings import Settings

f32 = np.float32
_BLURRED_BOX = (14, 30)  # pixels
_MISFRAMED_SHARE = 0.2


class Augmentation(Settings):
    rows: int = Field(default=0, ge=0, le=1_000_000)  # copies in all
    most_copies: int = Field(default=30, ge=1, le=1000)  # of one crop
    turn: float = Field(default=12, ge=0, le=45)  # degrees
    zoom: float = Field(default=0.1, ge=0, le=0.3)
    stretch: float = Field(default=0.06, ge=0, le=0.3)
    shear: float = Field(default=0.12, ge=0, le=0.5)
    shift: float = Field(default=0.07, ge=0, le=0.2)
    # The share of copies that get each of these.
    shadow: float = Field(default=0.25, ge=0, le=1)
    glare: float = Field(default=0.25, ge=0, le=1)
    blot: float = Field(default=0.15, ge=0, le=1)
    blur: float = Field(default=0.4, ge=0, le=1)
    motion: float = Field(default=0.3, ge=0, le=1)

    def copies(self, types: Array, emphasis: Array, random: np.random.Generator) -> Array:
        """The example behind each copy, in order. A type's share goes with the square root of its examples."""
        weights = np.bincount(types)[types] ** -0.5 * emphasis
        counts = np.minimum(self.rows * weights / weights.sum(), self.most_copies) + random.random(len(types))
        return np.repeat(np.arange(len(types)), counts.astype(int))

    def alter(self, crops: Crops, random: np.random.Generator) -> Crops:
        images, boxes = [], crops.boxes.copy()
        shares = np.array([self.shadow, self.glare, self.blot, self.blur, self.motion])
        for index, box in enumerate(boxes):
            image = crops.image(index).copy()
            shadow, glare, blot, blur, motion = random.random(5) < shares
            if blot:
                _blot(image, box, random)
            if shadow or glare:
                _relight(image, box, shadow, glare, random.random(5))
            if blur and (scale := random.uniform(*_BLURRED_BOX) / (box[2:] - box[:2]).max()) < 1:
                shape = np.array(image.shape[1::-1])
                size = np.maximum(np.rint(shape * scale), 1).astype(int)
                image = np.asarray(cv2.resize(image, size.tolist(), interpolation=cv2.INTER_AREA), np.uint8)
                box *= np.tile(size / shape, 2)
            if motion:
                image = _smear(image, (box[2:] - box[:2]).max() * random.uniform(0.04, 0.16), random.normal(0, 0.6))
            images.append(image)
        packed = Crops.pack(images, boxes)
        return Crops(packed.pixels, packed.layout, packed.boxes, self.poses(len(crops), random))

    def poses(self, count: int, random: np.random.Generator, width: float = 1) -> Array:
        """Random poses within `width` times the settings' spans."""
        spans = np.radians(self.turn), self.zoom, self.stretch, self.shear, self.shift, self.shift
        turn, zoom, stretch, shear, right, down = (random.uniform(-width, width, (count, 6)) * spans).T
        wide, tall, cos, sin = np.exp(zoom + stretch), np.exp(zoom - stretch), np.cos(turn), np.sin(turn)
        rows = [wide * cos, tall * (shear * cos - sin), right], [wide * sin, tall * (shear * sin + cos), down]
        return np.array(rows).transpose(2, 0, 1)


def reframings(count: int, random: np.random.Generator) -> Array:
    """Poses that make new clutter of old: mirrored, upside down or on its side, and in a far rougher box."""
    poses = np.zeros((count, 2, 3))
    mirrors = np.where(random.random((count, 2)) < (0.5, 0.3), -1, 1)
    poses[:, [0, 1], [0, 1]] = mirrors * np.exp(random.uniform(-0.3, 0.15, (count, 1)))
    poses[:, :, 2] = random.uniform(-0.12, 0.12, (count, 2))
    return np.where(random.random((count, 1, 1)) < 0.3, poses[:, ::-1], poses)


def misframings(count: int, random: np.random.Generator) -> Array:
    """Poses for signs, of which some are knocked askew, cut off by the photograph's edge, or in far too large a box."""
    poses, every = np.tile(np.eye(2, 3), (3, count, 1, 1)), np.arange(count)
    askew, cut, loose = poses
    turns = np.radians(random.uniform(15, 45, count)) * random.choice([-1, 1], count)
    askew[:, :, :2] = np.array([[np.cos(turns), -np.sin(turns)], [np.sin(turns), np.cos(turns)]]).transpose(2, 0, 1)
    axes, lost = random.integers(2, size=count), random.uniform(0.15, 0.45, count)
    cut[every, axes, axes], cut[every, axes, 2] = 1 - lost, random.choice([-0.5, 0.5], count) * lost
    before, after = random.uniform(0.1, 0.4, (2, count, 2))
    loose[:, [0, 1], [0, 1]], loose[:, :, 2] = 1 + before + after, (after - before) / 2
    chosen = poses[random.integers(3, size=count), every]
    return np.where(random.random((count, 1, 1)) < _MISFRAMED_SHARE, chosen, np.eye(2, 3))


def scramble(crops: Crops, random: np.random.Generator) -> Crops:
    """Made-up clutter: each crop's own pixels, folded and smeared beyond recognition, at any coarseness."""
    images, boxes = [], []
    for index in range(len(crops)):
        image, knots, side = crops.image(index), int(random.choice([3, 4, 6, 9, 14])), int(random.integers(20, 64))
        places = (random.uniform(-0.2, 1.2, (knots, knots, 2)) * image.shape[1::-1]).astype(f32)
        field = cv2.resize(places, (2 * side, 2 * side), interpolation=cv2.INTER_LINEAR)
        smeared = cv2.remap(image, field[..., 0], field[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        images.append(np.asarray(cv2.resize(smeared, (side, side), interpolation=cv2.INTER_AREA), np.uint8))
        boxes.append((0.1 * side, 0.1 * side, 0.9 * side, 0.9 * side))
    return Crops.pack(images, boxes)


def _blot(image: Bytes, box: Array, random: np.random.Generator) -> None:
    size = box[2:] - box[:2]
    centre, radii = box[:2] + size * random.uniform(0.15, 0.85, 2), size * random.uniform(0.05, 0.16, 2)
    colour = (random.uniform(0.1, 1.6) * image.mean() * random.uniform(0.8, 1.2, 4)).tolist()
    cv2.ellipse(image, (centre.tolist(), (2 * radii).tolist(), random.uniform(0, 180)), colour, -1)


@kernel
def _smear(image: Bytes, length: float, direction: float) -> Bytes:
    """The blur of a moving camera. A `direction` of 0 is level."""
    height, width, taps = image.shape[0], image.shape[1], int(length) + 2
    sums = np.zeros(image.shape, np.uint16)
    for along in np.linspace(-length / 2, length / 2, taps):
        right, down = round(along * np.cos(direction)), round(along * np.sin(direction))
        for y in range(height):
            for x in range(width):
                source = image[min(max(y + down, 0), height - 1), min(max(x + right, 0), width - 1)]
                for channel in range(4):
                    sums[y, x, channel] += source[channel]
    smeared: Bytes = (sums * f32(1 / taps) + f32(0.5)).astype(np.uint8)
    return smeared


@kernel
def _relight(image: Bytes, box: Array, shadow: bool, glare: bool, chances: Array) -> None:
    """A shadow with a straight, hard edge through the sign, and light that clips its bright parts."""
    gain = f32(1)
    if glare:
        gain = f32(max(1.0, (130 + 150 * chances[0]) / max(image[:, :, :3].mean(), 40.0)))
    dark = f32(0.3 + 0.4 * chances[1]) if shadow else f32(1)
    across, down = np.cos(2 * np.pi * chances[2]), np.sin(2 * np.pi * chances[2])
    edge = across * (box[0] + (box[2] - box[0]) * (0.2 + 0.6 * chances[3]))
    edge += down * (box[1] + (box[3] - box[1]) * (0.2 + 0.6 * chances[4]))
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            light = gain * (dark + (1 - dark) * f32(min(max(across * x + down * y - edge + 0.5, 0.0), 1.0)))
            for channel in range(3):
                image[y, x, channel] = min(light * image[y, x, channel] + f32(0.5), f32(255))
