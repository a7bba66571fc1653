"""Fuzzy c-means in plain NumPy, straight from the definition. Every kernel is held to it."""

import numpy as np


def squared_distances(X, V):
    """For a row with gaps: over the features that it has, scaled up to all of them."""
    X = np.asarray(X, float)
    return np.nansum((X[:, None] - V) ** 2, axis=2) * stretch(X)[:, None]


def stretch(X):
    return X.shape[1] / np.isfinite(X).sum(axis=1)


def memberships(X, V, m):
    d = squared_distances(X, V)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        u = 1 / ((d[:, :, None] / d[:, None, :]) ** (1 / (m - 1))).sum(axis=2)
    on_center = (d == 0).any(axis=1)
    u[on_center] = (d[on_center] == 0) / (d[on_center] == 0).sum(axis=1, keepdims=True)
    return u


def statistics(X, V, m, w=1.0):
    """S, W (per feature) and J."""
    X = np.asarray(X, float)
    um = memberships(X, V, m) ** m * np.reshape(w, (-1, 1))
    scaled = um * stretch(X)[:, None]
    J = (um * squared_distances(X, V)).sum()
    return scaled.T @ np.nan_to_num(X), scaled.T @ np.isfinite(X), J


def update(X, V, m, w=1.0):
    S, W, _ = statistics(X, V, m, w)
    return S / W


def objective(X, V, m, w=1.0):
    return statistics(X, V, m, w)[2]


def converge(X, V, m, w=1.0):
    for _ in range(5000):
        V, before = update(X, V, m, w), V
        if np.abs(V - before).max() < 1e-11 * np.nanstd(X):
            return V
    raise AssertionError("the oracle did not converge")


def spread(X):
    return float(np.sqrt(np.nanvar(np.asarray(X, float), axis=0).sum()))


def centroid_index(found, true):
    """How many true clusters no centre is nearest to."""
    return len(true) - len(set(squared_distances(found, true).argmin(axis=1)))


def blobs(n, d, c, std=1.0, seed=0, dtype=float):
    rng = np.random.default_rng(seed)
    centers = rng.uniform(-10, 10, (c, d))
    labels = rng.integers(c, size=n)
    return (centers[labels] + std * rng.standard_normal((n, d))).astype(dtype), labels, centers
