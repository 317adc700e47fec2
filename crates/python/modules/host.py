"""Runs a script, and calls its handlers with what dwell sends.

dwell starts this with two sockets. Lists of calls come down one as pickles, which share one memo, so
that a name or a frame is made once. Questions go up the other as lines, and pickles answer them.
"""

import os
import pickle
import signal
import sys
import traceback
import types
from typing import Any, BinaryIO, Dict, List, Optional


class Context:
    """What handlers pass back to `perf_trace_context` to ask about the current sample."""

    def __init__(self, control: int) -> None:
        # The sample's frame, above its tracepoint's flags and preempt count, a byte each.
        self.sample: Optional[int] = None
        self.answers = os.fdopen(control, "rb")

    def tell(self, line: str) -> None:
        data = line.encode("utf-8", "replace") + b"\n"
        while data:
            data = data[os.write(self.answers.fileno(), data) :]

    def ask(self, question: str) -> Any:
        if self.sample is None:
            return None
        self.tell(f"{question} {self.sample >> 16}")
        return pickle.load(self.answers)


class Calls(pickle.Unpickler):
    """Reads the lists of calls, in which the context can be an argument."""

    def __init__(self, file: BinaryIO, context: Context) -> None:
        super().__init__(file)
        self.context = context

    def persistent_load(self, _: object) -> Context:
        return self.context


class Host:
    """One run of one script."""

    def __init__(self, calls: BinaryIO, context: Context) -> None:
        self.unpickler = Calls(calls, context)
        self.context = context
        self.script = types.ModuleType("__main__")
        self.is_stopping = False

    def stop(self, *_: object) -> None:
        self.is_stopping = True

    def install(self, sources: Dict[str, str], syscall_names: Dict[int, str]) -> None:
        """Makes our modules the ones that scripts import, whatever is on their path."""
        for name, source in sources.items():
            module = sys.modules[name] = types.ModuleType(name)
            exec(compile(source, f"<dwell {name}>", "exec"), vars(module))
        vars(sys.modules["perf_trace_context"])["perf_script_context"] = self.context
        vars(sys.modules["Util"])["_syscall_names"] = syscall_names

    def load(self, path: str) -> None:
        with open(path, "rb") as file:
            code = compile(file.read(), path, "exec")
        sys.modules["__main__"] = self.script
        sys.path[:1] = [os.path.dirname(os.path.abspath(path))]
        vars(self.script).update(__file__=path, perf_script_context=self.context)
        exec(code, vars(self.script))
        # `flag_str` and `symbol_str` work even for a script that imports nothing else of their module.
        for name, function in vars(sys.modules["Core"]).items():
            if name.startswith("define_"):
                vars(self.script).setdefault(name, function)

    def call(self, name: str) -> None:
        handler = vars(self.script).get(name)
        if callable(handler):
            handler()

    def announce(self) -> None:
        """Tells dwell of each function with its number of parameters, and of each switch that is on."""
        words = []
        for name, value in vars(self.script).items():
            if callable(value):
                count = getattr(getattr(value, "__code__", None), "co_argcount", 0)
                words.append(f"{name}={count - isinstance(value, types.MethodType)}")
            elif name.startswith("perf_db_export_") and value:
                words.append(f"{name}=0")
        self.context.tell("handlers " + " ".join(words))

    def dispatch(self) -> None:
        handlers, context = vars(self.script), self.context
        while True:
            try:
                calls = self.unpickler.load()
            except (EOFError, pickle.UnpicklingError):
                # dwell stopped sending, perhaps in the middle of a list.
                return
            for name, arguments, context.sample in calls:
                if self.is_stopping:
                    return
                handlers[name](*arguments)

    def run(self, path: str) -> None:
        self.install(*self.unpickler.load())
        self.load(path)
        self.call("trace_begin")
        self.announce()
        self.dispatch()
        self.context.sample = None
        self.context.tell("done")
        self.call("trace_end")
        sys.stdout.flush()


def show(error: Exception) -> None:
    """Prints a traceback without the host's own frames."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)


def discard_output() -> None:
    """Keeps Python from trying again, as it exits, to write what could not be written."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def main(arguments: List[str]) -> int:
    calls, control = int(arguments[0]), int(arguments[1])
    sys.argv = arguments[2:]
    os.set_inheritable(calls, False)
    os.set_inheritable(control, False)
    host = Host(os.fdopen(calls, "rb"), Context(control))
    # Ctrl-C reaches dwell too, which passes on this and any other request to end as SIGTERM.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, host.stop)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    if sys.stdout is not None and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="surrogateescape")  # type: ignore[union-attr]
    try:
        host.context.tell("")
        host.run(sys.argv[0])
    except BrokenPipeError:
        discard_output()
    except Exception as error:
        try:
            sys.stdout.flush()
        except (OSError, ValueError):
            discard_output()
        show(error)
        return 1
    return 0


if __name__ == "__main__":
    if sys.version_info < (3, 8):
        sys.exit(f"dwell: scripts need Python 3.8 or later, not {sys.version.split()[0]}")
    # The script takes this module's name, and a module that loses its last name is emptied.
    sys.modules["dwell_host"] = sys.modules["__main__"]
    sys.exit(main(sys.argv[1:]))
