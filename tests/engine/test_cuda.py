"""The CUDA kernels without a GPU: in Numba's simulator, and compiled to PTX."""

import importlib.util
import os
import subprocess
import sys

import pytest
from helpers import ROOT, shell

needs_extra = pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="needs the cuda extra")

SIMULATED = """
import numpy as np, mcverify as mc
for name, keys in [
    ("selection", {"claims": ["naive"], "outcomes": ["bias"], "replicates": 701}),
    ("selection", {"claims": ["hybrid", "split"], "parameters": {"m": 5, "rho": 0.3, "theta": [1]}, "replicates": 50}),
    ("selection", {"claims": ["conditional", "fixed"], "parameters": {"m": 400, "theta": np.linspace(-1, 2, 300)}, "replicates": 30}),
    ("erm_finite", {"claims": ["decomposition", "kl"], "parameters": {"risks": [0.3, 0.4, 0.35], "eta": 0.02}, "replicates": 300}),
    ("erm_finite", {"claims": ["empirical_bernstein"], "parameters": {"losses": np.eye(35, 3) / 2, "n": 31}, "replicates": 50}),
    ("erm_finite", {"claims": ["kl"], "parameters": {"losses": np.eye(5, 3) / 2, "n": 170}, "replicates": 20}),
    ("lasso", {"claims": ["cone"], "outcomes": ["l2_error"], "parameters": {"n": 30, "p": 43, "lam_factor": 0.1}, "replicates": 21}),
]:
    cpu, gpu = (mc.run(name, device=device, **keys) for device in ("cpu", "cuda"))
    counts = ["verdict", "replicates", "failed", "estimate", "witness"]
    assert cpu.summary.select(counts) == gpu.summary.select(counts), name
    for column in ("mean", "sd", "min", "max", "q25", "q95"):
        np.testing.assert_allclose(gpu.outcomes[column], cpu.outcomes[column], rtol=1e-7)
    assert name == "lasso" or (cpu.outcomes, cpu.replicates()) == (gpu.outcomes, gpu.replicates())
"""


@needs_extra
def test_the_simulated_gpu_agrees_with_the_cpu():
    subprocess.run([sys.executable, "-c", SIMULATED], env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}, check=True)


@needs_extra
def test_every_kernel_compiles_to_ptx():
    lines = subprocess.check_output([sys.executable, ROOT / "tests/cuda_ptx.py"], text=True).splitlines()
    assert len(lines) == 16
    assert all(line.split()[1] == "1" for line in lines)


def test_an_absent_gpu_is_an_error_and_not_a_fall_back():
    refused = shell("run", "selection", "--device", "cuda", cwd=".", env={"CUDA_VISIBLE_DEVICES": ""})
    assert (refused.returncode, os.listdir()) == (2, [])
    assert "--device cuda" in refused.stderr
