"""A batch of training sets, and their columns, standardised within each."""

from dataclasses import dataclass

import numpy as np

from selreport.arrays import Floats, Ints, Mask
from selreport.core import Family, Outcome
from selreport.core.basis import gram, row_blocks
from selreport.models.penalty.quadratic import Quadratic

# Some of the resamples. Where a method takes this, its other arrays have a row for each of those.
Which = Ints | slice
EVERY = slice(None)
_PRODUCTS_AT_ONCE = 10**10  # a third of a second, in which Ctrl-C must wait
FEW_COLUMNS = 20  # their cross-products cost about as much as a gradient


@dataclass(frozen=True)
class TrainingSets:
    """The first axis counts resamples, except in `offset`."""

    family: Family
    offset: Floats
    train: Mask
    counts: Ints  # of the training rows
    weights: Floats  # 0 outside the training rows; they sum to 1
    y: Floats
    spread: Floats  # the response's standard deviation
    eventless: Mask  # no intercept fits, so `y` is replaced by the fit to half an event
    mean: Floats  # of each column, the intercept included
    inverse_sd: Floats  # 0 for a constant column

    def l2(self, penalty: float) -> Floats:
        """As in glmnet, a linear model's L2 part is divided by the response's SD, so units do not matter."""
        return penalty / self.spread if self.family.least_squares else np.full(len(self.y), penalty)

    def weigh(self, values: Floats, which: Which = EVERY) -> Floats:
        """In place. A held-out row counts for nothing, even if its value has overflowed."""
        values *= self.weights[which]
        if np.isnan(values.min()):
            values[~self.train[which]] = 0
        return values

    def residuals(self, eta: Floats, which: Which = EVERY) -> Floats:
        return self.weigh(self.y[which] - self.family.link.mean(eta), which)


def make_training_sets(values: Floats, outcome: Outcome, offset: Floats, train: Mask) -> TrainingSets:
    family, weights = outcome.family, train * outcome.weights
    total = weights.sum(axis=1, keepdims=True)
    weights /= total
    y = np.tile(outcome.y, (len(train), 1))
    counts = train.sum(axis=1)
    eventless = np.abs(train @ family.boundary(outcome.y)) == counts
    if eventless.any():
        trials = total + family.models_probability
        rate = ((weights * y).sum(axis=1, keepdims=True) * total + 0.5) / trials
        eta = family.link.apply(rate) + offset - weights @ offset[:, None]
        y[eventless] = family.link.mean(eta)[eventless]
    response = y - offset if family.least_squares else y
    centred = response - (weights * response).sum(axis=1, keepdims=True)
    spread = np.sqrt((weights * centred**2).sum(axis=1))
    spread = np.where(spread > 1e-13 * np.abs(response).max(axis=1), spread, 1)

    mean, square = np.empty((2, len(train), len(values)))
    for start in range(0, len(values), size := max(16, 100_000 // values.shape[1])):  # to stay in the cache
        block = slice(start, start + size)
        mean[:, block], square[:, block] = weights @ values[block].T, weights @ (values[block] ** 2).T
    variance = square - mean**2
    inverse_sd = np.where(variance > 1e-12 * square, variance, np.inf) ** -0.5
    return TrainingSets(family, offset, train, counts, weights, y, spread, eventless, mean, inverse_sd)


def _products(values: Floats, weights: Floats) -> Floats:
    total, size = np.zeros((len(values),) * 2), _PRODUCTS_AT_ONCE // len(values) ** 2 + 1
    for start in range(0, len(weights), size):
        part, own = values[:, start : start + size], weights[start : start + size]
        if 4 * len(rows := np.flatnonzero(own)) < 3 * len(own):  # enough are left out to repay a copy
            part, own = part.take(rows, axis=1), own[rows]
        total += gram(part.T, own)
    return total


def _products_together(values: Floats, weights: Floats) -> Floats:
    """For every row of `weights`, from one pass over the products of each pair of columns."""
    first, second = np.triu_indices(len(values))
    blocks = row_blocks(values.shape[1], len(first))
    sums = sum(weights[:, rows] @ (values[first, rows] * values[second, rows]).T for rows in blocks)
    products = np.empty((len(weights), len(values), len(values)))
    products[:, first, second] = products[:, second, first] = sums
    return products


class WholeProducts:
    """The cross-products of all rows, from which a training set's cost only the rows left out."""

    def __init__(self, values: Floats, weights: Floats) -> None:
        self.weights, self.total = weights, _products(values, weights)

    def of(self, values: Floats, shares: Floats) -> Floats:
        """`shares` are the weights of the training rows, scaled to sum to 1."""
        train = shares > 0
        if 2 * train.sum() < len(train):
            return _products(values, shares)
        products = self.total - _products(values, self.weights * ~train)
        products /= self.weights @ train
        # A column whose bulk lies in the other rows, as one wild value does, has lost its digits.
        lost = np.flatnonzero(products.diagonal() * self.total[0, 0] < 1e-2 * self.total.diagonal())
        if len(lost) * values.size > _PRODUCTS_AT_ONCE:
            return _products(values, shares)
        products[lost] = (values[lost] * shares) @ values.T
        products[:, lost] = products[lost].T
        return products


@dataclass(frozen=True)
class SharedColumns:
    """All the columns. They are standardised on the fly, so that one matrix serves every resample."""

    values: Floats
    samples: TrainingSets
    whole: WholeProducts | None = None  # only for least squares, whose curvature is the training weights

    def combine(self, intercept: Floats, slopes: Floats, which: Which = EVERY) -> Floats:
        """Resamples x rows, from resamples x columns."""
        raw = slopes * self.samples.inverse_sd[which]
        raw[:, 0] = intercept - (raw * self.samples.mean[which]).sum(axis=1)
        return raw @ self.values

    def correlate(self, residuals: Floats, which: Which = EVERY) -> Floats:
        """Resamples x columns, from resamples x rows."""
        raw = residuals @ self.values.T
        return (raw - raw[:, :1] * self.samples.mean[which]) * self.samples.inverse_sd[which]

    def quadratic(self, curvature: Floats, which: Which = EVERY) -> Quadratic:
        if len(self.values) <= min(FEW_COLUMNS, len(curvature)):
            grams = _products_together(self.values, curvature)
        else:
            products = self.whole.of if self.whole else _products
            grams = np.array([products(self.values, weights) for weights in curvature])
        mass, inverse_sd = grams[:, 0, 0].copy(), self.samples.inverse_sd[which]
        centre = grams[:, 0] / mass[:, None]
        grams -= grams[:, :, :1] * centre[:, None]
        grams *= inverse_sd[:, :, None] * inverse_sd[:, None]
        return Quadratic(mass, (centre - self.samples.mean[which]) * inverse_sd, grams, rooted=False)


@dataclass(frozen=True)
class OwnColumns:
    """As `SharedColumns`, where each resample has a few standardised columns of its own."""

    values: Floats  # resamples x columns x rows

    def combine(self, intercept: Floats, slopes: Floats, which: Which = EVERY) -> Floats:
        return (slopes[:, None] @ self.values[which])[:, 0] + intercept[:, None]

    def correlate(self, residuals: Floats, which: Which = EVERY) -> Floats:
        return (self.values[which] @ residuals[..., None])[..., 0]

    def quadratic(self, curvature: Floats, which: Which = EVERY) -> Quadratic:
        mass, values = curvature.sum(axis=1), self.values[which]
        centre = (values @ curvature[..., None])[..., 0] / mass[:, None]
        root = values - centre[..., None]
        root *= np.sqrt(curvature)[:, None]
        rooted = root.shape[1] > root.shape[2]
        return Quadratic(mass, centre, root if rooted else root @ root.mT, rooted)


Columns = SharedColumns | OwnColumns


def gather(values: Floats, samples: TrainingSets, index: Ints, real: Mask) -> OwnColumns:
    own = values[index]
    own -= np.take_along_axis(samples.mean, index, axis=1)[..., None]
    own *= (np.take_along_axis(samples.inverse_sd, index, axis=1) * real)[..., None]
    return OwnColumns(own)
