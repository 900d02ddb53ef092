"""Student's and Welch's t tests on 15 + 15 points: compiled, in plain Python, in a bare loop, and in R's SimDesign."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy.special import stdtrit

import mcverify as mc

WORK = "two t tests"

# It keeps no rows, and its tests are written out: R's own t.test would take several times as long.
SIMDESIGN = """
suppressMessages(library(SimDesign))
Generate <- function(condition, fixed_objects) {
  list(x = rnorm(condition$n), y = rnorm(condition$n, condition$effect, 2))
}
Analyse <- function(condition, dat, fixed_objects) {
  n <- condition$n
  difference <- mean(dat$y) - mean(dat$x)
  a <- var(dat$x) / n
  b <- var(dat$y) / n
  radius <- qt(0.975, c(2 * n - 2, (n - 1) * (a + b)^2 / (a^2 + b^2))) * sqrt(a + b)
  c(estimate = difference, covers = abs(difference - condition$effect) <= radius, rejects = abs(difference) > radius)
}
Summarise <- function(condition, results, fixed_objects) {
  c(colMeans(results), rmse = RMSE(results$estimate, condition$effect))
}
study <- function(replicates) runSimulation(
  createDesign(n = 15, effect = 0.5), replicates, Generate, Analyse, Summarise,
  verbose = FALSE, save = FALSE, store_results = FALSE
)
invisible(study(10))
seconds <- system.time(found <- study(as.integer(commandArgs(TRUE)[1])))[["elapsed"]]
cat(seconds, found$covers2)
"""


def draw(rng, n: int = 15, effect: float = 0.5):
    return rng.normal(size=n), rng.normal(effect, 2.0, size=n)


def student(data, n):
    x, y = data
    return mc.Estimate(y.mean() - x.mean(), se=np.sqrt((x.var(ddof=1) + y.var(ddof=1)) / n), df=2 * n - 2)


def welch(data, n):
    x, y = data
    a, b = x.var(ddof=1) / n, y.var(ddof=1) / n
    return mc.Estimate(y.mean() - x.mean(), se=np.sqrt(a + b), df=(n - 1) * (a + b) ** 2 / (a**2 + b**2))


def idle(data):
    return mc.Estimate(0.5, se=1.0, df=20.5)


def study(methods, compile, out=None, function=draw):
    """From the call to the table of measures."""
    trial = mc.comparison(truth=0.5, compile=compile)(function)
    for number, method in enumerate(methods):
        trial.method(method, name=f"method {number}", compile=compile)
    return lambda count: mc.run(trial, replicates=count, threads=1, out=out, overwrite=True).measures()


def test_compiled(race):
    race(WORK, "mcverify", study([student, welch], compile=True), count=500_000)


def test_compiled_with_every_row_written_to_disk(race):
    race(WORK, "with a folder", study([student, welch], compile=True, out="run"), count=500_000)


def test_plain(race):
    race(WORK, "compile=False", study([student, welch], compile=False), count=10_000)


def test_python_loop(race):
    def loop(count):
        rng, found = np.random.default_rng(1), []
        for _ in range(count):
            data = draw(rng)
            found.append([student(data, 15)[:3], welch(data, 15)[:3]])
        estimate, se, df = np.array(found).T
        return estimate.mean(axis=1), (abs(estimate - 0.5) <= stdtrit(df, 0.975) * se).mean(axis=1)

    race(WORK, "a Python loop", loop, count=10_000)


def test_simdesign(race):
    if not shutil.which("Rscript") or subprocess.run(["Rscript", "-e", "library(SimDesign)"]).returncode:
        pytest.skip("it needs Rscript on the path, with SimDesign")
    Path("study.R").write_text(SIMDESIGN)

    def simdesign(count):
        ran = subprocess.run(["Rscript", "study.R", str(max(count, 2))], capture_output=True, text=True, check=True)
        seconds, coverage = map(float, ran.stdout.split())
        assert abs(coverage - 0.95) <= 1 / np.sqrt(count)
        return seconds

    race(WORK, "SimDesign", simdesign, count=10_000, rounds=2, own_clock=True)


def test_overhead_in_plain_python(race):
    """The method does nothing and the data are two small arrays, so all this time is ours."""
    fixed = np.zeros(15)

    def constant(rng):
        return fixed, fixed, rng.random()

    race("overhead of one method in plain Python", "mcverify", study([idle], False, function=constant), count=50_000)
