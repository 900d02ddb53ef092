"""Ways to spend replicates on a study's cells. Each is a short loop over an evaluator."""

from mcverify.engine.evaluator import Evaluator
from mcverify.evidence.records import Record
from mcverify.study.plan import Setting

_FIRST_LOOK = 128


def _plain_settings(evaluator: Evaluator) -> list[Setting]:
    plan, records = evaluator.plan, evaluator.run.records
    return [setting for setting in plan.settings.values() if plan.replicates_for(records[setting.name])]


def run_in_full(evaluator: Evaluator) -> None:
    evaluator.evaluate(_plain_settings(evaluator), evaluator.plan.replicates)


def run_until_decided(evaluator: Evaluator) -> None:
    """Judge each cell at 128 replicates and at each doubling, and leave it once its verdicts are settled.

    Looks come at fixed counts and never on a clock, so threads and interruptions change nothing.
    """
    settings, records = _plain_settings(evaluator), evaluator.run.records
    limits = {setting.name: max(evaluator.plan.replicates, records[setting.name].reached()) for setting in settings}
    look, delta = _FIRST_LOOK, evaluator.delta_per_row()
    while settings:
        due = [setting for setting in settings if records[setting.name].reached() <= look]
        judged = evaluator.evaluate(due, min(look, evaluator.plan.replicates))
        over = {r.id for r in judged if r.replicates == limits[r.id] or _is_decided(r, delta)}
        settings, look = [setting for setting in settings if setting.name not in over], 2 * look


def _is_decided(record: Record, delta: float) -> bool:
    checks = [check for _, check in record.checks if check.probes() and not record.is_retired(check.claim.method)]
    return bool(checks) and all(check.is_settled(check.judge(record, delta)) for check in checks)
