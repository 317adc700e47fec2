"""Prints every row of the database export."""

import functools

perf_db_export_mode = True
perf_db_export_calls = False
perf_db_export_callchains = True

TABLES = "evsel machine thread comm comm_thread dso symbol branch_type sample call_path context_switch"


def printer(table):
    show = functools.partial(print, table)
    return lambda *row: show(row)


globals().update({f"{table}_table": printer(table) for table in TABLES.split()})
