"""Names for the values of tracepoint fields, and nested dictionaries."""

from collections import defaultdict
from typing import Any, DefaultDict, Dict, List, Mapping

trace_flags = {
    0x00: "NONE",
    0x01: "IRQS_OFF",
    0x02: "IRQS_NOSUPPORT",
    0x04: "NEED_RESCHED",
    0x08: "HARDIRQ",
    0x10: "SOFTIRQ",
}


def autodict() -> DefaultDict[Any, Any]:
    """A dictionary that grows a level wherever one is looked up."""
    return defaultdict(autodict)


# Both go by handler name and then by field. dwell fills them through the four functions below.
flag_fields = autodict()
symbolic_fields = autodict()


def define_flag_field(event_name: str, field_name: str, delim: str) -> None:
    flag_fields[event_name][field_name]["delim"] = delim


def define_flag_value(event_name: str, field_name: str, value: int, field_str: str) -> None:
    flag_fields[event_name][field_name]["values"][value] = field_str


def define_symbolic_field(event_name: str, field_name: str) -> None:
    symbolic_fields[event_name].setdefault(field_name, autodict())


def define_symbolic_value(event_name: str, field_name: str, value: int, field_str: str) -> None:
    symbolic_fields[event_name][field_name]["values"][value] = field_str


def _names_of_bits(names: Mapping[int, str], value: int) -> List[str]:
    if value == 0:
        return [names[0]] if 0 in names else []
    found = []
    for mask in sorted(names):
        if mask and value & mask == mask:
            found.append(names[mask])
            value &= ~mask
    return found


def flag_str(event_name: str, field_name: str, value: int) -> str:
    """The names of the flags that are set in a field's value."""
    field = flag_fields[event_name][field_name]
    delimiter = field.get("delim")
    separator = f" {delimiter} " if delimiter else ""
    return separator.join(_names_of_bits(field.get("values", {}), value))


def symbol_str(event_name: str, field_name: str, value: int) -> str:
    """The name of a field's value, or nothing."""
    names: Dict[int, str] = symbolic_fields[event_name][field_name].get("values", {})
    return names.get(value, "")


def trace_flag_str(value: int) -> str:
    """The names of the flags in what `common_flags` returns."""
    return " | ".join(_names_of_bits(trace_flags, value))


def taskState(state: int) -> str:
    """The letter for a `prev_state` of `sched_switch`."""
    return {0: "R", 1: "S", 2: "D", 64: "DEAD"}.get(state, "Unknown")


class EventHeaders:
    """The arguments that all tracepoint handlers take, as one object."""

    def __init__(
        self,
        common_cpu: int,
        common_secs: int,
        common_nsecs: int,
        common_pid: int,
        common_comm: str,
        common_callchain: List[Dict[str, Any]],
    ) -> None:
        self.cpu, self.secs, self.nsecs = common_cpu, common_secs, common_nsecs
        self.pid, self.comm, self.callchain = common_pid, common_comm, common_callchain

    def ts(self) -> int:
        """The time in nanoseconds."""
        return self.secs * 10**9 + self.nsecs

    def ts_format(self) -> str:
        """Seconds and microseconds, with a point between."""
        return f"{self.secs}.{self.nsecs // 1000:06d}"
