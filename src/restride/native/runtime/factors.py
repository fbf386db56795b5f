"""Find the scale and offset of an item from its address in the result."""

from collections.abc import Callable, Iterator

from restride.native import tuning
from restride.native.codegen.conversions import FLOATS, Conversion
from restride.native.codegen.ir import WORD_BYTES, Function, Number, Record, Value, size_of, vector
from restride.native.records import BindingsRecord


class Factors:
    """Those of the items from `destination` on, `lanes` at a time.

    Attributes:
        reach: The bytes of the destination for which they hold, if it is contiguous.
        is_short: Whether they stay the same, but only for a few lines.
    """

    def __init__(
        self, k: Function, bindings: Value, destination: Value, conversion: Conversion, lanes: int
    ) -> None:
        record = Record(BindingsRecord, bindings)
        size = conversion.working
        item = conversion.destination.size
        position = k.variable(destination - record.origin)
        strides = bindings + size_of(BindingsRecord)
        for stride in k.range(strides, bindings + record.size, WORD_BYTES):
            position.value %= k.load(stride)
        run, period = record.run, record.period
        runs = position.value // run
        entry = runs % period
        varies = run == item
        self.reach = k.select(
            varies, (record.limit - entry) * item, (runs + 1) * run - position.value
        )
        self.run = run
        self.is_short = ~varies & (run < tuning.SHORT_RUN)

        self._k, self._lanes, self._element = k, lanes, FLOATS[size]
        self._step = k.select(varies, size, 0)
        self._period = k.select(varies, period * size, 0)
        self._place = k.variable(entry * self._step)
        self._size, self._entry, self._entries = size, k.variable(entry), period
        # Where one entry holds for a whole run, the vectors come from its copies.
        self._copies = [
            (getattr(record, f"{name}{8 * size}"), k.stack(lanes * size))
            for name in ("scales", "offsets")
        ]
        self._tables = [k.select(varies, table, copies) for table, copies in self._copies]
        self._copy_entry()

    def _copy_entry(self) -> None:
        k = self._k
        for table, copies in self._copies:
            factor = k.load(table + self._entry.value * self._size, self._element)
            k.store(k.splat(factor, self._lanes), copies)

    def next_run(self) -> None:
        """Go on to the next entry. It holds for `run` bytes."""
        entry = self._entry.value + 1
        self._entry.value = self._k.select(entry < self._entries, entry, 0)
        self._copy_entry()

    def load(self, count: int, skipped: Number = 0) -> tuple[Value, Value]:
        place = self._place.value + self._step * skipped
        kind = vector(self._element, count)
        scales, offsets = [self._k.load(table + place, kind) for table in self._tables]
        return scales, offsets

    def readers(self) -> Iterator[Callable[[], tuple[Value, Value]]]:
        """Branch on whether they vary. In each arm, a function gives one vector after another."""
        with self._k.either(self._step != 0) as (varying, steady):
            with varying:
                yield self._load_and_advance
            with steady:
                held = self.load(self._lanes)
                yield lambda: held

    def _load_and_advance(self) -> tuple[Value, Value]:
        vectors = self.load(self._lanes)
        place = self._place.value + self._step * self._lanes
        self._place.value = self._k.select(place < self._period, place, place - self._period)
        return vectors


class ItemFactors:
    """Those of single items. Down a column of a table they are found only once."""

    def __init__(self, k: Function, bindings: Value, step: Value, conversion: Conversion) -> None:
        self._k, self._bindings, self._conversion = k, bindings, conversion
        record = Record(BindingsRecord, bindings)
        is_periodic = record.size == size_of(BindingsRecord)
        stay = (record.axis_bytes == 0) | (
            is_periodic & (step % k.maximum(record.axis_bytes, 1) == 0)
        )
        self._step = k.select(stay, step, 0)
        self._expected = k.variable(0)
        zero = k.constant(0.0, vector(FLOATS[conversion.working], 1))
        self._scale, self._offset = k.variable(zero), k.variable(zero)

    def at(self, destination: Value) -> tuple[Value, Value]:
        with self._k.when(destination != self._expected.value):
            factors = Factors(self._k, self._bindings, destination, self._conversion, 1)
            self._scale.value, self._offset.value = factors.load(1)
        self._expected.value = destination + self._step
        return self._scale.value, self._offset.value
