"""A random sample of a run's accepted results, and the precision that a person's answers on it show."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xxhash
from scipy.special import betaincinv

from signbeam.arrays import Array

CONFIDENCE_LEVEL = 0.95


def draw_sample(spans: Sequence[range], size: int, seed: int, model_id: str) -> Array:
    """Rows in a random order. A larger sample starts with the smaller one, so that no work is lost by asking for more.

    The model is part of the seed. Otherwise a model that learned from one audit would be judged on those very rows.
    """
    random = np.random.default_rng([seed, xxhash.xxh3_64_intdigest(model_id.encode())])
    rows, draws = np.empty(0, np.int64), np.empty(0)
    for span in spans:
        fresh = random.random(len(span))
        rivals = np.flatnonzero(fresh < (draws.max(initial=0) if len(draws) == size else 1))
        rows, draws = np.append(rows, span.start + rivals), np.append(draws, fresh[rivals])
        best = np.argsort(draws)[:size]
        rows, draws = rows[best], draws[best]
    return rows


@dataclass(frozen=True)
class Audit:
    size: int
    right: int
    wrong: int
    passed_over: int
    low: float
    high: float
    claimed: float | None  # the model's mean confidence in the sample

    @classmethod
    def of(cls, answers: Sequence[bool | None], confidences: Sequence[float]) -> Audit:
        """`answers` says, in the sample's order, whether each result was right. None is not answered.

        The interval is Clopper and Pearson's. Stopping early leaves a random sample, but picking and choosing does
        not: so a row that was passed over counts as wrong for the lower end, and as right for the upper.
        """
        reached = max((at + 1 for at, answer in enumerate(answers) if answer is not None), default=0)
        right, wrong = answers.count(True), answers.count(False)
        tail = (1 - CONFIDENCE_LEVEL) / 2
        low = float(betaincinv(right, reached - right + 1, tail)) if right else 0.0
        high = 1 - float(betaincinv(wrong, reached - wrong + 1, tail)) if wrong else 1.0
        claimed = float(np.mean(confidences)) if len(confidences) else None
        return cls(len(answers), right, wrong, reached - right - wrong, low, high, claimed)

    @property
    def precision(self) -> float | None:
        return self.right / (self.right + self.wrong) if self.right + self.wrong else None

    @property
    def is_below_claim(self) -> bool:
        return self.claimed is not None and self.high < self.claimed

    def __str__(self) -> str:
        if self.precision is None:
            return f"Audit: none of the {self.size:,} sampled results is checked yet."
        text = (
            f"Audit: {self.right:,} of {self.right + self.wrong:,} accepted results were right, a precision of "
            f"{self.precision:.1%} ({CONFIDENCE_LEVEL:.0%} interval {self.low:.1%} to {self.high:.1%})."
        )
        if self.passed_over:
            text += f" {self.passed_over:,} that were passed over widen the interval."
        if self.is_below_claim:
            text += f" That is below the {self.claimed:.1%} that the model claims, so do not trust this run."
        return text
