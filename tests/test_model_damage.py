"""A damaged or edited model gives a clear error or works. Nothing in a model can run as code."""

import io
import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import xxhash
from test_images import saved

from signbeam import model_files, outputs
from signbeam.errors import SignbeamError
from signbeam.model import load_model

VALUES = [None, True, -1, 0, 1e300, 10**30, "", "x", [], [[]], [1, "a"], {}, {"a": 1}]
EDITS = [
    lambda array: array[..., :-1],
    lambda array: array[:-1],
    lambda array: array[:0],
    lambda array: array.T,
    lambda array: array[None],
    lambda array: array.ravel(),
    lambda array: np.concatenate([array, array]),
    lambda array: array.astype(np.int64) + 10**6,
    lambda array: np.full(array.shape, np.nan, np.float32),
    lambda array: np.full(array.shape, "x"),
    lambda array: np.array(1.0),
]


@pytest.fixture
def folder(request, tmp_path):
    model = request.getfixturevalue(getattr(request, "param", "model"))
    return Path(shutil.copytree(model.folder, tmp_path / "model"))


def forge(folder, description=None, **files):
    """Change a model and put its checksums right, as no accident would."""
    description = description or json.loads((folder / "model.json").read_bytes())
    for name, data in files.items():
        (folder / f"{name}.npz").write_bytes(data)
        description["checksums"][f"{name}.npz"] = xxhash.xxh3_128_hexdigest(data)
    description.pop("model_id", None)
    (folder / "model.json").write_text(json.dumps({"model_id": outputs.fingerprint(description)[:16], **description}))


def packed(arrays, save=np.savez):
    save(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def works(folder):
    try:
        model = load_model(folder)
        (result,) = model.classify([saved("PNG")])
        assert result.label in model.labels and len(model.examples)
    except SignbeamError as error:
        assert str(folder) in str(error)
        return False
    return True


def damaged(data, generator):
    data = bytearray(data)
    at = generator.randrange(min(len(data), generator.choice([200, len(data)]))) * generator.choice([1, -1])
    data[at] ^= 1 << generator.randrange(8)
    return bytes(data[: generator.choice([None, None, None, at])])


def test_accidents_are_noticed(folder, rounds=80):
    generator = random.Random(0)
    for _ in range(rounds):
        file = folder / generator.choice(["model.json", "arrays.npz", "examples.npz", outputs.MANIFEST])
        original = file.read_bytes()
        file.write_bytes(damaged(original, generator))
        # Some changes to JSON leave its meaning as it was.
        assert not works(folder) or file.suffix == ".json"
        file.write_bytes(original)
    assert works(folder)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("folder", ["model", "default_model"], indirect=True)
def test_edits_that_keep_the_checksums_right_give_only_clear_errors(folder, rounds=150):
    generator, outcomes = random.Random(0), []
    text, data = (folder / "model.json").read_text(), (folder / "arrays.npz").read_bytes()
    arrays = dict(np.load(io.BytesIO(data)))
    for round in range(rounds):
        description, edited = json.loads(text), data
        if round % 3 == 0:
            edited = damaged(data, generator)
        elif round % 3 == 1:
            name = generator.choice(list(arrays))
            edited = packed(arrays | {name: generator.choice(EDITS)(np.atleast_1d(arrays[name]))})
        else:
            parent, key = description, generator.choice(["recipe", "members", "catalogue", "format_version"])
            while isinstance(child := parent[key], dict | list) and child and generator.random() < 0.8:
                parent, key = child, generator.choice(list(child) if isinstance(child, dict) else range(len(child)))
            parent[key] = generator.choice(VALUES)
        forge(folder, description, arrays=edited)
        outcomes.append(works(folder))
    assert any(outcomes) and not all(outcomes)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_is_never_run(folder):
    forge(folder, arrays=packed({"0.codebook.words": np.array([Trap(folder / "sprung")])}))
    assert not works(folder) and not (folder / "sprung").exists()


def test_oversized_and_compressed_files_are_refused_unread(folder):
    forge(folder, arrays=packed({"0.codebook.words": np.zeros(10**6)}, np.savez_compressed))
    with pytest.raises(SignbeamError, match="compressed"):
        load_model(folder)
    with open(folder / "arrays.npz", "wb") as file:
        file.truncate(model_files.MAX_ARRAYS_BYTES + 1)
    with pytest.raises(SignbeamError, match="past the limit of 4,000 MB"):
        load_model(folder)
