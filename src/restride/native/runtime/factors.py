"""Find the scale and offset of an item from its address in the result."""

from restride.native.codegen.conversions import FLOATS, Conversion
from restride.native.codegen.ir import WORD_BYTES, Function, Number, Record, Value, size_of, vector
from restride.native.records import BindingsRecord

FOREVER = 1 << 62


class Factors:
    """Those of the items from `destination` on, `lanes` at a time.

    Attributes:
        reach: The bytes of the destination for which they hold, if it is contiguous.
    """

    def __init__(
        self, k: Function, bindings: Value, destination: Value, conversion: Conversion, lanes: int
    ) -> None:
        self._k, self._lanes, self._size = k, lanes, conversion.working
        record, element = Record(BindingsRecord, bindings), FLOATS[self._size]
        position = k.variable(destination - record.origin)
        for stride in k.range(
            bindings + size_of(BindingsRecord), bindings + record.size, WORD_BYTES
        ):
            position.value %= k.load(stride)
        run, count = record.run, record.period
        runs, table = position.value // run, record.singles if self._size == 4 else record.doubles
        entry = table + runs % count * self._size
        distance, varies = record.offsets * self._size, run == conversion.destination.size

        # Where one entry holds for a long run, the vectors come from a table of its copies.
        if lanes > 1:
            copies = k.stack(2 * lanes * self._size)
            for number, address in enumerate((entry, entry + distance)):
                k.store(
                    k.splat(k.load(address, element), lanes), copies + number * lanes * self._size
                )
            entry, distance = (
                k.select(varies, entry, copies),
                k.select(varies, distance, lanes * self._size),
            )
        self._cursor, self._distance = k.variable(entry), distance
        self._step, self._period = (
            k.select(varies, self._size, 0),
            k.select(varies, count * self._size, 0),
        )
        self._end = table + self._period
        self.reach = k.select(varies, FOREVER, (runs + 1) * run - position.value)

    def load(self, count: int, skipped: Number = 0) -> tuple[Value, Value]:
        address, kind = self._cursor.value + self._step * skipped, vector(FLOATS[self._size], count)
        return self._k.load(address, kind), self._k.load(address + self._distance, kind)

    def advance(self) -> None:
        following = self._cursor.value + self._step * self._lanes
        self._cursor.value = self._k.select(
            following < self._end, following, following - self._period
        )
