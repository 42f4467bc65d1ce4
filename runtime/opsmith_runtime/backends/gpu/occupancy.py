"""How a reduction is shared out to fill a device.

The numbers suit a large GPU. They are not read from the device, since they decide a sum's bits.
"""

# The longest row that a block holds in registers along with its columns' sums.
_LONGEST_GROUPED_ROW = 8192
_MOST_SEGMENTS = 1024
_MOST_GROUPS = 2048


def segments(rows: int, length: int, across: bool) -> int:
    """One, unless the rows are few and there is enough work to pay for a second launch."""
    # A block takes one row that lies along memory, and up to 32 that lie across it.
    wanted_rows, shortest = (16384, 256) if across else (1024, 8192)
    if not 0 < rows <= wanted_rows // 4 or rows * length < 32768:
        return 1
    return max(1, min(-(-wanted_rows // rows), length // shortest, _MOST_SEGMENTS))


def groups(rows: int, length: int, across: bool) -> int:
    """One team of threads takes each group, so there must be enough of them to fill the device."""
    if across or not 0 < length <= _LONGEST_GROUPED_ROW:
        return 0
    if length < 256 and rows > 8 * _MOST_GROUPS:
        return 0
    # Each group's sums are written and read again, which eight rows make up for.
    worthwhile = max(rows // 8, min(rows, 128), 1)
    return min(worthwhile, _MOST_GROUPS, 2**21 // length)
