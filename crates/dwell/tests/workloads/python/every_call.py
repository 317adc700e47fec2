"""Prints every argument of every call for a sample or a switch."""


def tidy(event):
    # perf stretches the kernel's mapping over all of this machine's symbols.
    event.pop("dso_map_end", None)
    return event


def process_event(event):
    print(tidy(event))


def sched__sched_process_exit(*arguments):
    print(arguments[0], arguments[2:])


def raw_syscalls__sys_exit(name, context, cpu, seconds, nanoseconds, pid, comm, callchain, id, ret, event):
    print(name, cpu, seconds, nanoseconds, pid, comm, callchain, id, ret, tidy(event))


def trace_unhandled(name, context, fields, event):
    print(name, fields, tidy(event))


def context_switch(*arguments):
    print(arguments)
