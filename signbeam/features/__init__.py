"""Patch descriptions. A new feature is a file with a `Feature` subclass, and its name in `AnyFeature`."""

from typing import Annotated

from pydantic import Field

from signbeam.features.detail import Detail
from signbeam.features.gist import Gist
from signbeam.features.hog import Hog
from signbeam.features.icf import Icf
from signbeam.features.lbp import Lbp
from signbeam.features.matches import Matches
from signbeam.features.tints import Tints
from signbeam.features.words import Words

AnyFeature = Annotated[Detail | Gist | Hog | Icf | Lbp | Matches | Tints | Words, Field(discriminator="kind")]
