"""Small helpers for times, system calls and running figures."""

# Scripts reach both modules through `from Util import *`.
import errno
import os  # noqa: F401
from typing import Any, Dict, Tuple

# The names of the recorded machine's system calls. The host sets it.
_syscall_names: Dict[int, str] = {}

NSECS_PER_SEC = 1_000_000_000

FUTEX_WAIT = 0
FUTEX_WAKE = 1
FUTEX_PRIVATE_FLAG = 0x80
FUTEX_CLOCK_REALTIME = 0x100
FUTEX_CMD_MASK = ~(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME)


def avg(total: float, n: float) -> float:
    return total / n


def nsecs(secs: int, nsecs: int) -> int:
    """Seconds and nanoseconds, as nanoseconds."""
    return secs * NSECS_PER_SEC + nsecs


def nsecs_secs(nsecs: int) -> float:
    """Nanoseconds as seconds, with their fraction."""
    return nsecs / NSECS_PER_SEC


def nsecs_nsecs(nsecs: int) -> int:
    """The nanoseconds past the last whole second."""
    return nsecs % NSECS_PER_SEC


def nsecs_str(nsecs: int) -> str:
    """Nanoseconds as seconds with nine decimals, for a column."""
    seconds, rest = divmod(int(nsecs), NSECS_PER_SEC)
    return f"{seconds:5d}.{rest:09d}"


def add_stats(dict: Dict[Any, Tuple[float, float, float, int]], key: Any, value: float) -> None:
    """Keeps the least, the greatest, an average and the count of the values under each key.

    As scripts expect, the average is a moving one, in which each value weighs as much as all before it.
    """
    least, greatest, average, count = dict.get(key, (value, value, value, 0))
    dict[key] = (
        min(least, value),
        max(greatest, value),
        (average + value) / 2 if count else value,
        count + 1,
    )


def clear_term() -> None:
    """Clears the terminal."""
    print("\x1b[H\x1b[2J")


def syscall_name(id: int) -> str:
    """The name of a system call on the recorded machine, or else its number."""
    name = _syscall_names.get(id, str(id))
    # Scripts know these two by the audit library's names.
    return {"pread64": "pread", "pwrite64": "pwrite"}.get(name, name)


def strerror(nr: int) -> str:
    """The name of an errno of either sign, such as `ENOENT`."""
    return errno.errorcode.get(abs(nr), f"Unknown {nr} errno")
