import pytest
from twins import check

CASES = [
    "np.concatenate((x, i)), np.concatenate([X, Y], axis=1), np.concat([[0], x, w]), np.concatenate((X, w), axis=None), np.append(x, s), np.append(X, A, axis=0)",
    "np.r_[s, x, 1], np.r_[X, A], np.c_[x, I], np.column_stack([np.ones(n), X]), np.vstack([x, y]), np.hstack((k, i)), np.hstack([X, Y]), np.stack((x, y), axis=1)",
    "np.vstack((x, w))",
    "np.delete(X, k, axis=0), np.delete(x, k), np.delete(X.T, k, 1)",
    "np.delete(x, j), np.delete(X, b, axis=0), np.take(x, j), X.take(j, axis=0)",
    "np.insert(x, k, s), np.insert(X, 0, 1, axis=1), np.insert(X, k, w, axis=0), np.insert(i, n, j)",
    "np.take_along_axis(X, I, axis=1)",
    "np.take_along_axis(X, np.argsort(Y, axis=0, kind='stable'), 0), np.flatnonzero(x), np.nonzero(B), np.where(b), i.nonzero()",
    "np.repeat(w, j), X.repeat(2, axis=1), np.repeat(s, n), np.tile(i, 2), np.tile(x, (d, 1)), np.roll(x, k), np.roll(X, k, axis=0), np.roll(I, 1)",
    "np.repeat(u, k), np.tile(u, d)",
    "np.diff(x), np.diff(X, 2, axis=0), np.diff(b), np.diff(i, prepend=0), np.diff(x, append=w)",
    "X.reshape(-1), x[::2].reshape(-1, 1), np.reshape(X.T, (n, d)), X.T.ravel(), np.ravel(T), X[:, ::2].flatten(), np.flip(X), np.flip(I, 1)",
    "x.reshape(k, -1)",
    "np.expand_dims(x, 1).squeeze(1), np.squeeze(T[:1], axis=0), np.atleast_1d(s), np.atleast_2d(x), np.diagonal(X, k), A.diagonal(), np.trace(A), I.trace(k)",
    "np.lib.stride_tricks.sliding_window_view(x, k)",
    "np.zeros(n), np.ones((n, d), dtype=int), np.empty((n, 0)), np.full(d, k), np.zeros_like(B), np.ones_like(i, dtype=float), np.empty_like(x).shape, np.full_like(x, 2), (y.fill(s), y)[1]",
    "np.zeros(k), np.pad(x, k), np.pad(i, (1, 0), constant_values=7), np.unravel_index(k, X.shape), np.unravel_index(j, (2, 3))",
    "x[:k].item(), T.swapaxes(0, -1), np.swapaxes(X, 0, 1), T.transpose(0, 2, 1), np.transpose(T, (1, 0, 2)), X.transpose(), np.ix_(i, j)",
    "(np.add.at(x, j, w), np.subtract.at(x, j, 1), x)[2], (np.maximum.at(X, (j, j), s), X)[1], (np.minimum.at(i, j, j), i)[1], np.add.reduceat(y, j)",
    "np.array([[1, k], [d, 3]]), np.array([s, 1]), np.array(i, dtype=float), np.asarray([x, y]), X.T.copy(), np.copy(x), np.array(range(n + 1)), np.asarray(b, dtype=int)",
    "np.arange(n), np.arange(k, d), np.arange(n, 0, -2), np.arange(s, 2, 0.1), np.arange(d, dtype=float), np.linspace(0, s, n), np.linspace(k, 1, d, endpoint=False)",
    "np.eye(d), np.eye(n, d, k), np.identity(d), np.diag(w), np.diag(j, k), np.diag(X), (np.fill_diagonal(Y, s), Y)[1], np.triu(X, k), np.tril(B)",
    "np.triu_indices(d, 1), np.tril_indices(d, k), np.meshgrid(x, j), linalg.toeplitz(w), linalg.toeplitz(x, j), np.vander(x, 3), np.vander(j, increasing=True)",
]


@pytest.mark.parametrize("expression", CASES)
def test_as_numpy(expression):
    check(expression)
