"""Samples as objects, with Intel's PEBS payloads unpacked."""

import struct

EVTYPE_GENERIC = 0
EVTYPE_PEBS = 1
EVTYPE_PEBS_LL = 2
EVTYPE_IBS = 3


class PerfEvent:
    """Any sample. `event_num` counts those that have been made."""

    event_num = 0

    def __init__(
        self, name: str, comm: str, dso: str, symbol: str, raw_buf: bytes, ev_type: int = EVTYPE_GENERIC
    ) -> None:
        self.name, self.comm, self.dso, self.symbol = name, comm, dso, symbol
        self.raw_buf, self.ev_type = raw_buf, ev_type
        PerfEvent.event_num += 1

    def show(self) -> None:
        place = f"symbol={self.symbol:>24}, comm={self.comm:>8}, dso={self.dso:>12}"
        print(f"PMU event: name={self.name:>12}, {place}")


class PebsEvent(PerfEvent):
    """A sample whose payload begins with registers."""

    pebs_num = 0

    def __init__(
        self, name: str, comm: str, dso: str, symbol: str, raw_buf: bytes, ev_type: int = EVTYPE_PEBS
    ) -> None:
        super().__init__(name, comm, dso, symbol, raw_buf, ev_type)
        self.flags, self.ip, self.ax, self.bx, self.cx = struct.unpack_from("5Q", raw_buf)
        self.dx, self.si, self.di, self.bp, self.sp = struct.unpack_from("5Q", raw_buf, 40)
        PebsEvent.pebs_num += 1


class PebsNHM(PebsEvent):
    """One that also has a load's address, source and latency."""

    pebs_nhm_num = 0

    def __init__(
        self, name: str, comm: str, dso: str, symbol: str, raw_buf: bytes, ev_type: int = EVTYPE_PEBS_LL
    ) -> None:
        super().__init__(name, comm, dso, symbol, raw_buf, ev_type)
        self.status, self.dla, self.dse, self.lat = struct.unpack_from("4Q", raw_buf, 144)
        PebsNHM.pebs_nhm_num += 1


def create_event(name: str, comm: str, dso: str, symbol: str, raw_buf: bytes) -> PerfEvent:
    """The object of the class that the payload's size calls for."""
    by_size = {144: PebsEvent, 176: PebsNHM}
    return by_size.get(len(raw_buf), PerfEvent)(name, comm, dso, symbol, raw_buf)
