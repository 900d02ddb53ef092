"""Reads what releases 0.1.0 to 0.3.0 stored, in format 1."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mcverify.evidence.verdicts import APPARENT, ASYMPTOTIC
from mcverify.storage.manifest import Manifest

_CLAIM_FIELDS = (
    "kind", "outcome", "side", "bound", "level", "exact", "tolerance", "finite_variance", "given", "statement",
    "follows", "unmet", "vacuous", "fallacy",
)  # fmt: skip
_ESTIMATED = {"generalization": "cv_bernstein"}  # the one claim whose level came from another simulation


def upgraded_plan(fields: dict[str, Any], manifest: Manifest) -> dict[str, Any]:
    """Format 1 stored a claim as a list of its fields."""
    if manifest.format > 1:
        return fields
    claims = {name: dict(zip(_CLAIM_FIELDS, values, strict=True)) for name, values in fields["claims"].items()}
    for name, claim in claims.items():
        claim["failure"] = [1 - level for level in reversed(claim["level"])]
        claim["estimated"] = name == _ESTIMATED.get(manifest.experiment)
    return fields | {"claims": claims}


def summary_to_show(summary: pa.Table, manifest: Manifest) -> pa.Table:
    """Format 1 gave plain verdicts on asymptotic intervals, and a sample's extreme for a quantile beyond it."""
    if manifest.format > 1:
        return summary
    rows = summary.select(["claim", "verdict", "interval_kind", "note"]).to_pylist()
    for row in rows:
        if row["claim"] == _ESTIMATED.get(manifest.experiment):
            row["interval_kind"] = ASYMPTOTIC
        if row["interval_kind"] == ASYMPTOTIC and row["verdict"] in APPARENT:
            remark = f"not guaranteed: stored as {row['verdict']}, on an interval that is only asymptotic"
            row["verdict"], row["note"] = APPARENT[row["verdict"]], "; ".join(filter(None, (row["note"], remark)))
    changed = {
        name: pa.array([row[name] for row in rows], pa.string()) for name in ("verdict", "interval_kind", "note")
    }
    is_bounded = pc.and_(pc.is_finite(summary["quantile_lower"]), pc.is_finite(summary["quantile_upper"]))
    is_known = pc.or_(pc.not_equal(summary["kind"], "probability"), is_bounded.fill_null(False))
    for name in ("quantile", "quantile_lower", "quantile_upper", "tightness"):
        changed[name] = pc.if_else(is_known, summary[name], None)
    return pa.table({name: changed.get(name, summary[name]) for name in summary.column_names})
