"""What a handler can ask about the sample that it was called for."""

from typing import Any, Optional, Tuple

# The host sets it.
perf_script_context: Any


def common_pc(context: Any) -> int:
    """The tracepoint's preempt count."""
    return int((context.sample or 0) & 0xFF)


def common_flags(context: Any) -> int:
    """The tracepoint's flags, such as whether interrupts were off."""
    return int((context.sample or 0) >> 8 & 0xFF)


def common_lock_depth(context: Any) -> int:
    """Always -1: the field left the kernel with the big kernel lock."""
    return -1


def perf_sample_insn(context: Any) -> Optional[bytes]:
    """The machine code of the sampled instruction."""
    code: Optional[bytes] = context.ask("instruction")
    return code


def perf_sample_srcline(context: Any) -> Tuple[Optional[str], int]:
    """The sample's source file and line number."""
    file, line = context.ask("line") or (None, 0)
    return file, line


def perf_sample_srccode(context: Any) -> Tuple[Optional[str], int, Optional[str]]:
    """The sample's source file, line number, and the text of that line."""
    import linecache

    file, line = perf_sample_srcline(context)
    text = linecache.getline(file, line) if file else ""
    return file, line, text.rstrip("\n") if text else None


def perf_set_itrace_options(context: Any, itrace_options: str) -> int:
    """Always -1, for failure: dwell decodes no hardware trace."""
    return -1


def perf_config_get(config_name: str) -> Optional[str]:
    """A value from perf's configuration files, by a name such as `section.key`."""
    import configparser
    import os

    only = os.environ.get("PERF_CONFIG")
    config = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=("#", ";"))
    config.read([only] if only else ["/etc/perfconfig", os.path.expanduser("~/.perfconfig")], "utf-8-sig")
    section, _, key = config_name.rpartition(".")
    value = config.get(section, key, fallback=None)
    return None if value is None else value.strip('"')
