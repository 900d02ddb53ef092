"""Column totals of rows that are drawn from a table with replacement.

A sample that is no larger than the table is drawn row by row. For a larger one, each row gets a count: independent
Poisson counts, given their total, are a multinomial sample of that size. So they are aimed a little short, drawn again
if they overshoot, and topped up by smaller ones and at last row by row. That takes about the same time for any n.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import int64, types
from numba.core import cgutils
from numba.extending import intrinsic

from mcverify.kernels.compiler.jit import Array, Word, by_device, inline, kernel, routine
from mcverify.kernels.numerics.elementary import as_bits, as_float, product_of_low_halves
from mcverify.kernels.numerics.linear import add_rows
from mcverify.kernels.numerics.scratch import TILE, stack_tile
from mcverify.kernels.random import alias
from mcverify.kernels.random.draws import BITS, fill_rows
from mcverify.kernels.random.streams import words

_HALF = np.uint64(32)
_TWO_TO_A_WORD = 1 << 12  # up to this many rows, a word picks two with a bias below 1e-12
_SHORTFALL = 1.5  # SDs by which Poisson counts are aimed short
_LEAST_MEAN = 3.0  # of a count that is quicker than drawing its rows
_CHAINS = 4  # sums that grow side by side
_WORDS_AT_ONCE = 1 << 12
_IN_CACHE = 1 << 15  # values


class Sampler(NamedTuple):
    """Draws n of `population` rows. Each rung has a Poisson law, and is used while `needs` draws are left."""

    n: int
    population: int
    needs: Array  # falling
    starts: Array  # of each rung's alias table in `tables`, and then their end
    tables: Array
    lowest: Array  # the count that a table's first entry stands for


def sampler_for(n: int, population: int) -> Sampler:
    top = (math.sqrt(n + _SHORTFALL**2 / 4) - _SHORTFALL / 2) ** 2 / population
    lower = _LEAST_MEAN * 2.0 ** np.arange(20, -1, -1)
    means = [top, *lower[lower * population < min(top * population, 4 * math.sqrt(n))]] if top >= _LEAST_MEAN else []
    needs = [min(n, round(mean * population + _SHORTFALL * math.sqrt(mean * population))) for mean in means]
    laws = [alias.poisson_table(mean) for mean in means]
    return Sampler(
        n=n,
        population=population,
        needs=np.array(needs, np.int64),
        starts=np.cumsum([0, *(len(table) for table, _ in laws)], dtype=np.int64),
        tables=np.concatenate([np.zeros(0, np.uint64), *(table for table, _ in laws)]),
        lowest=np.array([lowest for _, lowest in laws], np.int64),
    )


@inline
def _picks_in_a_word(population: int) -> int:
    return 2 if population <= _TWO_TO_A_WORD else 1


@inline
def _pick(word: Word, population: int) -> Word:
    """The whole part of population · word / 2⁶⁴. The fraction is the wrapped product, which can pick again."""
    size = np.uint64(population)
    return (product_of_low_halves(word >> _HALF, size) + (product_of_low_halves(word, size) >> _HALF)) >> _HALF


@inline
def member_at(key: Word, replicate: int, population: int, position: int) -> int:
    """One of the rows that are drawn one by one."""
    index = position // _picks_in_a_word(population)
    even, odd = words(key, replicate, 0, index >> 1)
    word = odd if index & 1 else even
    is_second = position > index * _picks_in_a_word(population)
    return int64(_pick(word * np.uint64(population) if is_second else word, population))


def _words_in_vectors(key: Word, replicate: int, substream: int, start: int, out: Array) -> None:
    fill_rows(BITS, key, replicate, substream, start, 1 << 33, out)


def _words_one_by_one(key: Word, replicate: int, substream: int, start: int, out: Array) -> None:
    for i in range(out.size):
        even, odd = words(key, replicate, substream, (start + i) >> 1)
        out[i] = as_float(odd if (start + i) & 1 else even)


_fill_words = by_device(inline, _words_in_vectors, _words_one_by_one)


@routine
def _add_poissons(
    key: Word, replicate: int, substream: int, sampler: Sampler, rung: int, sign: float, scratch: Array, times: Array
) -> int:
    table, lowest, total = sampler.tables[sampler.starts[rung] : sampler.starts[rung + 1]], sampler.lowest[rung], 0
    for start in range(0, times.size, scratch.size):
        part = times[start : start + scratch.size]
        _fill_words(key, replicate, substream, start, scratch[: part.size])
        for i in range(part.size):
            word = as_bits(scratch[i])
            count = lowest + alias.choose(alias.entry_for(table, word), word, table.size)
            part[i], total = part[i] + sign * count, total + count
    return total


@routine
def count_members(key: Word, replicate: int, sampler: Sampler, scratch: Array, times: Array) -> None:
    """How many times each row is drawn. `scratch` has an even length."""
    left, substream, population = sampler.n, 0, sampler.population
    for row in range(times.size):
        times[row] = 0.0
    for rung in range(sampler.needs.size):
        while left >= sampler.needs[rung]:
            substream += 1
            total = _add_poissons(key, replicate, substream, sampler, rung, 1.0, scratch, times)
            if total > left:
                _add_poissons(key, replicate, substream, sampler, rung, -1.0, scratch, times)
            else:
                left -= total
    picks, start = _picks_in_a_word(population), 0
    while left > 0:
        drawn = scratch[: (left + picks - 1) // picks]
        _fill_words(key, replicate, 0, start, drawn)
        for i in range(drawn.size):
            word = as_bits(drawn[i])
            times[_pick(word, population)] += 1.0
            if picks == 2 and 2 * i + 1 < left:
                times[_pick(word * np.uint64(population), population)] += 1.0
        left, start = left - picks * drawn.size, start + drawn.size


@kernel
def counted_totals(key: Word, first: int, count: int, sampler: Sampler, losses: Array) -> Array:
    """A row of totals for each replicate."""
    totals, rows, times = np.zeros((count, losses.shape[1])), np.arange(len(losses)), np.empty(len(losses))
    for lane in range(count):
        count_members(key, first + lane, sampler, stack_tile(), times)
        add_rows(totals[lane], losses, rows, times, 1.0)
    return totals


@kernel
def members(key: Word, replicate: int, sampler: Sampler) -> Array:
    """The rows of one replicate's sample."""
    found = np.empty(sampler.n, np.int64)
    if sampler.n <= sampler.population:
        for position in range(sampler.n):
            found[position] = member_at(key, replicate, sampler.population, position)
        return found
    times, position = np.empty(sampler.population), 0
    count_members(key, replicate, sampler, np.empty(TILE), times)
    for row in range(times.size):
        for _ in range(int64(times[row])):
            found[position], position = row, position + 1
    return found


def _panel_width(itemsize: int) -> int:
    return 8 if itemsize == 8 else 32


def in_panels(losses: Array) -> Array:
    """Panels of a few columns, each of which may fit in a cache where the table does not.

    A spare last row lets a narrow table be read a whole vector at a time.
    """
    (rows, columns), most = losses.shape, _panel_width(losses.itemsize)
    width = min(columns, most)
    shape = -(-columns // width), rows + -(-most // width), width
    memory = np.zeros(math.prod(shape) + 64, losses.dtype)
    skip = -memory.ctypes.data % 64 // losses.itemsize  # so that no row straddles two cache lines
    panels = memory[skip : skip + math.prod(shape)].reshape(shape)
    for panel, start in zip(panels, range(0, columns, width), strict=True):
        panel[:rows, : columns - start] = losses[:, start : start + width]
    return panels


@intrinsic
def _sum_rows(typing_context: Any, panel: Any, rows: Any, out: Any) -> Any:
    """Into a panel's width of `out`. The sums stay in registers, which LLVM does not manage by itself."""
    width, is_real = _panel_width(panel.dtype.bitwidth // 8), isinstance(panel.dtype, types.Float)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        table, chosen, target = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        index, stored = context.get_value_type(types.intp), ir.VectorType(table.data.type.pointee, width)
        reals = ir.VectorType(ir.DoubleType(), width)
        sums, add = (reals, builder.fadd) if is_real else (ir.VectorType(ir.IntType(32), width), builder.add)
        totals = [cgutils.alloca_once_value(builder, sums(None)) for _ in range(_CHAINS)]

        def add_row(position: Any, total: Any) -> None:
            row = builder.zext(builder.load(builder.gep(chosen.data, [position])), index)
            address = builder.gep(table.data, [builder.mul(row, builder.extract_value(table.shape, 1))])
            values = builder.load(builder.bitcast(address, stored.as_pointer()), align=1)
            builder.store(add(builder.load(total), values if is_real else builder.zext(values, sums)), total)

        whole = builder.and_(chosen.nitems, index(-_CHAINS))
        with cgutils.for_range_slice(builder, index(0), whole, index(_CHAINS)) as (position, _):
            for chain, total in enumerate(totals):
                add_row(builder.add(position, index(chain)), total)
        with cgutils.for_range_slice(builder, whole, chosen.nitems, index(1)) as (position, _):
            add_row(position, totals[0])
        result = functools.reduce(add, map(builder.load, totals))
        place = builder.bitcast(target.data, reals.as_pointer())
        builder.store(result if is_real else builder.sitofp(result, reals), place, align=8)
        return context.get_dummy_value()

    return types.none(panel, rows, out), generate


@routine
def _pick_rows(drawn: Array, population: int, rows: Array) -> None:
    if _picks_in_a_word(population) == 1:
        for i in range(drawn.size):
            rows[i] = _pick(as_bits(drawn[i]), population)
    else:
        for i in range(drawn.size):
            word = as_bits(drawn[i])
            rows[2 * i], rows[2 * i + 1] = _pick(word, population), _pick(word * np.uint64(population), population)


@routine
def _sum_panels(panels: Array, rows: Array, n: int, totals: Array) -> None:
    for panel in range(len(panels)):
        for lane in range(len(totals)):
            _sum_rows(panels[panel], rows[lane, :n], totals[lane, panel * panels.shape[2] :])


@kernel
def picked_totals(key: Word, first: int, sampler: Sampler, panels: Array, totals: Array) -> None:
    """A row of totals for each replicate, with room for whole vectors. They all go through one panel, then the next."""
    picks = _picks_in_a_word(sampler.population)
    width = (sampler.n + 2 * picks - 1) // (2 * picks) * 2  # words
    rows, step = np.empty((len(totals), width * picks), np.uint32), max(1, _WORDS_AT_ONCE // width)
    drawn = np.empty(step * width)
    for lane in range(0, len(totals), step):
        part = rows[lane : lane + step]
        fill_rows(BITS, key, first + lane, 0, 0, width, drawn[: len(part) * width])
        _pick_rows(drawn[: len(part) * width], sampler.population, part.reshape(part.size))
    _sum_panels(panels, rows, sampler.n, totals)


def batch_size(n: int, losses: Array) -> int:
    """How many replicates are best drawn together: a power of two.

    A table that is too large for the cache is worth a large batch, which reads each row of a panel many times.
    """
    is_large = n <= len(losses) and losses.nbytes > 64 * _IN_CACHE
    fitting = (64 if is_large else 1) * _IN_CACHE // max(losses.shape[1], min(n, len(losses)))
    return 1 << max(fitting.bit_length() - 1, 0)


def sample_totals(key: Word, first: int, count: int, sampler: Sampler, losses: Array, panels: Array | None) -> Array:
    """A row for each replicate, with any number of spare columns. `panels` are needed if n ≤ population."""
    if panels is None:
        return counted_totals(key, first, count, sampler, losses)
    columns = losses.shape[1]
    totals = np.empty((count, columns + -columns % _panel_width(losses.itemsize)))
    picked_totals(key, first, sampler, panels, totals)
    return totals
