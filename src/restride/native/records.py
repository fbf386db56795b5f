"""The words that Python and the generated code share.

A block of a move is a rectangle. It runs *along* the destination's contiguous direction and
*across* its rows. Item (a, b) goes

    from  block.source + source_rows[b] + along_offsets[a]    (or + a * source_step)
    to    block.destination + destination_rows[b] + a * destination_step

The tables flatten any number of loops, and can step from operand to operand, so one kernel serves
every rank and every join.
"""

from typing import NamedTuple


class ProgramRecord(NamedTuple):
    size: int
    moves: int
    """Where the first lies. They follow each other up to `size`."""
    nbytes: int
    in_turn: int
    """Whether a partition is a stretch of the moves end to end, and not the same share of each."""
    fewest_partitions: int
    most_partitions: int
    round_partitions: int
    """How many partitions may run between two checks for signals."""


class LoopRecord(NamedTuple):
    """One loop's steps. A position is a sum of multiples of these, so it has the same fields."""

    extent: int
    source: int
    destination: int
    source_operand: int
    destination_operand: int
    along_block: int = 0
    across_block: int = 0
    pick: int = 0
    """The step among the call's indices. With it there are eight words, added as one vector."""


class SideRecord(NamedTuple):
    """How one side of the rectangle is cut into blocks."""

    loops: int
    """Where its loops lie, innermost first, in bytes from the start of the move."""
    loop_count: int
    total: int
    block: int
    last_block: int
    period: int
    """Every so many entries the side's table repeats, displaced by the next two fields."""
    period_source: int
    period_destination: int
    span: int
    span_step: int
    """Within each `span` entries, those `span_step` apart lie end to end: in the source for the
    side along, and in the destination for the side across."""


class MoveRecord(NamedTuple):
    """Followed by the along side, the across side, their loops, the grid, strands and steps."""

    size: int
    nbytes: int
    scratch_bytes: int
    block_count: int
    grid: int
    grid_count: int
    source_operand: int
    source_offset: int
    destination_operand: int
    destination_offset: int

    first_pick: int
    indexed_length: int
    indexed_stride: int
    picks_blocks: int
    """Whether each block lies in the slice that one index picks."""

    kernel: int
    """Rearranges items. Zero where the drain can read the rows in the source."""
    direct: int
    """Whether the kernel itself streams blocks of whole aligned lines, without staging them."""
    details: int
    """Whatever else the kernel needs."""
    item: int
    source_step: int
    destination_step: int
    least_along: int
    least_across: int
    piece: int
    strip: int
    """One call of the kernel takes `piece` items along and `strip` rows across."""
    segment: int
    """The rows of a block are evenly spaced in the source, in segments of this many."""
    skew: int
    """Each tile lies this many rows further across than the one before it, wrapping around."""

    drain: int
    """Casts and stores what the kernel staged. Zero if the kernel writes the destination."""
    drain_quota: int
    source_unit: int
    destination_unit_shift: int
    pitch: int
    phase_mask: int
    """Where rows are all aligned alike, blocks start on a line: this masks the distance to it."""
    overlap: int
    """Where they are not, blocks compute this many extra items, and write only whole lines."""

    prefetches: int
    across_step: int
    strands: int
    strand_count: int
    steps: int
    """Where a chain's own moves start. They end with this move."""

    table_bytes: int
    queue_bytes: int
    prefetch_bytes: int
    staging_bytes: int
    kernel_bytes: int
    """Scratch for the kernel's own use."""


class StrandRecord(NamedTuple):
    """Evenly spaced items of the source, for kernels that do not read `along_offsets`."""

    operand: int
    offset: int
    step: int


class BindingsRecord(NamedTuple):
    """A call's indices and factors. Strides follow: see `origin`."""

    size: int
    indices: int
    origin: int
    """An item's distance from here, modulo each of those strides in turn, is its position."""
    axis_bytes: int
    """After this many bytes of positions the factors repeat. Zero if they never vary."""
    run: int
    """Each entry of the tables holds for this many bytes of positions."""
    period: int
    """After this many, the entries start again."""
    limit: int
    """No vector may pass this entry. Short tables go on beyond their period, and have no limit."""
    scales32: int
    offsets32: int
    scales64: int
    offsets64: int
    """The tables, for each working type that the program has."""


class BlockRecord(NamedTuple):
    move: int
    bindings: int
    pick: int
    """The place of its first among the call's indices."""
    operands: int
    """The address of the move's source in the table of operands."""
    source: int
    destination: int
    along_begin: int
    along_count: int
    overlap: int
    across_begin: int
    across_count: int
    along_offsets: int
    source_rows: int
    destination_rows: int
    along_key: int
    across_key: int
    """The keys tell what the tables hold, since most blocks can reuse them."""


class CallRecord(NamedTuple):
    """The part of a block that one call of a kernel moves, and where to."""

    block: int
    destination: int
    destination_rows: int
    destination_step: int
    streaming: int
    scratch: int
    along_begin: int
    along_end: int
    across_begin: int
    across_end: int


class SpanRecord(NamedTuple):
    """Contiguous bytes that wait to be stored or prefetched."""

    source: int
    destination: int
    size: int


class QueueRecord(NamedTuple):
    """The addresses of the next span and of the end. The spans follow."""

    head: int
    tail: int


class ExecutionRecord(NamedTuple):
    """Within two lines. Each lane's counter follows, in a line of its own."""

    program: int
    operands: int
    bindings: int
    scratch_bytes: int
    nbytes: int
    """Of all the moves. Where chains step back, it is more than the program writes."""
    partitions: int
    lanes: int
    first: int
    stop: int
    """The partitions of this round."""
    arrivals: int
    fresh: int
    """The address of a result whose pages each thread should first fault in a share of, or 0."""
    finished: int
    float_mode: int
    """The caller's. Another thread's might flush subnormals, and so change a cast."""


class InstructionRecord(NamedTuple):
    """An `Instruction`. A guard's target is the address at which to go on if it fails, or zero."""

    opcode: int
    target: int
    left: int
    right: int
    constant: int
    constant_high: int
