"""Runs the bundled studies, and rewrites the summaries and figures in this folder."""

from pathlib import Path

import pyarrow as pa
import pyarrow.csv

import mcverify as mc
from mcverify.results.terminal import settings as cell_settings

HERE = Path(__file__).parent
COLUMNS = ["claim", "verdict", "fallacy", "replicates", "claimed", "estimate", "mcse", "lower", "upper", "bound"]
MORE = ["tightness", "claimed_failure", "failure", "failure_mcse"]  # the last three are of rare mode
FIGURES = [
    ("tightness", "union_in_the_tail", "tail", {}),
    ("tightness", "erm", "bound", {"claim": "uniform_deviation"}),
    ("tightness", "selection", "coverage", {"claim": "naive"}),
    ("tightness", "wald", "coverage", {"claim": "fixed_dimension"}),
    ("tightness", "lasso", "tightness", {"claim": "l2_bound"}),
    ("textbook", "erm", "slack", {}),
    ("gem", "light_tail", "coverage", {"claim": "light_tail"}),
    ("gem", "folds", "bound", {"claim": "cv_expected_bound"}),
    ("gem", "paper_figures", "boxes", {}),
    ("gem", "paper_figures", "histogram", {}),
]


def summary_rows(name: str, result: mc.Result) -> list[dict[str, object]]:
    settings = cell_settings.telling(result)
    return [
        {"study": name, "settings": cell_settings.label(row, settings)}
        | {key: row.get(key) for key in (*COLUMNS, *MORE)}
        for row in result.summary.to_pylist()
    ]


def main() -> None:
    studies = {name: mc.run(name, progress=True) for name in ("classics", "textbook", "tightness", "gem")}
    for name, results in studies.items():
        rows = [row for part, result in results.items() for row in summary_rows(part, result)]
        pyarrow.csv.write_csv(pa.Table.from_pylist(rows), HERE / f"{name}.csv")
    for name, part, kind, choices in FIGURES:
        figure = studies[name][part].plot(kind, **choices)
        figure.savefig(HERE / f"{name}-{part}-{kind}.png", dpi=200, metadata={"Software": None})


if __name__ == "__main__":
    main()
