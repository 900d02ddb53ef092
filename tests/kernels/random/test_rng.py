"""rng beside NumPy's Generator, and compiled beside Python."""

import copy
import inspect
import pickle

import numba
import numpy as np
import pytest
from scipy import stats
from scipy.stats import sampling

import mcverify as mc
from mcverify.kernels.random.generator.methods import METHODS

ROW, COLUMN, CUBE = np.array([0.5, 2.0, 3.0]), np.array([[1.5], [4.0]]), np.arange(24).reshape(2, 3, 4)
NAMES = {"np": np, "row": ROW, "column": COLUMN, "cube": CUBE, "nan": np.nan, "inf": np.inf}
CALLS = """
normal(); normal(row, column); normal(row, size=(4, 2, 3)); normal(size=0); normal(size=[2, 3]); normal(size=np.int32(2))
normal([0, 1], (1, 2)); normal(True, np.float32(2)); normal(np.array(1.0)); uniform(row, 5); random((2, 0, 3))
random(3, np.float32); standard_normal(2, dtype="float32"); standard_gamma(row, out=np.empty(3)); random(out=np.empty((2, 2)))
gamma(column, row); beta(row, 2, (2, 3)); beta(row[:0], 1); f(row, column); noncentral_f(row, 3, column); standard_t(row)
wald(row, column); triangular(0, row, 3); weibull(row); vonmises(row, column); logseries(row / 4); geometric(0.5); zipf(row + 1)
integers(5); integers(5, size=3, dtype=np.int8); integers(2, size=3, dtype=bool); integers([0, 1], [[5], [9]]); integers(0, size=0)
integers(2**63); integers(2**64, dtype=np.uint64); integers(2**63, 2**64, 3, np.uint64); integers(5, dtype=int); integers(1, 3, dtype="u1")
binomial([3, 40], column / 5); binomial(3, 0.5); poisson(row); negative_binomial(row, 0.5); hypergeometric([5, 50], 30, 20)
multivariate_normal(row, np.eye(3)); multivariate_normal([0, 0], [[1, 0], [0, 1]], (4, 5), method="cholesky")
dirichlet(row); dirichlet(row, (2, 5)); multinomial(5, row / 5.5); multinomial([[5], [6]], [[0.5, 0.5]] * 3)
multivariate_hypergeometric([3, 4], 2, (2, 3)); choice(5); choice(5, (2, 3)); choice(row); choice(["a", "bc"], 3); choice(cube)
choice(cube, (5, 6), axis=1); choice(cube, 2, False, axis=-1); choice(3, (2, 2), p=row / 5.5); choice(3, p=row / 5.5); choice([], 0)
choice(range(4), 2, replace=False, shuffle=False); permutation(0); permutation(4); permutation(cube, 2); permutation(["a", "b"])
permuted(cube); permuted(cube, axis=1); permuted(row, out=np.empty(3)); shuffle(cube.copy(), 1); bytes(3)
"""
MISTAKES = """
normal(0, -1); normal(0, -row); normal(row, size=2); normal(column, size=2); normal(row, [1, 2]); normal(size=2.5); normal(size=-1)
normal("a"); uniform(1, 0); uniform(0, inf); uniform(nan); exponential(-1); lognormal(0, -1); gamma(-1); gamma(1, -1); beta(0, 1)
chisquare(0); f(1, 0); standard_t(0); noncentral_chisquare(1, -1); noncentral_f(0, 1, 1); laplace(0, -1); logistic(0, -1)
gumbel(0, -1); rayleigh(-1); pareto(0); power(0); weibull(-1); triangular(0, 2, 1); triangular(1, 1, 1); wald(0, 1); vonmises(0, -1)
random(dtype=int); random(2, out=np.empty(3)); integers(3, 3); integers([0, 5], 5); integers(300, dtype=np.int8); integers(2**64)
integers(-1, 2, dtype=np.uint8); integers(3, dtype=float); integers(nan); binomial(-1, 0.5); binomial(5, 1.5); binomial(5, nan)
poisson(-1); poisson(nan); poisson(1e300); negative_binomial(0, 0.5); negative_binomial(1, 0); geometric(0); logseries(1); zipf(1)
hypergeometric(2, 2, 5); hypergeometric(-1, 2, 1); multivariate_normal(0, 1); multivariate_normal(row, np.eye(2))
multivariate_normal([0, 0], [[1, 2], [2, 1]], check_valid="raise"); multivariate_normal([0, 0], [[1, 0.5], [0, 1]], check_valid="raise")
multivariate_normal([0], [[-1]], check_valid="raise"); multivariate_normal([0, 0], [[0, 1], [1, 0]], check_valid="raise")
dirichlet([-1, 1]); dirichlet(column); multinomial(-1, [1]); multinomial(3, [0.7, 0.7, 0]); multinomial(3, [nan, 1]); multinomial(3, [])
multivariate_hypergeometric([1, 1], 3); choice(0); choice([]); choice(2.5); choice(3, 4, False); choice(3, p=[0.5, 0.5]); choice(3, p=row)
choice(2, p=[2, -1]); choice(3, 2, False, [1, 0, 0]); choice(row, axis=1); permutation(cube, 3); permuted(row, axis=1); shuffle(3); shuffle((1, 2))
"""
LIMITS = """
normal(2, 0); uniform(2, 2); gamma(0); gamma(0, size=40); gamma(inf); weibull(0); weibull(0, 3); geometric(1); geometric(1, 3); logseries(0)
binomial(0, 0.5); binomial(90, 1); binomial(90, 0); poisson(0); negative_binomial(3, 1); zipf(2000); hypergeometric(30, 0, 12)
hypergeometric(30, 40, 70); normal(0, nan); gamma(nan, size=40); beta(nan, 1); vonmises(0, nan); lognormal([-800, 800], 0)
integers(3, 3, endpoint=True); integers(-1.5, 0.5, 9); multinomial(4, [0, 1, 0]); multinomial(4, [0, 0]); dirichlet([0, 3])
"""


def listed(calls):
    return [call.strip() for line in calls.strip().splitlines() for call in line.split(";")]


def ours_and_numpys(call):
    return [eval(f"rng.{call}", NAMES | {"rng": rng}) for rng in (mc.Rng(1), np.random.default_rng(1))]


@pytest.mark.parametrize("name", METHODS)
def test_arguments_are_numpys(name):
    def described(function):
        return [(item.name, item.kind, item.default) for item in inspect.signature(function).parameters.values()]

    assert described(getattr(mc.Rng(), name)) == described(getattr(np.random.default_rng(), name))


@pytest.mark.parametrize("call", listed(CALLS))
def test_types_and_shapes_are_numpys(call):
    ours, numpys = ours_and_numpys(call)
    assert (type(ours), np.shape(ours), np.asarray(ours).dtype) == (
        type(numpys),
        np.shape(numpys),
        np.asarray(numpys).dtype,
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("call", listed(LIMITS))
def test_limiting_cases_are_numpys(call):
    np.testing.assert_array_equal(*ours_and_numpys(call))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("call", listed(MISTAKES))
def test_errors_are_numpys(call):
    with pytest.raises(Exception) as numpys:
        eval(f"rng.{call}", NAMES | {"rng": np.random.default_rng(1)})
    with pytest.raises((numpys.type, TypeError) if call == 'normal("a")' else numpys.type):
        eval(f"rng.{call}", NAMES | {"rng": mc.Rng(1)})


def numbers_and_arrays(rng, a, size):
    """With a number or an array for `a`, whose values lie in (0, 1)."""
    return (
        rng.uniform(a, 2, size), rng.normal(1, a, size), rng.lognormal(a, size=size), rng.exponential(a, size),
        rng.gamma(a, 2, size), rng.beta(a, 3, size), rng.noncentral_f(3 * a, 4, 2, size), rng.standard_t(a + 2, size),
        rng.laplace(a, size=size), rng.logistic(scale=a, size=size), rng.gumbel(a, a, size), rng.weibull(a, size),
        rng.triangular(0, a, 1, size), rng.wald(a, 2, size), rng.vonmises(a, 2, size), rng.pareto(a, size),
        rng.integers(-10 * a, 6.0, size), rng.binomial(100, a, size), rng.negative_binomial(3, a, size),
        rng.logseries(a, size), rng.zipf(1 + a, size), rng.hypergeometric(40, 50, 60 * a, size),
    )  # fmt: skip


def the_rest(rng, row, cube, replace):
    members, copied, p = [1, 2, 3, 4], cube.copy(), row / row.sum()
    rng.shuffle(members)
    rng.shuffle(copied, axis=1)
    return (
        members, copied, rng.random(), rng.random(3, dtype=np.float32), rng.standard_normal((2, 30), out=np.empty((2, 30))),
        rng.standard_cauchy(3), rng.chisquare(3, 40), rng.integers(2**63), rng.integers(1, 6, (9, 9), np.int8, True),
        rng.integers(2, size=3, dtype=np.bool_), rng.normal(cube[:, :1], [1.0, 2.0, 3.0, 4.0]), rng.poisson(cube.T),
        rng.multivariate_normal(row, np.eye(3) + 1, (2, 5)), rng.multivariate_normal((0, 1), np.eye(2), check_valid="raise"),
        rng.dirichlet(row, 20), rng.multinomial(cube[0], p), rng.multivariate_hypergeometric([3, 4], 2), rng.choice(5),
        rng.choice(row), rng.choice(cube, (5, 2), axis=2), rng.choice(9, 4, replace), rng.choice(row, p=p),
        rng.choice([-1.0, 1.0], size=7), rng.permutation(5), rng.permutation(cube), rng.permuted(cube), rng.permuted(cube, axis=1),
    )  # fmt: skip


@pytest.mark.parametrize(
    ("function", "arguments"),
    [(numbers_and_arrays, (0.6, None)), (numbers_and_arrays, (ROW / 4, (5, 3))), (the_rest, (ROW, CUBE, False))],
)
def test_compiled_code_draws_what_python_does(function, arguments):
    compiled, ours, pythons = numba.njit(function), mc.Rng(3), mc.Rng(3)
    for _ in range(20):
        for found, expected in zip(compiled(ours, *arguments), function(pythons, *arguments), strict=True):
            np.testing.assert_allclose(np.asarray(found), np.asarray(expected), rtol=1e-11, atol=1e-13, strict=True)


def test_compiled_code_checks_parameters_and_shapes():
    @numba.njit
    def draw(rng, scale, size):
        return rng.normal(0.0, scale, size)

    for scale, size, message in [(-ROW, 3, "at least 0"), (ROW, 4, "broadcast"), (ROW[:1], -1, "negative")]:
        with pytest.raises(ValueError, match=message):
            draw(mc.Rng(), scale, size)
    with pytest.raises(numba.TypingError, match="size must be a whole number"):
        draw(mc.Rng(), 1.0, 2.5)


def uses(rng):
    return [
        rng.normal(size=70).sum(),
        stats.skewnorm.rvs(2, random_state=rng),
        stats.bootstrap((ROW,), np.mean, n_resamples=20, method="basic", rng=rng).standard_error,
        stats.wishart.rvs(3, 1.0, random_state=rng),
        stats.qmc.Sobol(1, rng=rng).random(1).item(),
        sampling.DiscreteAliasUrn(np.ones(1000), random_state=rng).rvs(5).sum(),
        rng.spawn(1)[0].random(),
        rng.normal(),
    ]


def test_scipy_takes_it_and_a_restart_is_a_fresh_start():
    rng = mc.Rng(2**64 - 1, 4)
    first = uses(rng)
    rng.restart(5)
    assert not rng.has_drawn
    assert not set(uses(rng)) & set(first)
    rng.restart(4)
    assert uses(rng) == first


def test_a_saved_state_repeats_the_draws():
    rng = mc.Rng(1)
    for _ in range(2):  # before and after its bit generator is asked for
        rng.normal()
        twins = [copy.deepcopy(rng), pickle.loads(pickle.dumps(rng)), rng]
        assert len({twin.normal(size=100).sum() for twin in twins}) == 1
        state, draw = rng.bit_generator.state, rng.normal()
        rng.bit_generator.state = state
        assert rng.normal() == draw
