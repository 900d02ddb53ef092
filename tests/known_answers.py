"""What each part of kernels/revisions.py computes at its present revision.

After raising a revision, or adding a case, renew the stored answers with

    python tests/known_answers.py [PART ...]

It refuses to store a changed answer under the old revision.
"""

import functools
import json
import sys
from pathlib import Path

import numpy as np
import tails
import twins

import mcverify as mc
from mcverify.kernels import draws, lasso_path, solve_lasso
from mcverify.kernels.revisions import RARE, REVISIONS, revisions_of
from mcverify.study.discovery import experiment_names, find_experiment

FOLDER = Path(__file__).parent / "data" / "known_answers"
KEY = np.uint64(0x0123456789ABCDEF)
TOLERANCE = {"rtol": 1e-9, "atol": 1e-5}  # processors round differently, and solvers stop at different points for it


def summary(values):
    """Three signed sums. Changing any one value among a million moves them, and no tail swamps the rest."""
    flat = np.arcsinh(np.nan_to_num(np.asarray(values, float).ravel(), nan=-7.0))
    phases = np.arange(flat.size) * 0.6180339887498949 % 1.0
    return [float(f"{np.sum(flat * np.cos(2 * np.pi * turns * phases)):.13g}") for turns in (0, 1, 2)]


def _table(rows, columns):
    return (np.arange(rows * columns).reshape(rows, columns) ** 2 * 0.7548776662466927) % 1.0


def _experiment(name):
    return find_experiment(name, Path())[0]


def _simulated(experiment, replicates, **parameters):
    """Every outcome of every replicate, but for a solver's residual, which is rounding error."""
    names = [name for name in experiment.outcomes if name != "kkt_residual"]
    table = mc.run(experiment, parameters=parameters, claims=[], outcomes=names, replicates=replicates, keep="all", threads=1).replicates()  # fmt: skip
    columns = sorted(set(table.column_names) - {"cell", "replicate", "status", "kkt_residual"})
    return np.concatenate([np.array(table[name].to_pylist(), float).ravel() for name in columns])


BUILT_INS = {
    "selection": (500, [{}, {"m": 1}, {"m": 1000, "theta": [3, -1, 3]}, {"m": 300, "theta": np.linspace(-1, 2, 300)}, {"m": 7, "rule": "max", "rho": 0.4, "theta": [1]}]),
    "erm_finite": (2000, [{}, {"risks": [0.3, 0.4, 0.35], "eta": 0.02}, {"n": 2 * 10**9, "risks": [1e-9, *np.linspace(0.3, 0.7, 40)]}, {"loss": "chi2"}, {"loss": "chi2", "n": 1}, *({"losses": _table(40, 5), "n": n} for n in (30, 100, 5000)), {"losses": _table(40, 5) < 0.3}]),
    "erm_class": (200, [{}, {"rules": "interval"}, {"rules": "stump", "d": 3}, {"rules": "memoriser"}, {"n": 3000}]),
    "erm_fitted": (50, [{}, {"fitted_on": "independent"}]),
    "lasso": (100, [{}, {"n": 40, "p": 30, "design": "orthogonal", "noise": "laplace"}, {"n": 40, "p": 90, "design": "ar1", "lam_factor": 0.3}, {"n": 40, "p": 90, "design": "equicorrelated", "noise": "student"}]),
    "lasso_inference": (50, [{}, {"n": 60, "p": 40, "lam_factor": 0.5, "signal": 0.5}]),
    "wald": (50, [{}, {"n": 30, "p": 7, "rho": 0.5, "noise": "rademacher"}]),
    "generalization": (30, [{}, {"n": 40, "p": 7, "folds": 4, "rho": 0.3, "noise": "student"}]),
    "penalized": (3, [{"n": 60, "p": 20}, {"n": 40, "p": 70, "folds": 4}, {"n": 40, "p": 20, "penalty": "ridge", "folds": 3}]),
}  # fmt: skip


def _built_in(name):
    replicates, settings = BUILT_INS[name]
    for parameters in settings:
        label = ", ".join(f"{key} = {np.shape(value) or value}" for key, value in parameters.items())
        yield label or "default", _simulated(_experiment(name), replicates, **parameters)


def _streams():
    yield "words", draws.draw(draws.BITS, KEY, 2**40 + 3, 5, 1000).view(np.uint32)
    keys = [mc.stream_key(*parts) for parts in [(1,), ("design", 200, 0.5, None), (2.0, (1, 2))]]
    yield "keys", np.array(keys, np.uint64).view(np.uint16)


def _draws():
    for law in ("NORMAL", "EXPONENTIAL", "UNIFORM"):
        yield law, draws.draw(getattr(draws, law), KEY, 7, 1, 100_001)
    for noise, name in enumerate(draws.NOISES):
        draws.fill_noise(noise, 4.5, KEY, 11, 2, out := np.empty((300, 31)))
        yield name, out


def _lasso_solvers():
    for n, p in [(50, 20), (30, 80)]:
        x, y = _table(n, p) - 0.5, _table(4, n) - 0.5
        yield f"solve_lasso {n, p}", solve_lasso(x, y, 0.01).coef
        yield f"lasso_path {n, p}", lasso_path(x, y[0], np.geomspace(0.05, 0.001, 8))


# Each method's arguments, in every regime that has an algorithm of its own.
SAMPLERS = {
    "random": [()], "uniform": [(-1, 3)], "standard_normal": [()], "normal": [(1, 2)], "lognormal": [(0.5, 2)],
    "standard_exponential": [()], "exponential": [(3,)], "standard_gamma": [(0.3,), (1,), (2.5,), (400,)],
    "gamma": [(1.2, 3)], "beta": [(0.2, 0.4), (2, 0.5), (3, 40)], "chisquare": [(1,), (7,)],
    "noncentral_chisquare": [(0.5, 2), (4, 30)], "f": [(3, 9)], "noncentral_f": [(3, 9, 2)], "standard_t": [(1.5,), (30,)],
    "standard_cauchy": [()], "laplace": [(1, 2)], "logistic": [(1, 2)], "gumbel": [(1, 2)], "rayleigh": [(2,)],
    "pareto": [(2.5,)], "power": [(2.5,)], "weibull": [(0.7,)], "triangular": [(0, 1, 4)], "wald": [(2, 3)],
    "vonmises": [(1, 0.01), (1, 5)], "integers": [(-3, 8), (0, 2**40 + 7)],
    "binomial": [(1, 0.3), (20, 0.3), (200, 0.3), (200, 0.97), (10**7, 0.4)], "poisson": [(0.1,), (3,), (25,), (60,), (1e6,)],
    "negative_binomial": [(3, 0.4)], "geometric": [(0.6,), (0.001,)], "logseries": [(0.8,)],
    "hypergeometric": [(7, 12, 5), (700, 1200, 500)], "zipf": [(2.5,)],
}  # fmt: skip
JOINT_SAMPLERS = {
    "multivariate_normal": lambda rng: rng.multivariate_normal([0, 1], [[2, 1], [1, 3]], 500, method="cholesky"),
    "dirichlet": lambda rng: rng.dirichlet([0.05, 1, 4], 500),
    "multinomial": lambda rng: rng.multinomial(90, [0.1, 0.6, 0.3], 500),
    "multivariate_hypergeometric": lambda rng: rng.multivariate_hypergeometric([5, 30, 9], 12, 500),
    "choice": lambda rng: [rng.choice(400, 50, replace, p) for replace in (True, False) for p in (None, np.arange(400) / 79_800)],
    "permutation": lambda rng: rng.permutation(3000),
    "permuted": lambda rng: rng.permuted(_table(20, 30), axis=1),
    "shuffle": lambda rng: (rng.shuffle(rows := _table(50, 3)), rows)[1],
}  # fmt: skip


def _samplers():
    """Enough draws to reach a rejection's rare branches: as one array, with arrays of parameters, and one by one."""
    for name, settings in SAMPLERS.items():
        for arguments in settings:
            method = getattr(mc.Rng(KEY, 5), name)
            together = method(*arguments, size=100_000)
            apart = method(*(np.full(5000, value) for value in arguments), size=5000)
            yield f"{name}{arguments}", np.concatenate([together, apart, [method(*arguments) for _ in range(100)]])
    for name, draw in JOINT_SAMPLERS.items():
        yield name, draw(mc.Rng(KEY, 5))


def _generator():
    yield "seeding", mc.Rng(KEY, 5).bit_generator.random_raw(10).view(np.uint16)


def _batches():
    @mc.experiment(batch=True)
    def nested(rng, n: int = 1, steps: int = 1):
        return sum(rng.normal(mc.each(rng.gamma(2.0)), size=n).sum(axis=1) for _ in range(steps))

    for parameters in ({"n": 1}, {"n": 700}, {"n": 70_000}, {"steps": 40}):
        count = 300_000 // parameters.get("n", 2) + 4
        result = mc.run(nested, parameters=parameters, replicates=count, keep="all", threads=1)
        yield repr(parameters), result.replicates()["value"].to_numpy()


def _numpy():
    """Its own tests hold each function to NumPy or SciPy, so these few stand for the rest."""
    expression = "np.exp(x), np.log(x + 1), np.sort(x), np.quantile(x, 0.3), x.std(), special.ndtri(x), stats.t.cdf(x, 4), np.linalg.solve(A, x[:6])"
    values = twins.compiled(expression)(x=_table(1, 200)[0] * 0.98 + 0.01, A=_table(6, 6) + 3 * np.eye(6))
    yield "functions", np.hstack(values)


def _classics():
    for name in experiment_names():
        if "classics" in _experiment(name).identity().revisions:
            yield name, _simulated(_experiment(name), 20)


def _rare():
    """A chain would magnify another processor's rounding, so these runs are shallow."""
    from mcverify.kernels.rare.generator import SteeredRng
    from mcverify.kernels.rare.tape import Tape

    for name, settings in SAMPLERS.items():
        yield name, np.concatenate([getattr(SteeredRng(Tape(1, 0)), name)(*item, size=200) for item in settings])
    for name, draw in JOINT_SAMPLERS.items():
        yield name, draw(SteeredRng(Tape(1, 0)))
    bounds = {"tail": {"outcome": "value", "at_most": 20.0, "failure": 1e-6}}
    studies = [
        (tails.coins, {"bounds": bounds, "parameters": {"n": 60}}),
        ("selection", {"claims": ["sidak"], "parameters": {"rho": 0.9, "theta": [1]}}),
        ("erm_finite", {"claims": ["uniform_deviation"], "parameters": {"alpha": 0.9, "n": 20}}),
        ("lasso", {"claims": ["noise_event"], "parameters": {"n": 10, "p": 20, "alpha": 0.9}}),
    ]
    for experiment, keys in studies:
        result = mc.run(experiment, rare=True, runs=2, threads=1, **keys)
        (runs,) = result.record(None).rare_runs.values()
        yield result.manifest.name, np.log(np.concatenate([runs.totals, runs.curves], axis=None) + 1e-300)


CASES = {"streams": _streams, "generator": _generator, "samplers": _samplers, "numpy": _numpy, "draws": _draws}
CASES |= {"batches": _batches, "lasso_solvers": _lasso_solvers, "rare": _rare}
CASES |= {name: functools.partial(_built_in, name) for name in BUILT_INS} | {"classics": _classics}


def revisions_behind(part):
    """Its own, and those of the parts that it is built on."""
    if part in BUILT_INS or part == "classics":
        return _experiment("ridge" if part == "classics" else part).identity().revisions
    if part == "rare":
        return revisions_of(RARE)
    if part == "batches":
        return revisions_of({part, "streams", "samplers"})
    return revisions_of({part, "streams"} if part in ("draws", "samplers") else {part})


def computed(part):
    return {"revisions": revisions_behind(part), "answers": {name: summary(values) for name, values in CASES[part]()}}


def stored(part):
    file = FOLDER / f"{part}.json"
    return json.loads(file.read_text()) if file.exists() else {"revisions": {}, "answers": {}}


def unannounced_changes(old, new):
    """The cases whose values differ although no revision was raised."""
    if any(number > old["revisions"].get(part, 0) for part, number in new["revisions"].items()):
        return []
    shared = old["answers"].keys() & new["answers"].keys()
    return sorted(name for name in shared if not np.allclose(old["answers"][name], new["answers"][name], **TOLERANCE))  # fmt: skip


def renew(parts):
    FOLDER.mkdir(exist_ok=True)
    refused = False
    for part in parts:
        old, new = stored(part), computed(part)
        if changed := unannounced_changes(old, new):
            print(
                f"{part}: raise its revision in kernels/revisions.py from {REVISIONS[part]}. These changed: {changed}"
            )
            refused = True
        elif old["revisions"] != new["revisions"] or old["answers"].keys() != new["answers"].keys():
            lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(sums)}" for name, sums in new["answers"].items())
            text = f'{{"revisions": {json.dumps(new["revisions"])}, "answers": {{\n{lines}\n}}}}\n'
            (FOLDER / f"{part}.json").write_text(text)
            print(f"{part}: renewed")
    return refused


if __name__ == "__main__":
    sys.exit(renew(sys.argv[1:] or CASES))
