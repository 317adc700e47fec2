"""Reads an export as its real consumer does, or by its published schema. Prints each function's own weight.

usage: consume.py FORMAT FILE...

The result is JSON: {"total": N, "functions": {NAME: N}, "threads": [NAME]}.
"""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

from browser import opened

MODULES = Path(sys.prefix, "node_modules")
functions, threads = Counter(), set()


def run(*words):
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def folded(path):
    for line in Path(path).read_text().splitlines():
        stack, weight = line.rsplit(" ", 1)
        thread, *_, leaf = stack.split(";")
        functions[leaf] += int(weight)
        threads.add(thread)


def svg(path):
    root = ElementTree.parse(path).getroot()
    assert {node.tag.split("}")[1] for node in root.iter()} == {"svg", "g", "rect", "text", "title"}
    above = []
    for block in root.findall("{*}g"):
        depth, weight = int(block.get("data-depth")), int(block.get("data-weight"))
        above[depth:] = [block.find("{*}title").text.rsplit(" (", 1)[0]]
        if depth == 1:
            threads.add(above[1])
        if depth > 1:
            functions[above[depth]] += weight
        if depth > 2:
            functions[above[depth - 1]] -= weight


def html(path):
    with opened(path) as page:
        page.check("#kernel")
        for row in page.query_selector_all("#functions tbody tr"):
            weight = int(row.query_selector(".amount").get_attribute("title"))
            functions[row.query_selector("button").text_content()] += weight
        threads.update(it.get_attribute("title") for it in page.query_selector_all("#lane-names button"))
        return int(page.get_attribute("#total", "title"))


def speedscope(path):
    import jsonschema

    release, file = MODULES / "speedscope/dist/release", json.loads(Path(path).read_text())
    jsonschema.validate(file, json.loads((release / "file-format-schema.json").read_text()))
    first, *others = file["profiles"]
    for stack, weight in zip(first["samples"], first["weights"]):
        functions[file["shared"]["frames"][stack[-1]]["name"]] += weight
    assert not others or sum(sum(other["weights"]) for other in others) == sum(first["weights"])
    threads.update(thread["name"].rsplit(" (", 1)[0] for thread in others or [first])
    with opened(release / "index.html", ready="#file") as page:
        page.set_input_files("#file", path)
        page.wait_for_selector("text=Sandwich")
        page.keyboard.press("3")
        heaviest = page.wait_for_selector("tr:has(td):visible").query_selector_all("td")[-1].text_content()
        assert functions[heaviest.strip()] == max(functions.values()), heaviest


@contextmanager
def profiler(path):
    os.environ.update(PROFILER_CLI_NO_SYMBOLICATE="1", PROFILER_CLI_LOAD_TIMEOUT_MS="150000")
    program = MODULES / ".bin/profiler-cli"
    try:
        # It gives its daemon only half a second to start, which a busy machine can miss.
        for _ in range(5):
            loaded = subprocess.run([program, "load", path], check=False, capture_output=True, text=True)
            if "did not become ready" not in loaded.stderr:
                break
        assert loaded.returncode == 0, loaded.stderr
        yield lambda *words: json.loads(run(program, *words, "--json"))
    finally:
        run(program, "stop", "--all")


def firefox(path):
    with profiler(path) as ask:
        found = [it for process in ask("profile", "info", "--all")["processes"] for it in process["threads"]]
        threads.update(thread["name"] for thread in found)
        # It counts samples, whatever their weights, where it merges threads.
        for handle in (thread["threadHandle"] for thread in found):
            table = ask("thread", "functions", "--thread", handle, "--limit", "9999", "--include-idle")
            scale = 1e6 if table["weightType"] == "tracing-ms" else 1
            for function in table["functions"]:
                functions[function["name"]] += round(function["selfSamples"] * scale)


def pprof(*paths):
    top = run("go", "tool", "pprof", "-top", "-nodefraction=0", "-unit=ns", *paths)
    for weight, name in re.findall(r"^ *(\d+)(?:ns)? +\S+% +\S+% +\S+ +\S+% +(.*)$", top, re.M):
        functions[name] += int(weight)
    labels = run("go", "tool", "pprof", "-raw", *paths)
    threads.update(re.findall(r"thread:\[(.*?)\] tid:", labels))


def perfetto(path):
    from google.protobuf import unknown_fields
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

    def check_known(message):
        assert not len(unknown_fields.UnknownFieldSet(message)), message
        for field, value in message.ListFields():
            for part in [] if not field.message_type else [value] if hasattr(value, "ListFields") else value:
                check_known(part)

    trace = Trace.FromString(Path(path).read_bytes())
    check_known(trace)
    names, frames, stacks, tracks, states, flows = {}, {}, {}, {}, Counter(), {}
    for packet in trace.packet:
        interned, track, event = packet.interned_data, packet.track_descriptor, packet.track_event
        names.update((it.iid, it.str.decode()) for it in interned.function_names)
        frames.update((it.iid, names[it.function_name_id]) for it in interned.frames)
        stacks.update((it.iid, [frames[frame] for frame in it.frame_ids]) for it in interned.callstacks)
        if packet.HasField("track_descriptor"):
            tracks[track.uuid] = {"name": track.thread.thread_name, "open": None, "end": 0}
            threads.update([track.thread.thread_name] if track.HasField("thread") else [])
        if not packet.HasField("track_event"):
            continue
        own = tracks[event.track_uuid]
        if event.HasField("callstack_iid"):
            functions[stacks[event.callstack_iid][-1]] += round(event.callstack_weight)
        if event.type == event.TYPE_SLICE_BEGIN:
            assert not own["open"] and own["end"] <= packet.timestamp
            own["open"] = (event.name, packet.timestamp)
        elif event.type == event.TYPE_SLICE_END:
            (state, start), own["open"], own["end"] = own["open"], None, packet.timestamp
            states[f"{own['name']} {state}"] += packet.timestamp - start
        flows.update((flow, (own["name"], packet.timestamp)) for flow in event.flow_ids)
        for waker, time in (flows.pop(flow) for flow in event.terminating_flow_ids):
            assert time < packet.timestamp
            states[f"{waker} wakes {own['name']}"] += 1
    Path("states.json").write_text(json.dumps(states))


def add_rows(rows):
    for thread, function, period in rows:
        functions[function] += int(period)
        threads.add(thread)


def jsonl(path):
    rows = [json.loads(line) for line in Path(path).read_text().splitlines()]
    assert all(row["stack"][-1] == row["function"] for row in rows)
    add_rows((row["thread"], row["function"], row["period"]) for row in rows)


def duckdb(path):
    import duckdb

    add_rows(duckdb.sql(f"SELECT thread, stack[-1], sum(period) FROM '{path}' GROUP BY ALL").fetchall())


def clickhouse(path):
    import chdb

    query = f"SELECT thread, stack[-1], sum(period) FROM file('{path}') GROUP BY ALL"
    add_rows(json.loads(str(chdb.query(query, "JSONCompact")))["data"])


def queries(manual):
    """Runs each query of the manual in the engines that it names, and prints the rows."""
    import chdb
    import duckdb

    engines = {
        "DuckDB": lambda query: duckdb.sql(query).fetchall(),
        "ClickHouse": lambda query: json.loads(str(chdb.query(query, "JSONCompact")))["data"],
    }
    results = {engine: [] for engine in engines}
    for engine, query in re.findall(
        r"-- (DuckDB|ClickHouse).*\n((?:.+\n)+?)(?=\n|```)", Path(manual).read_text()
    ):
        results[engine].append([" ".join(map(str, row)) for row in engines[engine](query)])
    print(json.dumps(results))
    sys.exit()


total = globals()[sys.argv[1]](*sys.argv[2:])
own = {name: weight for name, weight in functions.items() if weight}
print(json.dumps({"total": total or sum(own.values()), "functions": own, "threads": sorted(threads)}))
