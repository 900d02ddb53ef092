import math
import os
import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

import mcverify as mc
from mcverify.cli.commands import app

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "mcverify"]


def rows(result):
    """A one-cell result's summary, by claim."""
    return {row["claim"]: row for row in result.summary.to_pylist()}


def outcomes(result):
    return {row["outcome"]: row for row in result.outcomes.to_pylist()}


def run_cell(experiment, replicates, claims=None, outcomes=None, **parameters):
    return mc.run(experiment, replicates=replicates, claims=claims, outcomes=outcomes, parameters=parameters)


def replays(experiment, count, outcomes=None, claims=None, **parameters):
    result = run_cell(experiment, count, claims, outcomes, **parameters)
    return [mc.replay(result, replicate=replicate) for replicate in range(count)]


def assert_rate(row, exact):
    """Within 4.5 standard errors of the exact value."""
    assert abs(row["estimate"] - exact) <= 4.5 * math.sqrt(exact * (1 - exact) / row["replicates"]), (row, exact)


def assert_mean(row, exact):
    assert abs(row["mean"] - exact) <= 4.5 * row["mcse"], (row, exact)


def assert_same_bits(left, right):
    assert left.summary == right.summary
    assert left.outcomes == right.outcomes
    assert repr(left.replicates().to_pydict()) == repr(right.replicates().to_pydict())


def invoke(*words):
    """The command line, in this process."""
    return CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)


def shell(*words, cwd, env=None, **options):
    """The command line, as a user runs it."""
    command = [*COMMAND, *map(str, words)]
    return subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, **options)
