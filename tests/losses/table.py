"""The table of docs/losses.md, as functions of z = D: (ω, link, φ, ψ)."""

import numpy as np
from numpy import exp, log, log1p, sqrt
from scipy.special import expit


def softplus(a):
    return np.logaddexp(0, a)


def same(x):
    return x


def share(r):
    return r / (1 + r)


TABLE = {
    "A1a": (same, softplus, lambda z: -z, log),
    "A1b": (same, softplus, lambda z: -log(z), lambda z: -1 / z),
    "A2": (sqrt, softplus, lambda z: -(1 + z), lambda z: -(1 + 1 / z)),
    "A3": (same, softplus, lambda z: -log1p(z), lambda z: -log1p(1 / z)),
    "MSE": (same, softplus, lambda z: -(z**2) / 2, same),
    "B1a": (log, same, lambda z: -exp(z), same),
    "B1b": (log, same, lambda z: -z, lambda z: -exp(-z)),
    "Exponential": (log, same, lambda z: -exp(z / 2), lambda z: -exp(-z / 2)),
    "B2": (log, same, lambda z: -log1p(exp(z)), lambda z: -log1p(exp(-z))),
    "CrossEntropy": (share, expit, lambda z: log(1 - z), log),
    "C2": (share, expit, lambda z: z + log(1 - z), same),
    "Hinge": (None, same, lambda z: -np.maximum(1 + z, 0), lambda z: -np.maximum(1 - z, 0)),
    "Wasserstein": (None, same, lambda z: -z, same),
    "Monotone": (None, np.tanh, lambda z: -z, same),
}
WITH_RATIO = [name for name, (omega, *_) in TABLE.items() if omega]
