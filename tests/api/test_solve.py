import pyarrow.parquet as pq
from helpers import invoke
from scipy import stats

import mcverify as mc


def test_the_textbook_case():
    shown = invoke(
        "solve", "textbook/real_size", "--claim", "within_a_tenth", "--for", "n", "--between", 100, 300, "--out", "out"
    )
    found = pq.read_table("out/solve.parquet").to_pylist()[0]
    assert (found["first"], found["stable"], found["theorem"], found["undecided"]) == (175, 189, 289, [])
    assert "289 (uniform_deviation)" in shown.stdout

    def coverage(n):
        return sum(stats.binom.pmf(k, n, 0.5) for k in range(n + 1) if 10 * abs(2 * k - n) <= 2 * n) ** 8

    assert found["violated"] == [n for n in range(100, 301) if coverage(n) < 0.95]


def test_a_value_on_the_line_is_reported_and_does_not_count():
    found = mc.solve("selection", "naive", "m", (1, 2), grid={"alpha": [0.05, 0.1]}, replicates=500_000)
    assert (found.first, found.undecided, found.violated) == ([None, None], [[1], [1]], [[2], [2]])
    assert found.table["alpha"].to_pylist() == [0.05, 0.1]
