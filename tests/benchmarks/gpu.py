"""Checks the GPU path against the CPU, then times it beside PyTorch, JAX and CuPy, all in float64.

python tests/benchmarks/gpu.py [check] [selection] [erm] [lasso]
"""

import importlib.util
import os
import sys
import time

import numpy as np

import mcverify as mc

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
TABLE = np.random.default_rng(1).random((500, 12))
CHECKS = [
    ("selection", {"claims": ["naive", "bonferroni"]}, 3_000_017),
    (
        "selection",
        {"parameters": {"m": 101, "theta": [1, 0, 1], "rule": "max"}, "claims": [], "outcomes": ["bias", "winner"]},
        2_000_000,
    ),
    (
        "selection",
        {"parameters": {"m": 7, "theta": [2, -1], "rho": 0.3}, "outcomes": ["bias", "winner", "hybrid_length"]},
        50_001,
    ),
    ("selection", {"parameters": {"m": 900, "theta": np.linspace(-1, 2, 700)}}, 100_000),
    ("erm_finite", {"parameters": {"risks": [0.3, 0.32, 0.4], "eta": 0.01}}, 1_000_003),
    ("erm_finite", {"parameters": {"n": 2 * 10**9, "risks": [3e-9, *np.linspace(0.3, 0.7, 40)]}}, 100_000),
    ("erm_finite", {"parameters": {"loss": "chi2"}}, 100_000),
    ("erm_finite", {"parameters": {"losses": TABLE, "n": 101}}, 100_000),
    ("erm_finite", {"parameters": {"losses": TABLE, "n": 10**6}}, 100_000),
    ("lasso", {"parameters": {"s": 5}}, 100_001),
    ("lasso", {"parameters": {"n": 60, "p": 101, "design": "ar1", "lam_factor": 0.1, "noise": "student"}}, 5000),
]


def check():
    for experiment, keys, replicates in CHECKS:
        cpu, gpu = (mc.run(experiment, replicates=replicates, device=device, **keys) for device in ("cpu", "cuda"))
        for column in ("verdict", "replicates", "failed"):
            assert cpu.summary[column] == gpu.summary[column], (experiment, column)
        counts = [np.array(result.summary["estimate"]) * replicates for result in (cpu, gpu)]
        rows = [np.array(result.outcomes["outcome"]) != "kkt_residual" for result in (cpu, gpu)]
        for column in ("mean", "sd", "min", "max", "q50", "q99"):
            expected, found = (np.array(r.outcomes[column])[kept] for r, kept in zip((cpu, gpu), rows, strict=True))
            np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9, err_msg=f"{experiment} {column}")
        again = mc.run(experiment, replicates=replicates, device="cuda", **keys)
        assert again.summary == gpu.summary and again.outcomes == gpu.outcomes
        print(
            f"{experiment}: counts differ by at most {np.nanmax(np.abs(counts[0] - counts[1]), initial=0):.0f} in {replicates:,}",
            flush=True,
        )


def rate(function, count):
    function(count)
    times = []
    for _ in range(3):
        start = time.perf_counter()
        function(count)
        times.append(time.perf_counter() - start)
    return count / min(times)


def report(work, ours, peers):
    print(
        f"{work}: mcverify {ours:.3g}/s"
        + "".join(f"; {name} {r:.3g}/s ({ours / r:.2f}×)" for name, r in peers.items()),
        flush=True,
    )


def on_gpu(experiment, claims, **parameters):
    return lambda count: mc.run(experiment, parameters=parameters, claims=claims, replicates=count, device="cuda")


def torch_selection(m, block):
    import torch

    def step(_):
        largest = torch.linalg.vector_norm(torch.randn(m, block, dtype=torch.float64, device="cuda"), torch.inf, dim=0)
        return (largest <= 1.96).sum() + (largest <= 2.8).sum()

    return step


def cupy_selection(m, block):
    import cupy

    generator = cupy.random.RandomState(1)
    largest_of = cupy.ReductionKernel("T x", "T y", "abs(x)", "max(a, b)", "y = a", "0")

    def step(_):
        largest = largest_of(generator.standard_normal((m, block)), axis=0)
        return cupy.count_nonzero(largest <= 1.96) + cupy.count_nonzero(largest <= 2.8)

    return step


def jax_selection(m, block):
    import jax

    jax.config.update("jax_enable_x64", True)

    @jax.jit
    def step(seed):
        largest = abs(jax.random.normal(jax.random.key(seed), (m, block), "float64")).max(axis=0)
        return (largest <= 1.96).sum() + (largest <= 2.8).sum()

    return step


def time_selection():
    for m in (10, 1000):
        block, peers = (1 << 28) // m // 1024 * 1024, {}
        for module, peer in (("torch", torch_selection), ("jax", jax_selection), ("cupy", cupy_selection)):
            if importlib.util.find_spec(module):
                step = peer(m, block)
                peers[module] = rate(
                    lambda count, step=step, block=block: int(sum(map(step, range(count // block)))), 40 * block
                )
        report(f"selection, m = {m}", rate(on_gpu("selection", ["naive", "bonferroni"], m=m), 2 * 10**11 // m), peers)


def time_erm():
    report(
        "erm_finite, n = 200, M = 8", rate(on_gpu("erm_finite", ["uniform_deviation", "excess_risk"]), 5 * 10**9), {}
    )


def torch_lasso(parameters, block=1 << 16):
    """Proximal gradient with the best of several momenta, until the whole block meets the KKT tolerance."""
    import torch

    replay = mc.replay(mc.run("lasso", parameters=parameters, claims=[], outcomes=["l2_error"], replicates=1))
    x, beta = (torch.tensor(replay.data[name], device="cuda") for name in ("X", "beta"))
    lam, gram = replay.parameters["lam"], x.T @ x / len(x)
    step = 1 / float(torch.linalg.eigvalsh(gram)[-1])
    contraction = torch.eye(len(gram), dtype=gram.dtype, device="cuda") - step * gram

    def solve(momentum):
        products = (x @ beta + torch.randn(block, len(x), dtype=x.dtype, device="cuda")) @ x / len(x)
        coef = ahead = torch.zeros_like(products)
        for iteration in range(1, 3000):
            previous, coef = (
                coef,
                torch.nn.functional.softshrink(torch.addmm(products, ahead, contraction, beta=step), step * lam),
            )
            ahead = torch.lerp(previous, coef, 1 + momentum)
            if iteration % 10 == 0:
                gradient = torch.addmm(products, coef, gram, alpha=-1)
                if (
                    torch.where(coef == 0, gradient.abs() - lam, (gradient - lam * coef.sign()).abs()).max()
                    <= 1e-6 * lam
                ):
                    break
        float((coef - beta).norm(dim=1).mean())
        return iteration

    best = min((0.3, 0.45, 0.55, 0.65, 0.75, 0.85), key=solve)
    return rate(lambda count: [solve(best) for _ in range(count // block)], 4 * block)


def time_lasso():
    for parameters in ({"s": 5}, {"s": 5, "design": "ar1", "lam_factor": 0.5}):
        peers = {"torch": torch_lasso(parameters)} if importlib.util.find_spec("torch") else {}
        ours = rate(on_gpu("lasso", ["optimality", "noise_event", "support_recovery"], **parameters), 5_000_000)
        report(f"lasso (200, 500), {parameters}", ours, peers)


if __name__ == "__main__":
    steps = {"check": check, "selection": time_selection, "erm": time_erm, "lasso": time_lasso}
    for name in sys.argv[1:] or steps:
        steps[name]()
