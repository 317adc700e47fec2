"""Counts samples by their callers, and system calls by their numbers."""

from collections import Counter

counts = Counter()


def process_event(event):
    counts[tuple(frame["ip"] for frame in event["callchain"][-1:]), event.get("symbol")] += 1


def raw_syscalls__sys_enter(name, context, cpu, seconds, nanoseconds, pid, comm, callchain, id, args):
    counts[comm, id] += 1


def trace_end():
    print(sorted(counts.values()))
