"""Logistic regression with weights that the source groups share, plus a smaller offset for each group."""

import numpy as np

GROUPS = ("user", "screen", "inferred")
_SHARED_PENALTY, _OFFSET_PENALTY = 1.0, 15.0
# References are scripts, not verbatim transcripts, so some labels are wrong.
_FALSE_POSITIVE_RATE, _FALSE_NEGATIVE_RATE = 0.002, 0.02
_MAX_ITERATIONS = 40


def _compute_label_reliability(probabilities, labels):
    """The posterior probability that each label is correct."""
    likelihoods = np.where(labels, probabilities, 1 - probabilities)
    return likelihoods / (likelihoods + np.where(labels, _FALSE_POSITIVE_RATE, _FALSE_NEGATIVE_RATE))


class Dataset:
    def __init__(self, rows):
        """A row is a fold, a source group, a feature dictionary, a label and a weight."""
        folds, groups, features, labels, weights = zip(*rows, strict=True)
        self.names = sorted(set().union(*features))
        self.folds, self.groups = np.array(folds), np.array([GROUPS.index(group) for group in groups])
        self.x = np.array([[each.get(name, 0.0) for name in self.names] for each in features], np.float64)
        self.labels, self.weights = np.array(labels, np.float64), np.array(weights)

    def compute_logits(self, model):
        matrix = np.array([[model[group].get(name, 0.0) for name in self.names] for group in GROUPS])
        return (self.x @ matrix.T)[np.arange(len(self.x)), self.groups]

    def compute_losses(self, model):
        logits = self.compute_logits(model)
        likelihoods = np.exp(self.labels * logits - np.logaddexp(0, logits))
        return -self.weights * np.log(likelihoods + _FALSE_POSITIVE_RATE)

    def fit_model(self, held_out_fold, prior, excluded=()):
        """Newton's method. The penalty pulls each weight to its value in the model `prior`, or to 0."""
        size, count = len(self.names), len(GROUPS)
        covariance = np.kron(
            np.ones((count, count)) / _SHARED_PENALTY + np.eye(count) / _OFFSET_PENALTY, np.eye(size)
        )
        precision = np.linalg.inv(covariance)
        is_used = np.array([name not in excluded for name in self.names])
        mean = np.concatenate(
            [[prior[group].get(name, 0.0) for name in self.names] * is_used for group in GROUPS]
        )
        masks = [(self.groups == index) & (self.folds != held_out_fold) for index in range(count)]
        parts = [(self.x[mask] * is_used, self.labels[mask], self.weights[mask]) for mask in masks]
        weights = np.zeros(count * size)
        for _ in range(_MAX_ITERATIONS):
            gradient, hessian = precision @ (weights - mean), precision.copy()
            for index, (x, labels, row_weights) in enumerate(parts):
                block = slice(index * size, (index + 1) * size)
                probabilities = np.exp(-np.logaddexp(0, -x @ weights[block]))
                row_weights = row_weights * _compute_label_reliability(probabilities, labels)
                gradient[block] += x.T @ (row_weights * (probabilities - labels))
                hessian[block, block] += (x.T * (row_weights * probabilities * (1 - probabilities))) @ x
            step = np.linalg.solve(hessian, gradient)
            weights -= step / max(np.abs(step).max() / 2, 1)  # A full step can overshoot.
            if np.abs(step).max() < 1e-2:
                break
        return {
            group: {
                name: round(value, 3)
                for name, value in zip(self.names, row, strict=True)
                if name not in excluded
            }
            for group, row in zip(GROUPS, weights.reshape(count, size).tolist(), strict=True)
        }
