"""Every number that was chosen for speed, in bytes unless it says otherwise. None affects a result.

Read them as `tuning.NAME`, so that tests can make small arrays take the paths of large ones.
"""

from restride.native.codegen.targets import cache_bytes

L2, L3 = cache_bytes(2, 1 << 20), cache_bytes(3, 32 << 20)

# Which engine

TINY_ITEMS = 4095
"""Up to this many items, an array's own library finishes before we could bind a kernel."""
FEW_TINY_OPERANDS = 15
"""NumPy takes longer over each operand than we do, so it is left only this many."""
TORCH_FEW_OPERANDS, TORCH_TINY_AMONG_MANY = 8, 1024
"""With more than a few operands, torch joins one of this many items before we could read it."""
TORCH_WIDE_ROW, TORCH_WIDE_EACH, TORCH_WIDE_TOTAL = 32, 16 << 10, 3 << 19
"""torch joins dense rows of this many items at copy speed, so there we gain only beyond some bytes
for each operand and some for the call."""
TORCH_ROWS_TOTAL = 2 << 20
"""Likewise up to this size when it reorders or picks such rows."""
NUMPY_TAKE_FROM, NUMPY_TAKE = L2, 384 << 10
"""From an array in the cache NumPy takes as fast as one thread of ours, up to such a result."""
NUMPY_WIDE_ROW, NUMPY_WIDE_TOTAL = 256, 3 << 19
"""NumPy joins dense rows of this size at copy speed. Only beyond this total do threads repay us."""
NUMPY_REPEAT = 32
"""NumPy repeats slices up to this size sooner than we could list an index for each copy."""
JAX_KERNEL_FROM, JAX_MANY_OPERANDS = 256 << 10, 128
"""XLA can fuse smaller moves with their neighbours, but it compiles many operands slowly."""
JAX_SECOND_PASS_FROM = 2 << 20
"""From this size XLA transposes so slowly that our kernel gains even beside a pass to cast."""
FOLD_FROM, FOLD_FROM_EACH = 4 << 20, 1 << 20
"""Without a template, moves repay folding from a plain copy of this size, for the call and for each
group."""
LONE_ITEM_COST = 12
"""NumPy takes as long over an item that is in no long row as over this many bytes of a copy."""
TEMPORARY_UP_TO, LONG_SPLIT = 256 << 10, 32 << 10
"""With `out`, NumPy's steps may take a temporary only this large, and the second for each group.
Pieces of that size repay a call each."""

# Templates

MOST_GROUPS = 8
"""A template is made for all the groups of a call together only up to this many. Each could be of
several kinds, so more would seldom meet the same template twice."""
TRACE_FROM, MOST_MISSES = 32 << 20, 8
"""Tracing takes milliseconds, so it waits until calls have lacked a template for so many bytes, or
so many times."""
EARLY_TRACES, LATEST_MISSES = 12, 4
"""Most requests need few templates. Up to so many, being among the latest to lack one is enough."""
ONE_OFF_ITEMS, WIDE_ROW = 2 << 20, 32
"""Beyond so many items that are in no rows of this length, planning is quicker than the library."""
COMPILE_FROM = 48 << 20
"""Calls without a template compile a kernel once they have moved this much for the lack of it."""
TEMPLATE_BYTES = 32 << 20
"""When the templates outgrow this, all are dropped."""

# Choosing a kernel

COST_BYTES, GOOD_ENOUGH = 1000, 140
"""A cost counts the instructions for so many bytes. At this one a kernel keeps up with memory."""
ROW_COST, SPAN_COST = 3, 32
"""The instructions that it takes to tabulate a row, and to queue one for the drain."""
LONG_ROW = 1024
"""A contiguous row of this length needs no tiling around it."""
SHORT_ROW = 2048
"""Shorter rows that adjoin in the destination keep their order, so that they can be joined up."""
APART_ROW = 256
"""Rows that lie apart repay a call of `memcpy` each from this length."""
LONG_SIDE = 4096
"""A side of a tile gains nothing from further loops beyond this."""
LARGEST_CELL = 256
"""The shuffle's tables grow with its cell, and beyond this the other kernels do as well."""
HELD_TERMS, SHARED_TERMS = 9, 16
"""The indices of this many terms stay in registers, which is enough for three channels. Terms that
share their windows need fewer addresses, which leaves room for four."""
LONG_PIECE, MANY_PIECES = 4096, 16
"""Joins of fewer operands, whose rows are this long, do better with a move for each."""
PIECE_PREFETCH = 256
"""How far ahead thin pieces are fetched: there may be more than the processor can follow."""
LONG_SLICE = 4096
"""From this size, a slice that an index picks repays being a block of its own."""
PICK_AHEAD_FROM, PICK_AHEAD = L2, 4096
"""From an axis that outgrows the cache, slices are fetched about this many bytes ahead."""
COLD_PICKS, COLD_PICK_AHEAD_FROM = L3 // 4, 8 << 10
"""In a move of this size even a short axis is read from memory."""
PICK_ITEMS_AHEAD_FROM = L3 // 2
"""The processor itself looks far enough ahead for single items, until they come from memory."""
PICK_BATCH, MOST_PICKS_AHEAD = 512, 64
"""How many indices are turned into offsets at once, and how many more for prefetching."""
PICK_COST = 32
"""Towards the use of threads, each index counts as this many bytes."""
FACTOR_PERIOD = 4096
"""Scales that repeat within this many bytes of the result are listed for every item."""
STITCH_FROM = 128
"""Longer rows are stitched about as fast as they are shuffled."""
STITCHED_ITEMS, STITCHED_WIDE_ITEM = 32, 32
"""A row's margin of more items than this does better in a kernel that has vectors, unless each has
the second size."""
STITCHED_BAND = 1024
"""Rows are stitched a part at a time in bands of about this size, to set out on each less often."""
STITCH_AHEAD = 2048
"""Parts come out of order, which throws off the processor's prefetching. Ours leads by this."""
SHORT_RUN = 1024
"""Runs of one scale that are shorter are not worth aligning to lines."""
OBJECTS_AHEAD = 32
"""How many objects ahead their counts of references are fetched."""
CHAIN_CELL = L2 // 4
"""Two cells of a chain share the second-level cache."""
CHAIN_COST, CHAIN_FROM, CAST_CHAIN_FROM = 200, L3 // 4, 64 << 10
"""In the cache one awkward step is as fast as two good ones, but a cast has a buffer anyway."""
BUFFERED_FROM = L3 // 2
"""From this size, reading and writing long spans repays two more copies within the cache."""

# Blocks

STREAMED_SPAN = 256
"""Only whole lines can be streamed, and from this length they are most of a span."""
STREAM_FROM = L3 * 3 // 8
"""Moves of this size outgrow the cache, so they prefetch their source and write around it."""
CACHED_BLOCK, CACHED_ROW = L2 // 4, 2048
"""Smaller moves rely on the processor's own prefetching, which needs long spans."""
TILED_BLOCK, TILED_ROW = L2 // 16, 384
"""This block and the next, which is being prefetched, share the second-level cache."""
DIRECT_FROM, DIRECT_ROW = 1024, 128
"""Tiles that stream long rows write this much of each, which leaves the source longer spans."""
WHOLE_ROW = 1024
"""Rows up to this long are not cut: their ends may be partial lines, but can join up."""
CONFLICT = 1024
"""Rows that lie a multiple of this apart compete for a few sets of the first-level cache."""
SAME_SET, SAME_L2_SET = 2 << 10, L2 // 32
"""Rows a multiple of these apart share two sets of the first-level cache, or of the second. Tiles
of bytes then write half as many at once, and at the second distance tall tiles are staged."""
TALL_TILE = 32
"""That is one with this many rows."""
LINEAR_BLOCK, LINEAR_ROW = 32 << 10, 4 << 10
"""Rows that share source lines must meet them again in the first-level cache."""
INTERLEAVED_BLOCK = 256
"""Moves that interleave are cut into a block for each partition, but none smaller than this."""
STRIP, CACHED_STRIP = 4 << 10, 8 << 10
"""Two staged strips stay in the first-level cache beside the source. The first counts the wider
side of a cast. The second counts only what is staged, since cached stores need no short turns."""
TURN = 1 << 10
"""What is moved between one burst of prefetches and stores and the next."""
TABLE_ENTRIES = 1024
"""The most rows or columns in a block, whose tables also have to stay in the cache."""
PORTABLE_BLOCK = L2 // 2
"""NumPy's assignment transposes quickly only what stays in the cache."""

BAND, BAND_ROWS = 4 * L2, 1024
"""Tables go through the cache in bands of this size, but with enough rows to repay each column."""

SHORT_CHUNK = 8192
"""Reading a column or a chunk takes longer than converting this many of its rows."""

# Stores

MAP_BLOCK = 128 << 20
"""The page cache must hold a block from each of two mapped files."""
FLAT_SLAB, CHUNKED_SLAB = 8 << 20, 12 << 20
"""What is read at once can be rearranged while it is in the cache. A library that has chunks needs
several in one call to keep busy."""
FEWEST_STORE_BLOCKS = 8
"""Even within a larger budget a file is cut this finely, so that reads and writes overlap."""
CALL_BYTES = 2000
"""A call of the system takes as long as reading this much."""
WORTH_SHARING = 0.75
"""Threads share one large block if it rereads at most this share of what a block for each would."""
STORE_ROUND, PROGRESS_AFTER = 1.0, 2.0
"""The seconds between checks for Ctrl-C, and before a progress bar shows."""

# Result memory

MAPPING = 32 << 20
"""Results share mappings of this size. A larger one gets an eighth to spare, for the next."""
IDLE_RANGES = 255
"""Each allocation looks at all the idle ranges, so only the newest this many are kept."""
HELD_SHARE = 8
"""Offering pages to the system costs a fifth of writing them, so one part in this many of the idle
memory is simply held. That is at most 64 MB, which the C library would hold too."""
TORCH_HUGE_PAGES_FROM = 3 << 20
"""Smaller tensors seldom contain a whole huge page."""
FAULT_IN_FROM, FAULT_IN_MOST = 256 << 10, 512 << 20
"""Asking whether another library's memory is fresh takes about a microsecond."""

# Threads

THREAD_FROM, PORTABLE_THREAD_FROM = 192 << 10, 2 << 20
"""What a thread needs to repay its waking, or without kernels its starting."""
POOL_FROM = 256 << 20
"""Counting CPUs and compiling the pool outlast a smaller move, so a first one goes alone."""
PARTITION, LONGEST_PARTITION = 96 << 10, 16 << 20
"""Moves that share lines meet in the cache within the first. The second bounds a thread's lag."""
INTERLEAVED_PIECE = 256
"""Operands whose pieces of a row are shorter share lines of the result."""
PARTITIONS_PER_THREAD, FEWEST_BLOCKS = 16, 4
"""Enough that a thread which starts late or runs slowly does not hold up the others."""
SPINS, YIELDS, AWAKE_SECONDS = 2000, 4000, 1e-3
"""A worker stays awake for about this long, offering its CPU to others after the first spins."""
FAN_OUT = 2
"""Each thread wakes only this many others before it starts its own share."""
WAKE_FROM = 3 << 20
"""Waking a worker costs the caller about 12 us, and it arrives 30 us later."""
CODE_COST = 24
"""Setting out on a move takes as long as copying this many times its code."""
ROUND = 512 << 20
"""About the most that is moved between two checks for Ctrl-C."""
