"""What stops a run early, because going on could only give a misleading result or none."""

import itertools
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from mcverify.engine.jobs import JobMaker
from mcverify.engine.options import Options
from mcverify.errors import InputError, option
from mcverify.evidence.kinds.events import EventCheck
from mcverify.evidence.records import MOST_SKETCHED_POSITIONS, Record
from mcverify.study.plan import Plan, Setting
from mcverify.util import formatting, spans
from mcverify.util.limits import require_memory

_SKETCH_BYTES = 16 * 4096  # typical of a continuous outcome
_TALLY_BYTES = 2000
_FIRST_TRIES = 100
_SECONDS_TO_TRY = 2.0


def require_room(records: Collection[Record], is_stored: bool) -> None:
    tallies = rows = values = 0
    for record in records:
        numbers = record.numbers_per_replicate()
        unsketched = sum(length for length in record.lengths.values() if length > MOST_SKETCHED_POSITIONS)
        width, kept = numbers * len(record.method_keys), min(record.replicates, record.keep)
        tallies += width * _TALLY_BYTES
        if record.has_sketches:
            tallies += (numbers - unsketched) * min(16 * record.replicates, _SKETCH_BYTES)
        rows += kept
        values += kept * width
    require_memory(tallies, f"tallying the outcomes of {formatting.count(len(records), 'cell')}")
    if not is_stored:
        require_memory(8 * values, f"keeping {rows:,} rows with no {option('out')} folder")


def require_rare_mode(plan: Plan, options: Options, records: Collection[Record]) -> None:
    """Refuse a request for rare mode that cannot be met."""
    rare = option("rare", True)
    if options.device != "cpu":
        raise InputError(f"rare mode does not run on a GPU: use {option('device', 'cpu')}")
    if options.part and not plan.study.runs:
        raise InputError(
            f"{option('shard')} cannot go with stopping at a precision, since one shard does not see all the evidence: "
            f"give a fixed number of {option('runs')}"
        )
    if any(record.rare_checks for record in records):
        return
    names = list({name: 0 for record in records for name, claim in record.claims.items() if claim.is_rare})
    if not names:
        raise InputError(f"{rare} needs a claim about a probability, and this study has none")
    served = {name: 0 for s in plan.settings.values() for name in plan.experiment.simulation.union_claims(s.parameters)}
    advice = f"Only {', '.join(served)} can use {rare}" if served else f"Leave out {rare}"
    raise InputError(
        f"{', '.join(names)} of {plan.experiment.name} {'has' if len(names) == 1 else 'have'} no rare mode at these "
        f"settings. {advice}, or write the model as a function of rng with @mc.experiment, which always has one"
    )


def require_flags(record: Record) -> None:
    """A claim with no bound takes its outcome for an event, which only one that is true or false can be."""
    if all(claim.bound is not None for claim in record.claims.values()):
        return
    for name, check in record.checks:
        if isinstance(check, EventCheck) and check.claim.bound is None and not record.values(check.series).is_flag():
            values = record.values(check.series)
            raise InputError(
                f"the claim {name} has no bound, so {check.claim.outcome} must be true or false, but its values run "
                f"from {values.low:.4g} to {values.high:.4g}: give at_most or at_least"
            )


def has_a_value(record: Record) -> bool:
    return any(record.values(series).low <= record.values(series).high for series in record.outcome_series)


def has_failed_throughout(record: Record) -> bool:
    """Given that it has no value: whether enough of its replicates have raised an exception to suspect the code."""
    return record.raised is not None and record.done() >= min(_FIRST_TRIES, spans.size(record.assigned))


def require_a_success(
    maker: JobMaker, failed: Record, others: Iterable[Record], settings: Mapping[str, Setting]
) -> None:
    """A cell may fail because of its parameters. If every cell does, the code is at fault."""
    candidates = [record for record in others if record is not failed]
    for record, method in itertools.product(candidates, maker.method_keys):
        seconds = _SECONDS_TO_TRY / len(candidates) / len(maker.method_keys)
        rows = maker.rows_now(settings[record.id], tuple(record.ranges), method, spans.span(0, _FIRST_TRIES), seconds)
        if not np.isnan(rows.values).all():
            return
    assert failed.raised is not None
    replicate, message = failed.raised
    raise InputError(
        f"every replicate so far has failed, so the run was stopped. Replicate {replicate} raised {message}"
    )
