"""From evidence to confidence.

Three logistic models answer in turn: is the crop a false detection; if not, is it of a known type; and if so, is the
best guess right? The second learns from trial models that lack whole types, by how they score the types that they
lack and those that they have. Comparing across models would teach it to tell the models apart instead.

Only the second sees the context, and only as what it leads one to expect of the evidence. Given it directly, a model
would learn the light and sharpness of the few types that were held out, or of the camera that saw the clutter.

A fourth adds its odds to the second's, from the worst region alone. It is for twins: unknown types that differ from a
known one in one part. They are so few among the held-out types that a joint fit would all but ignore that region.
A fifth does the same from the oddest trait. The held-out types may hold no twin of that kind, so its twins are made up.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from signbeam.arrays import Array, Floats
from signbeam.classifiers.evidence import CONTEXT, EVIDENCE

# The shares of a survey that are taken to be of types the model never saw, to be twins by a region and by a trait, and
# to be clutter when training had none. All are fitted at a larger share.
_UNKNOWN_SHARE, _TWIN_SHARE, _TRAIT_SHARE, _CLUTTER_SHARE, _FITTED_SHARE = 0.004, 0.005, 0.003, 0.01, 0.1
# A bad region is more often a sticker or a branch than a twin, however bad it is.
_HIGHEST_TWIN_ODDS, _HIGHEST_TRAIT_ODDS = 0.1, 1
# A trait shows less clearly on a real sign than on an invented one, where this would be 1.
_TRAIT_GAP = 0.7

# Each model's weights on the evidence and then its bias. Little data leaves them near these.
_USUAL = np.zeros((5, len(EVIDENCE) + 1))
_USUAL[0, [0, -5, -4, -1]] = -6, 6, 6, -3
_USUAL[1, [0, -1]] = 10, -8
_USUAL[2, [0, 1, -1]] = 14, -12, -2
_USUAL[4, [EVIDENCE.index("oddest trait"), -1]] = -16, 10
# The first and third models have only a few hard cases to learn from, and most are views of the same few signs.
_PULL, _CLUTTER_PULL, _MISTAKES_PULL = 0.02, 1, 0.3
# False detections for each sign. A user who labels only a few has more than that. And clutter is easy to collect, so
# more of it should not set more real signs aside.
_LEAST_CLUTTER, _MOST_CLUTTER = 0.03, 0.5
_FOR_TWINS, _FOR_TRAITS = np.isin(EVIDENCE, "worst region"), np.isin(EVIDENCE, "oddest trait")
# An odd trait must not help to set a sign aside. Nor must being far from its type's mean, as a clear variant is.
_FOR_CLUTTER = ~_FOR_TRAITS & ~np.isin(EVIDENCE, "log of the distance from the type's mean row")
# The centre's length is the same for all crops of a type, and would only teach which types were held out.
_FOR_UNKNOWN = ~_FOR_TWINS & ~_FOR_TRAITS & ~np.isin(EVIDENCE, "log of the centre's length, over the usual")
# Little data leaves the context without effect.
_CONTEXT_PULL = 30


class Outcome(NamedTuple):
    """Of each crop's best guess."""

    confidence: Floats
    right: Array
    aside: Array  # it is `false_detection`


@dataclass(frozen=True)
class Trial:
    """Held-out crops."""

    names_clutter: bool  # `false_detection` is among the labels
    evidence: Floats
    is_sign: Array
    named: Array  # the best guess among the sign types is right
    weights: Array
    likeness: Floats | float = 0  # the share of the clutter's chance that goes to a sign of no known type

    def outcome(self, calibration: Floats) -> Outcome:
        false, known, right = chances(self.evidence, calibration)
        sign, false = (1 - false) * known * right, false * (1 - self.likeness) * self.names_clutter
        return Outcome(np.maximum(false, sign), np.where(false > sign, ~self.is_sign, self.named), false > sign)


@dataclass(frozen=True)
class HeldOut:
    known: Trial  # by models that have every type
    unknown: Trial  # by models that lack the crop's type
    familiar: Trial  # by those same models, which have the crop's type
    scrambled: Floats  # the evidence on made-up clutter, which stands in when training was given none


def calibrate(held_out: HeldOut) -> Floats:
    """Each model's weights on the evidence and the context, and then its bias."""
    known, unknown, familiar = held_out.known, held_out.unknown, held_out.familiar
    signs, fits, width = known.is_sign, _USUAL.copy(), len(EVIDENCE)
    evidence, scrambled = known.evidence[:, :width], held_out.scrambled[:, :width]
    if not signs.all():
        fits[0] = _clutter_model(known, unknown)
    elif len(scrambled) and signs.any():
        fits[0] = -common_or_rare(evidence, scrambled, np.ones(len(scrambled)), _CLUTTER_SHARE, -_USUAL[0])
    departure = _departure(known.evidence[signs & known.named])
    common, rare = (
        rows @ departure[:-1] + departure[-1] for rows in (familiar.evidence[familiar.is_sign], unknown.evidence)
    )
    for model, shown, share in ((1, _FOR_UNKNOWN, _UNKNOWN_SHARE), (3, _FOR_TWINS, _TWIN_SHARE)):
        fits[model] = common_or_rare(common * shown, rare * shown, unknown.weights, share, _USUAL[model])
    fits[2] = _logistic(evidence[signs], known.named[signs], known.weights[signs], _USUAL[2], _MISTAKES_PULL)
    fits[4] = _trait_model(evidence[signs & known.named])
    calibration = np.insert(fits, [width] * len(CONTEXT), 0, axis=1)
    calibration[1::2] = fits[1::2, :-1] @ departure.T
    calibration[1::2, -1] += fits[1::2, -1]
    return calibration.astype(np.float32)


def clutter_log_odds(held_out: HeldOut) -> Array:
    """Of each of its known crops."""
    fit = _clutter_model(held_out.known, held_out.unknown)
    log_odds: Array = held_out.known.evidence[:, : len(EVIDENCE)] @ fit[:-1] + fit[-1]
    return log_odds


def _clutter_model(known: Trial, unknown: Trial) -> Array:
    """A type of one physical sign can be held out only as an unknown type, so those stand in for its crops."""
    signs, clutter = known.is_sign.sum(), (~known.is_sign).sum()
    stand_ins = _UNKNOWN_SHARE * signs + max(len(unknown.weights) - signs, 0)
    emphasis = np.where(known.is_sign, 1, max(_LEAST_CLUTTER * signs / max(clutter, 1), 1))
    weights = np.append(known.weights * emphasis, _scaled(unknown.weights, stand_ins))
    crops = np.vstack([known.evidence, unknown.evidence])[:, : len(EVIDENCE)] * _FOR_CLUTTER
    fit = _logistic(crops, np.pad(~known.is_sign, (0, len(unknown.weights))), weights, _USUAL[0], _CLUTTER_PULL)
    fit[-1] -= np.log(max(clutter / max(_MOST_CLUTTER * (signs + stand_ins), 1), 1))
    return fit


def _trait_model(evidence: Floats) -> Array:
    """A twin is taken to be read as noisily as the known signs are, so noisy boxes make for a lenient model."""
    common = evidence * _FOR_TRAITS
    rare: Array = common + _TRAIT_GAP * _FOR_TRAITS - common.sum(axis=0) / max(len(common), 1)
    return common_or_rare(common, rare, np.ones(len(rare)), _TRAIT_SHARE, _USUAL[4])


def _departure(rows: Floats) -> Array:
    """Weights and then a bias, which take from the evidence what the context explains of it in these rows."""
    mean = rows.sum(axis=0, dtype=np.float64) / max(len(rows), 1)
    evidence, context = np.hsplit(rows - mean, [len(EVIDENCE)])
    slopes = np.linalg.solve(context.T @ context + _CONTEXT_PULL * np.eye(len(CONTEXT)), context.T @ evidence)
    return np.vstack([np.eye(len(EVIDENCE)), -slopes, mean[len(EVIDENCE) :] @ slopes])


def common_or_rare(common: Floats, rare: Floats, rare_weights: Array, share: float, usual: Array) -> Array:
    """The log odds that a crop is of the common kind, when the rare kind is `share` of a survey."""
    fit = usual.copy()
    if len(common) and len(rare):
        weights = np.append(np.ones(len(common)), _scaled(rare_weights, _FITTED_SHARE * len(common)))
        fit = _logistic(np.vstack([common, rare]), np.arange(len(weights)) < len(common), weights, usual)
    fit[-1] += np.log(_FITTED_SHARE / share)
    return fit


def _scaled(weights: Array, total: float) -> Array:
    scaled: Array = weights * total / max(weights.sum(), 1e-9)
    return scaled


def chances(evidence: Floats, calibration: Floats) -> Floats:
    """The answers to the three questions, as three rows."""
    logits = (evidence * calibration[:, None, :-1]).sum(axis=2) + calibration[:, -1:]
    against = np.exp(-np.clip(logits, -30, 30))
    for model, highest in ((3, _HIGHEST_TWIN_ODDS), (4, _HIGHEST_TRAIT_ODDS)):
        against[1] += 1 / (1 / against[model] + 1 / highest)
    answers: Floats = 1 / (1 + against[:3])
    return answers


def _logistic(evidence: Floats, outcomes: Array, weights: Array, usual: Array, pull: float = _PULL) -> Array:
    from scipy.optimize import minimize
    from scipy.special import expit

    rows = np.column_stack([evidence, np.ones(len(evidence))])

    def loss(fit: Array) -> tuple[float, Array]:
        logits = rows @ fit
        value = weights @ (np.logaddexp(0, logits) - outcomes * logits) + pull / 2 * ((fit - usual) ** 2).sum()
        return value, rows.T @ (weights * (expit(logits) - outcomes)) + pull * (fit - usual)

    def curvature(fit: Array) -> Array:
        chance = expit(rows @ fit)
        hessian: Array = rows.T * (weights * chance * (1 - chance)) @ rows + pull * np.eye(len(fit))
        return hessian

    return np.asarray(minimize(loss, usual, jac=True, hess=curvature, method="trust-exact").x)
