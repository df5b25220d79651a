"""Encoded images to upright 8-bit pixels: red, green, blue and an unused byte, so that a pixel loads as one word."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import cv2
import numpy as np
import simplejpeg
import xxhash
from PIL import ExifTags, Image, UnidentifiedImageError

from signbeam.arrays import Bytes
from signbeam.errors import UnreadableImageError
from signbeam.jpeg_windows import JpegWindows

# Street panoramas reach about 130 million pixels. Pillow refuses from 179 million, and warns from half of that.
MAX_PIXELS = 160_000_000
MAX_IMAGE_BYTES = 500_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "PPM", "TIFF", "BMP")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", "(Possibly c|C)orrupt EXIF data", module="PIL")

_TOO_LARGE = f"image is past the limit of {MAX_PIXELS:,} pixels"
_DAMAGED = "image is truncated or damaged"
# After these warnings libjpeg paints the rest of the image grey, and Pillow would say nothing.
_LOST_PIXELS = ("premature end", "bad huffman code")
_EXIF = re.compile(b"Exif\0")
_SCENE_PIXELS = 300_000
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Picture:
    """An image from which any number of boxes can be cut, decoding no more of it than they need.

    What a call returns never depends on the calls before it. Each raises UnreadableImageError for a bad image.
    """

    _digest: bytes | None = None
    _size: tuple[int, int] | None = None
    _is_plain_jpeg = False  # upright, and grey or RGB: libjpeg reads these several times quicker without Pillow
    _whole: Bytes | Image.Image | None = None
    _windows: JpegWindows | bool = True  # True until they are tried

    def __init__(self, data: bytes | Bytes, problem: str | None = None) -> None:
        self.data, self.problem = data, problem
        if not isinstance(data, bytes):
            self._whole, self._size = data, (data.shape[1], data.shape[0])

    @property
    def digest(self) -> bytes:
        if self._digest is None:
            self._digest = xxhash.xxh3_128_digest(self.data if isinstance(self.data, bytes) else self.data.data)
        return self._digest

    def size(self) -> tuple[int, int]:
        """The upright width and height."""
        if self._size is None:
            self._size = None if self.problem else _plain_jpeg_size(bytes(self.data))
            self._is_plain_jpeg = self._size is not None
            if self._size is None:
                whole = self._decoded()
                self._size = whole.size if isinstance(whole, Image.Image) else (whole.shape[1], whole.shape[0])
        return self._size

    def pixels(self) -> Bytes:
        """All of it, in shape (height, width, 4)."""
        if self._size is None:
            self.size()
        whole = self._decoded()
        return whole if isinstance(whole, np.ndarray) else _as_pixels(whole)

    def copy_to(self, room: Bytes) -> None:
        """As `pixels`, into an array of that shape. Call `size` first."""
        if self._is_plain_jpeg and self._whole is None:
            try:
                simplejpeg.decode_jpeg(self.data, "RGBX", buffer=room.reshape(-1))
                return
            except ValueError:
                pass  # The careful way finds the cause, or mends it.
        room[:] = self.pixels()

    def region(self, left: int, top: int, right: int, bottom: int, x_step: int = 1, y_step: int = 1) -> Bytes:
        """A part of it, averaged down by steps that are powers of two. Edges must be multiples of their steps."""
        width, height = self.size()
        step = min(x_step, y_step, 8)
        pixels = None
        if self._is_plain_jpeg:
            is_most = 4 * (right - left) * (bottom - top) > width * height
            if width * height > _SCENE_PIXELS and not is_most:
                pixels = self._from_window(left, top, right, bottom, step)
            elif step > 1:
                with suppress(ValueError):
                    pixels = _decode_part(bytes(self.data), left, top, right, bottom, step)
        if pixels is None:
            step, whole = 1, self._decoded()
            if isinstance(whole, np.ndarray):
                pixels = whole[top:bottom, left:right]
            else:
                pixels = _as_pixels(whole.crop((left, top, right, bottom)))
        return _shrink(pixels, x_step // step, y_step // step)

    def _from_window(self, left: int, top: int, right: int, bottom: int, step: int) -> Bytes | None:
        with suppress(ValueError):
            if self._windows is True:
                self._windows = False
                self._windows = JpegWindows(bytes(self.data))
            if isinstance(self._windows, JpegWindows):
                window, x, y = self._windows.cut(left, top, right, bottom)
                return _decode_part(window, left - x, top - y, right - x, bottom - y, step)
        return None

    def _decoded(self) -> Bytes | Image.Image:
        if self.problem:
            raise UnreadableImageError(self.problem)
        if self._whole is None:
            try:
                self._whole = _decode_jpeg(bytes(self.data)) if self._is_plain_jpeg else _decode_any(bytes(self.data))
            except UnreadableImageError as error:
                self.problem = str(error)
                raise
        return self._whole


def decode(data: bytes) -> Bytes:
    """Pixels of shape (height, width, 4)."""
    return Picture(data).pixels()


def encode_jpeg(pixels: Bytes, quality: int = 95) -> bytes:
    """A JPEG of RGB or RGBX pixels, with colour at full resolution."""
    layout = "RGBX" if pixels.shape[2] == 4 else "RGB"
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, layout, "444"))


def _plain_jpeg_size(data: bytes) -> tuple[int, int] | None:
    if not data.startswith(b"\xff\xd8"):
        return None
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        # Pillow reads the header alone, which in a large file is quicker than a search.
        if (len(data) > 200_000 or _EXIF.search(data)) and _turn_of(_open(data)) is not None:
            return None
    except ValueError, KeyError, UnreadableImageError:
        return None
    return (width, height) if 0 < height * width <= MAX_PIXELS and colours not in ("CMYK", "YCCK") else None


def _decode_jpeg(data: bytes) -> Bytes | Image.Image:
    try:
        pixels: Bytes = simplejpeg.decode_jpeg(data, "RGBX")
    except ValueError as error:
        if any(words in str(error).lower() for words in _LOST_PIXELS):
            raise UnreadableImageError(_DAMAGED) from error
        return _decode_any(data)
    return pixels


def _decode_part(data: bytes, left: int, top: int, right: int, bottom: int, step: int) -> Bytes:
    """libjpeg shrinks by up to 8 as it decodes, for less than the price of the full size."""
    height, width, _, _ = simplejpeg.decode_jpeg_header(data)
    height, width = -(-height // step), -(-width // step)
    pixels: Bytes = simplejpeg.decode_jpeg(data, "RGBX", min_height=height, min_width=width, min_factor=step)
    if pixels.shape[:2] != (height, width):
        raise ValueError("libjpeg chose another scale")
    return pixels[top // step : bottom // step, left // step : right // step]


def _shrink(pixels: Bytes, x_step: int, y_step: int) -> Bytes:
    # Halving is OpenCV's quick path.
    while x_step > 1 or y_step > 1:
        size = pixels.shape[1] // min(x_step, 2), pixels.shape[0] // min(y_step, 2)
        pixels = np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR), np.uint8)
        x_step, y_step = max(x_step // 2, 1), max(y_step // 2, 1)
    return pixels


@contextmanager
def _pillow_errors() -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError as error:
        raise UnreadableImageError("image is not a whole JPEG, PNG, WebP, PPM, TIFF or BMP file") from error
    except Image.DecompressionBombError as error:
        raise UnreadableImageError(_TOO_LARGE) from error
    except UnreadableImageError, MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds of error on damaged files.
        raise UnreadableImageError(_DAMAGED) from error


def _open(data: bytes) -> Image.Image:
    with _pillow_errors():
        return Image.open(io.BytesIO(data), formats=FORMATS)


def _turn_of(image: Image.Image) -> Image.Transpose | None:
    # A damaged tag is no reason to lose the pixels. Pillow turns TIFF files itself.
    with suppress(Exception):
        if "exif" in image.info:
            return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _decode_any(data: bytes) -> Image.Image:
    if not data:
        raise UnreadableImageError("image is empty")
    image = _open(data)
    if image.height * image.width > MAX_PIXELS:
        raise UnreadableImageError(_TOO_LARGE)
    if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):
        raise UnreadableImageError("image has signed, 32-bit or floating-point samples, whose range is unknown")
    with _pillow_errors():
        image.load()
        return image if (turn := _turn_of(image)) is None else image.transpose(turn)


def _as_pixels(image: Image.Image) -> Bytes:
    with _pillow_errors():
        if image.mode.startswith("I"):
            # Pillow would clip 16-bit grey at 255.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "gray"), image.convert("RGBA"))
        packed = (image if image.mode == "RGB" else image.convert("RGB")).tobytes("raw", "RGBX")
    return np.frombuffer(packed, np.uint8).reshape(image.height, image.width, 4)
