"""A recipe says how to train: features, a classifier and a seed. Names are presets, and a TOML file spells one out."""

import os
import tomllib
from itertools import product
from typing import Any, get_args

from pydantic import Field, ValidationError, model_validator

from signbeam.classifiers import AnyClassifier
from signbeam.errors import SignbeamError
from signbeam.features import AnyFeature
from signbeam.features.colours import Colour
from signbeam.features.words import Words
from signbeam.settings import Settings
from signbeam.spreadsheets import read_text
from signbeam.storage import Location
from signbeam.training.augmenting import Augmentation

MAX_BYTES = 100_000

_PATCH = {"side": 48, "margin": -0.06}
_WORDS = {"words_per_type": 60, "false_words": 400, "most_words": 3200}
_PRESETS: dict[str, dict[str, Any]] = {
    "default": {
        "alignment_steps": 2,
        "features": [
            {"kind": "matches", **_PATCH, "step": 4, "sharpness": 0.7, **_WORDS},
            {"kind": "tints", **_PATCH},
            {"kind": "detail", **_PATCH},
            {"kind": "hog", "side": 30, "margin": 0.05, "cell": 5, "colour": "steepest"},
        ],
        "classifier": {"kind": "discriminant"},
        "augmentation": {"rows": 80_000},
    },
    "modular-bow": {"features": [{"kind": "words"}], "classifier": {"kind": "firing"}},
    "standard-bow": {"features": [{"kind": "words", "modular": False}], "classifier": {"kind": "firing"}},
}
# The second paper's presets are named FEATURE-COLOUR-CLASSIFIER.
GRID = ("hog", "lbp", "gist", "icf"), get_args(Colour), ("ovr", "tree", "cs", "larank")
_GRID_PRESETS: dict[str, dict[str, Any]] = {
    f"{feature}-{colour}-{kind}": {"features": [{"kind": feature, "colour": colour}], "classifier": {"kind": kind}}
    for feature, colour, kind in product(*GRID)
}


class Recipe(Settings):
    name: str = "custom"
    seed: int = Field(0, ge=0, lt=2**32)
    max_examples: int = Field(60_000, ge=10, le=500_000)
    alignment_steps: int = Field(0, ge=0, le=4)
    features: tuple[AnyFeature, ...] = Field(min_length=1, max_length=8)
    classifier: AnyClassifier
    augmentation: Augmentation = Augmentation()

    @model_validator(mode="after")
    def _check_features(self) -> Recipe:
        if sum(isinstance(feature, Words) for feature in self.features) > 1:
            raise ValueError("a model has one codebook, so only one feature may be `words` or `matches`")
        return self

    @property
    def words(self) -> Words | None:
        return next((feature for feature in self.features if isinstance(feature, Words)), None)


def load_recipe(
    recipe: Recipe | Location = "default", *, seed: int | None = None, target_precision: float | None = None
) -> Recipe:
    """A preset by name, or a TOML file. A file with `base = "NAME"` lists only what differs from that preset."""
    if isinstance(recipe, Recipe):
        place, fields = recipe.name, recipe.model_dump()
    else:
        place = os.fspath(recipe)
        fields = _read(place) if place.lower().endswith(".toml") else _preset(place, "--recipe")
    if seed is not None:
        fields["seed"] = seed
    if target_precision is not None:
        if not isinstance(classifier := fields.get("classifier"), dict) or classifier.get("kind") != "discriminant":
            raise SignbeamError(f"--target-precision: {place} has its own rule for doubt. Use the default recipe.")
        fields["classifier"] = classifier | {"target_precision": target_precision}
    try:
        return Recipe.model_validate(fields)
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:3])
        raise SignbeamError(f"{place}: {faults}. Correct the recipe; docs/recipes.md lists its settings.") from error


def _preset(name: str, place: str) -> dict[str, Any]:
    if (preset := _PRESETS.get(name) or _GRID_PRESETS.get(name)) is None:
        pattern = "-".join(f"{{{'|'.join(choices)}}}" for choices in GRID)
        raise SignbeamError(f"{place} {name}: no such recipe. Choose {', '.join(_PRESETS)}, {pattern} or a .toml file.")
    return {"name": name, **preset}


def _read(place: str) -> dict[str, Any]:
    try:
        fields = tomllib.loads(read_text(place, MAX_BYTES))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SignbeamError(f"{place}: is not valid TOML ({error}). Correct it.") from error
    if "base" not in fields:
        return fields
    base: dict[str, Any] = _preset(str(fields.pop("base")), f"{place}: base") | {"name": "custom"}
    for key, value in fields.items():
        same_kind = (
            isinstance(value, dict)
            and isinstance(base.get(key), dict)
            and value.get("kind") in (None, base[key].get("kind"))
        )
        base[key] = base[key] | value if same_kind else value
    return base
