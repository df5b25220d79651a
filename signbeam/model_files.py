"""A model on storage: `model.json`, `arrays.npz` and `examples.npz`. Nothing in them is pickled."""

import io
import json
import tokenize
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numba.core.errors import TypingError

from signbeam import outputs, storage
from signbeam.arrays import Arrays
from signbeam.errors import SignbeamError
from signbeam.recipes import Recipe
from signbeam.records import BOX

FORMAT_VERSION = 1
MAX_DESCRIPTION_BYTES = 64_000_000
MAX_ARRAYS_BYTES = 4_000_000_000
_SIGNS_OF_DAMAGE = (
    *(ArithmeticError, AttributeError, EOFError, LookupError, RuntimeError, TypeError, ValueError),
    *(SyntaxError, tokenize.TokenError, zipfile.BadZipFile),  # from the headers in an .npz file
    TypingError,  # a kernel was given an array of another kind
)


@dataclass(frozen=True)
class Member:
    """A codebook and a classifier. A model has one, or one for each detector family."""

    family: str | None
    labels: list[str]
    codebook: Arrays
    classifier: Arrays
    expected: dict[str, Any]


def write_arrays(location: str, arrays: Arrays) -> None:
    with storage.writing(location) as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_arrays(location: str) -> Arrays:
    return _unpacked(storage.read_bytes(location))


def save(
    output: outputs.Output, recipe: Recipe, members: Sequence[Member], examples: pa.Table, details: Mapping[str, Any]
) -> None:
    arrays = {
        f"{index}.{part}.{name}": array
        for index, member in enumerate(members)
        for part, some in (("codebook", member.codebook), ("classifier", member.classifier))
        for name, array in some.items()
    }
    files = {"arrays.npz": _packed(arrays), "examples.npz": _packed(_flattened(examples))}
    for name, data in files.items():
        if len(data) > MAX_ARRAYS_BYTES:
            raise SignbeamError(
                f"{output.folder}: {name} would be past the limit of {MAX_ARRAYS_BYTES // 10**6:,} MB. "
                "Train on fewer types, or with fewer words or examples."
            )
        storage.write_bytes(output.staged(name), data)
    description = {
        "format_version": FORMAT_VERSION,
        "recipe": recipe.model_dump(mode="json"),
        "members": [{"family": each.family, "labels": each.labels, "expected": each.expected} for each in members],
        "parent": None,
        **details,
        "checksums": {name: xxhash.xxh3_128_hexdigest(data) for name, data in files.items()},
    }
    model_id = _identify(description)
    storage.write_json(output.staged("model.json"), {"model_id": model_id, **description})
    output.publish({"model_id": model_id})


def read_description(folder: str) -> dict[str, Any]:
    outputs.read_manifest(folder, "model")
    with sound(folder):
        description: dict[str, Any] = json.loads(_read(folder, "model.json", MAX_DESCRIPTION_BYTES))
        if description["format_version"] > FORMAT_VERSION:
            raise SignbeamError(f"{folder}: was written by a newer signbeam. Upgrade signbeam to open it.")
        if description["model_id"] != _identify(description):
            raise ValueError("model.json does not match its id")
    return description


def read_members(folder: str, description: Mapping[str, Any]) -> list[Member]:
    arrays = _checked(folder, "arrays.npz", description)

    def part(prefix: str) -> Arrays:
        return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

    return [
        Member(
            each["family"], each["labels"], part(f"{index}.codebook."), part(f"{index}.classifier."), each["expected"]
        )
        for index, each in enumerate(description["members"])
    ]


def read_examples(folder: str, description: Mapping[str, Any]) -> pa.Table:
    with sound(folder):
        arrays = _checked(folder, "examples.npz", description)
        images = np.split(arrays["image_bytes"], arrays["image_ends"][:-1])
        columns = {"image": pa.array([image.tobytes() for image in images], pa.binary())}
        columns |= {edge: pa.array(values) for edge, values in zip(BOX, arrays["boxes"], strict=True)}
        for name in ("label", "sign_id", "family"):
            columns[name] = pa.array([text or None for text in arrays[name].tolist()], pa.string())
        return pa.table(columns | {name: pa.array(arrays[name]) for name in ("key", "sign", "fold", "typical")})


@contextmanager
def sound(folder: str) -> Iterator[None]:
    """Report whatever goes wrong in reading a model as damage to it."""
    try:
        yield
    except FileNotFoundError as error:
        raise SignbeamError(f"{folder}: a file of the model is missing ({error}). Copy the whole folder.") from error
    except MemoryError as error:
        raise SignbeamError(f"{folder}: the model is damaged or does not fit in memory. Copy it again.") from error
    except _SIGNS_OF_DAMAGE as error:
        cause = str(error).partition("\n")[0]
        raise SignbeamError(f"{folder}: the model is damaged ({cause}). Copy it again, or train it again.") from error


def _identify(description: Mapping[str, Any]) -> str:
    return outputs.fingerprint({key: value for key, value in description.items() if key != "model_id"})[:16]


def _read(folder: str, name: str, limit: int) -> bytes:
    if (storage.size(f"{folder}/{name}") or 0) > limit:
        raise ValueError(f"{name} is past the limit of {limit // 10**6:,} MB")
    return storage.read_bytes(f"{folder}/{name}")


def _checked(folder: str, name: str, description: Mapping[str, Any]) -> Arrays:
    data = _read(folder, name, MAX_ARRAYS_BYTES)
    if xxhash.xxh3_128_hexdigest(data) != description["checksums"][name]:
        raise ValueError(f"{name} does not match its checksum")
    return _unpacked(data)


def _flattened(examples: pa.Table) -> Arrays:
    images = examples["image"].to_pylist()
    return {
        "image_bytes": np.frombuffer(b"".join(images), np.uint8),
        "image_ends": np.cumsum([len(image) for image in images]),
        "boxes": np.array([examples[edge].to_numpy() for edge in BOX]),
        **{name: np.array(examples[name].fill_null("").to_pylist()) for name in ("label", "sign_id", "family")},
        **{name: examples[name].to_numpy() for name in ("key", "sign", "fold", "typical")},
    }


def _packed(arrays: Arrays) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def _unpacked(data: bytes) -> Arrays:
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        # A compressed array could swell past any limit.
        if any(member.compress_type != zipfile.ZIP_STORED for member in archive.zip.infolist()):
            raise ValueError("its arrays are compressed")
        return dict(archive)
