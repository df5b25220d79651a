"""The examples that a model keeps, as pictures of its types and to rehearse when it is updated."""

import numpy as np
import pyarrow as pa

from signbeam.columns import rank_within
from signbeam.records import FALSE_DETECTION
from signbeam.training.sampling import fair_share

MAX_KEPT = 20_000
# No two false detections are alike, so an update forgets them unless many are kept.
_CLUTTER_SHARE = 0.25


def examples_to_keep(examples: pa.Table, budget: int = MAX_KEPT) -> pa.Table:
    """Within a type, a first view of every sign is kept before any second view."""
    labels, types = np.unique(examples["label"].to_numpy(), return_inverse=True)
    view = rank_within(examples["sign"].to_numpy())
    order = np.lexsort((view, types))
    # Corrections and typical crops take turns, so that neither crowds out the other.
    turn = rank_within((2 * types + examples["typical"].to_numpy())[order])
    order = order[np.lexsort((turn, types[order]))]
    counts, is_clutter = np.bincount(types), labels == FALSE_DETECTION
    clutter = min(counts[is_clutter].sum(), int(_CLUTTER_SHARE * budget))
    share = fair_share(counts[~is_clutter].tolist(), budget - clutter)
    kept = order[rank_within(types[order]) < np.where(is_clutter, clutter, share)[types[order]]]
    return examples.take(np.sort(kept))
