import known_answers
import numpy as np
import pytest

from mcverify.kernels.random.generator.methods import METHODS
from mcverify.kernels.revisions import REVISIONS


@pytest.mark.parametrize("part", REVISIONS)
def test_values_change_only_with_a_revision(part):
    old, new = known_answers.stored(part), known_answers.computed(part)
    assert not known_answers.unannounced_changes(old, new), f"raise the revision of {part} in kernels/revisions.py"
    renewal = f"run `python tests/known_answers.py {part}`"
    assert old["revisions"] == new["revisions"], renewal
    assert old["answers"].keys() == new["answers"].keys(), renewal


def test_every_sampler_has_known_answers():
    assert {*known_answers.SAMPLERS, *known_answers.JOINT_SAMPLERS} == set(METHODS)


def test_one_wrong_value_in_a_million_is_noticed_and_rounding_is_not():
    def answers(values, revision=1):
        return {"revisions": {"part": revision}, "answers": {"case": known_answers.summary(values)}}

    values = np.random.default_rng(1).gamma(2.0, size=10**6)
    wrong, swapped = values.copy(), values.copy()
    wrong[123_456] += 0.01
    swapped[[5, 6]] = values[[6, 5]]
    for changed in (wrong, swapped):
        assert known_answers.unannounced_changes(answers(values), answers(changed)) == ["case"]
        assert known_answers.unannounced_changes(answers(values), answers(changed, revision=2)) == []
    assert known_answers.unannounced_changes(answers(values), answers(values * (1 + 1e-14))) == []
