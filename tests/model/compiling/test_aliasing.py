"""Set-up that is computed once must not lose a change to an array, a list or an object, whatever name it is made by."""

import itertools
import types
from dataclasses import dataclass

import numpy as np
import pytest
from both_ways import share_compiled
from scipy import stats

import mcverify as mc

WORK, START, SLOTS = np.zeros(3), np.ones(5), [0.0, 1.0]
GROUPS = [[1.0, 2.0], [3.0, 5.0], [7.0, 11.0]]


@dataclass
class State:
    counts: np.ndarray


def new_state(n):
    return State(np.zeros(n))


def new_namespace(n):
    return types.SimpleNamespace(counts=np.zeros(n))


def add_to_first(values, amount):
    values[0] += amount
    return amount


def add_to_first_row(table, rng):
    row = table[0]
    row[0] += 1.0
    return rng.random()


def with_view(n):
    whole = np.zeros(n)
    return whole, whole[1:]


def new_counter():
    count = 0

    def following():
        nonlocal count
        count += 1
        return count

    return following


def field_of_an_object(rng, n=3):
    state = new_state(n)
    state.counts[0] = rng.random()
    return state.counts + rng.random()


def field_of_a_namespace(rng, n=3):
    state = new_namespace(n)
    counts = state.counts
    counts[0] = rng.random()
    return state.counts + rng.random()


def parameter_of_a_frozen_law(rng, n=3):
    means = np.zeros(n)
    law = stats.norm(means)
    means[0] = rng.random()
    return law.cdf(rng.random(n))


def global_scratch(rng, n=3):
    work = WORK
    work[0] = rng.random()
    return WORK + rng.random()


def output_by_position(rng, n=3):
    total, step = np.zeros(n), np.ones(n)
    for _ in range(rng.integers(5)):
        np.add(total, step, total)
    return total + rng.random()


def bound_method(rng, n=3):
    sizes = [1.0]
    push = sizes.append
    for _ in range(rng.integers(5)):
        push(2.0)
    return np.full(n, sum(sizes))


def closure_with_a_state(rng, n=3):
    following, total = new_counter(), 0.0
    for _ in range(n):
        total += following() * rng.random()
    return np.full(n, total)


def generator_in_a_list(rng, n=3):
    designs, total = [np.random.default_rng(1)], 0.0
    for _ in range(n):
        total += designs[0].normal() * rng.random()
    return np.full(n, total)


def one_row_twice(rng, n=3):
    rows = [np.zeros(n)] * 2
    rows[0][0] = rng.random()
    return rows[1]


def returned_with_its_view(rng, n=3):
    whole, tail = with_view(n)
    tail[0] = rng.random()
    return whole


def lists_changed_by_a_loop(rng, n=3):
    first, second = [0.0], [1.0]
    for bucket in (first, second):
        bucket.append(rng.random())
    return np.full(n, sum(first) + sum(second))


def rows_changed_by_a_loop(rng, n=3):
    table = np.ones((n, n))
    for index, row in enumerate(table):
        row += index * rng.random()
    return table[1]


def row_kept_from_a_loop(rng, n=3):
    table = np.ones((n, n))
    for row in table:
        if rng.random() < 2:
            last = row
    table[n - 1] = 5.0
    return last + rng.random()


def window_of_random_length(rng, n=3):
    x = np.arange(10.0)
    windows = np.lib.stride_tricks.sliding_window_view(x, rng.integers(n, 5))
    x[0] = 7.0
    return windows[0, :n]


def row_by_a_named_slice(rng, n=3):
    table, part = np.ones((n, n)), slice(0, n)
    row = table[rng.integers(n), part]
    table *= 2
    return row + rng.random()


def part_of_a_helpers_argument(rng, n=3):
    table, total = [[0.0], [0.0]], 0.0
    for _ in range(rng.integers(5)):
        total += add_to_first_row(table, rng)
    return np.full(n, total + table[0][0])


def inner_function_and_an_alias(rng, n=3):
    shift = np.zeros(n)
    alias = shift

    def moved(x):
        return x + shift

    alias[0] = 4.0
    return moved(rng.random(n))


def inner_function_and_a_helper(rng, n=3):
    shift = np.zeros(n)

    def moved(x):
        return x + shift

    amount = add_to_first(shift, 4.0)
    return moved(rng.random(n)) + amount


def default_of_a_lambda(rng, n=3):
    scale = rng.random()
    scale = 2.0 * n
    return (lambda x, by=scale: x * by)(rng.random(n))


def index_assigned_with_its_item(rng, n=3):
    x = rng.random(n)
    at = 0
    at, x[at] = rng.integers(1, n), 5.0
    return x


def operand_changed_by_a_later_one(rng, n=3):
    x = rng.random(n)
    return 2 * x + add_to_first(x, rng.random())


def pair_as_an_index(rng, n=3):
    table, total = rng.random((n, n)), 0.0
    for pair in itertools.combinations(range(n), 2):
        total += np.sum(table[pair])
    return np.full(n, total + sum(np.sum(table[pair]) for pair in itertools.permutations(range(n), 2)))


def subsets_as_numbers(rng, n=3):
    x, total = rng.random(n), 0.0
    for subset in itertools.combinations(range(n), 2):
        total += x[np.array(subset)].prod() + subset[0]
    return np.full(n, total)


def rows_of_a_list_are_joined(rng, n=3):
    total = np.mean(GROUPS[rng.integers(n)] + GROUPS[rng.integers(n)]) + GROUPS[rng.integers(n)][1]
    for weight, group in zip(rng.random(n), GROUPS):  # noqa: B905
        total += weight * max(group + group)
    return np.full(n, total)


def any_and_all_stop_drawing(rng, n=3):
    is_hit = any(rng.random() < 0.3 * (i + j) for i in range(n) if rng.random() < 0.9 for j in range(rng.integers(3)))
    are_small = all(rng.random() < 0.5 for _ in range(n))
    return rng.random(n) + is_hit + 2 * are_small


def frozen_law_by_other_names(rng, n=3):
    law = stats.t(5, 1)
    cdf = law.sf
    return cdf(law.rvs(n, rng)) + stats.norm().rvs(n, random_state=rng) + law.ppf(q=rng.random())


def frozen_normal_vector(rng, n=3):
    law = stats.multivariate_normal(np.ones(n), 0.5 + np.eye(n))
    return law.logpdf(rng.random((n, n)))


def frozen_law_as_an_argument(rng, n=3):
    return np.full(n, stats.kstest(rng.normal(size=9), stats.norm(1, 2).cdf).statistic)


def assigned_by_an_inner_function(rng, n=3):
    total = 1.0

    def add(amount):
        nonlocal total
        total += amount

    add(rng.random())
    total = total * 2
    add(rng.random())
    return np.full(n, total)


def inner_function_assigns_a_known_value(rng, n=3):
    level = 1.0

    def lower():
        nonlocal level
        level = 0.5

    level = 2.0
    if rng.random() < 0.5:
        lower()
    return np.full(n, level)


def starts_from_a_global(rng, n=3):
    x = START[:n]
    for _ in range(n):
        x = x + rng.random(n)
    return x


def tables_that_are_only_read(rng, n=3):
    x, total = rng.random(n), 0.0
    for rank, places in enumerate([[0, 1], [1, 2]] * 9):
        total += rank * x[places].mean() + places[0]
    for row in np.eye(n):
        total += row @ x
    return np.full(n, total + GROUPS[rng.integers(n)] @ x[:2] + sum(GROUPS[rng.integers(n)]))


def global_list(rng, n=3):
    SLOTS[0] = rng.random()
    return np.full(n, sum(SLOTS))


def global_list_in_a_helper(rng, n=3):
    slots = SLOTS
    slots[0] = 0.0
    add_to_first(slots, rng.random())
    return np.full(n, sum(SLOTS))


def list_within_a_sum_of_lists(rng, n=3):
    inner = [1.0]
    rows = [inner] + [[rng.random()]]  # noqa: RUF005
    rows[0][0] = rng.random()
    return np.full(n, inner[0])


def list_added_to_a_list(rng, n=3):
    inner, rows = [1.0], [[rng.random()]]
    rows += [inner]
    rows[1][0] = 4.0
    return np.full(n, inner[0] + rng.random())


def array_of_no_dimensions(rng, n=3):
    total = np.array(0.0)
    alias = total
    total += rng.random()
    return np.full(n, alias)


def cleaned_in_place(rng, n=3):
    x = np.array([np.nan, 1, 2])
    if rng.random() < 0.5:
        np.nan_to_num(x, copy=False)
    return x


def list_that_grows_in_its_loop(rng, n=3):
    names, total = ["a", "b"], 0.0
    for _ in names:
        total += rng.random()
        if len(names) < n:
            names.append("c")
    return np.full(n, total)


def unseeded_in_a_rare_branch(rng, n=3):
    return rng.random(n) + (np.random.default_rng().normal() if rng.random() < 0.3 else 0.0)


def default_that_draws(rng, n=3):
    def moved(x, by=rng.random()):  # noqa: B008
        return x + by

    return moved(rng.random(n))


def default_that_is_changed(rng, n=3):
    def counted(counts=np.zeros(n)):  # noqa: B008
        counts[0] += 1
        return counts

    counted()
    return counted() + rng.random()


def default_changed_from_outside(rng, n=3):
    shift = np.zeros(n)

    def moved(x, by=shift):
        return x + by

    shift[0] = 2.0
    return moved(rng.random(n))


COMPILED = [
    one_row_twice, lists_changed_by_a_loop, rows_changed_by_a_loop, row_kept_from_a_loop, window_of_random_length,
    row_by_a_named_slice, inner_function_and_an_alias, inner_function_and_a_helper, default_of_a_lambda,
    index_assigned_with_its_item, operand_changed_by_a_later_one, pair_as_an_index, subsets_as_numbers,
    rows_of_a_list_are_joined, any_and_all_stop_drawing, frozen_law_by_other_names, frozen_normal_vector,
    part_of_a_helpers_argument, assigned_by_an_inner_function, inner_function_assigns_a_known_value,
    starts_from_a_global, tables_that_are_only_read, list_within_a_sum_of_lists, list_added_to_a_list,
]  # fmt: skip
OTHERS = [
    field_of_an_object, field_of_a_namespace, parameter_of_a_frozen_law, global_scratch, bound_method,
    closure_with_a_state, generator_in_a_list, returned_with_its_view, frozen_law_as_an_argument, output_by_position,
    global_list, global_list_in_a_helper, array_of_no_dimensions, cleaned_in_place, list_that_grows_in_its_loop,
    unseeded_in_a_rare_branch, default_that_draws, default_that_is_changed, default_changed_from_outside,
]  # fmt: skip


@pytest.mark.parametrize("function", COMPILED)
def test_machine_code_gives_pythons_values(function):
    assert share_compiled(function, 12) == 1


@pytest.mark.parametrize("function", OTHERS)
def test_it_gives_pythons_values_or_is_left_to_python(function):
    try:
        share_compiled(function, 12)
    except mc.InputError as refusal:
        assert "cannot be compiled" in str(refusal)
