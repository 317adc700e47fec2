"""Prints the calls that tell of pauses, losses and samples."""


def throttle(time, id, stream_id, cpu, pid, tid):
    print("THROTTLE", time, id, stream_id, cpu, pid, tid)


def unthrottle(time, id, stream_id, cpu, pid, tid):
    print("UNTHROTTLE", time, id, stream_id, cpu, pid, tid)


def lost(time, count, cpu):
    print("LOST", time, count, cpu)


def process_event(event):
    print("SAMPLE", event["sample"]["time"])
