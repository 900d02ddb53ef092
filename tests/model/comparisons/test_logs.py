import json

from hypothesis import given
from hypothesis import strategies as st

from mcverify.model.comparisons.logs import ERROR, MOST_TEXTS, WARNING, Log, Origin

ORIGINS = [Origin(ERROR, "ValueError"), Origin(WARNING, "UserWarning")]
HEARD = st.tuples(st.sampled_from(ORIGINS), st.sets(st.integers(0, MOST_TEXTS + 1).map(str), min_size=1, max_size=3))


@given(st.lists(st.tuples(HEARD, st.integers(0, 3)), max_size=40))
def test_counts_do_not_depend_on_how_replicates_are_divided(replicates):
    parts, whole = [Log() for _ in range(4)], Log()
    for replicate, ((origin, texts), part) in enumerate(replicates):
        parts[part].note(origin, texts, replicate)
    for part in parts:
        whole.absorb(Log.from_json(json.loads(json.dumps(part.to_json()))))
    expected = set()
    for origin in ORIGINS:
        own = {replicate: texts for replicate, ((source, texts), _) in enumerate(replicates) if source == origin}
        distinct = set().union(*own.values())
        if len(distinct) > MOST_TEXTS:
            expected.add((origin, (len(own), min(own), min(own[min(own)])), True))
        else:
            having = {text: [replicate for replicate in own if text in own[replicate]] for text in distinct}
            expected |= {(origin, (len(found), found[0], text), False) for text, found in having.items()}
    assert set(whole.messages()) == expected
