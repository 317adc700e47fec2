//! Stacks and locks by their names.

use dwell_format::CpuMode;
use dwell_replay::{DsoKind, FrameId, Space, StackId, Tables};

use crate::c_library;

/// How the names of a language's own functions begin, after any `<`.
const RUNTIME_NAMES: [&str; 9] = [
    "std::",
    "core::",
    "alloc::",
    "__gthread",
    "__gnu_cxx::",
    "__rust",
    "_start",
    "execute_native_thread",
    "runtime.",
];
/// Where the sources of those that are inlined into programs lie.
const RUNTIME_SOURCES: [&str; 3] = ["/usr/include/", "/usr/lib/gcc/", "/rustc/"];
const RUNTIME_FILES: [&str; 4] = ["libstdc++", "libc++", "libgcc", "libstd-"];

/// One function of a stack.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Step {
    /// Its name, or else its binary's in brackets.
    pub function: Vec<u8>,
    /// The name of its source file, and the line.
    pub line: Option<(String, u32)>,
    /// Whether it has a name, and is the program's and not the kernel's, the C library's or the language's.
    pub is_own: bool,
}

/// Functions, the innermost first, with those that were inlined.
pub type Stack = Vec<Step>;

/// A stack's frames in user space or, if it has none, those in the kernel.
pub(super) fn user_frames(stack: StackId, tables: &Tables) -> &[FrameId] {
    let frames = tables.stack(stack);
    &frames[frames.iter().position(|&frame| tables.frame(frame).mode == CpuMode::User).unwrap_or(0)..]
}

/// The symbols of a stack's frames in the kernel.
pub(super) fn kernel_symbols(stack: StackId, tables: &Tables) -> impl Iterator<Item = &str> {
    let frames = tables.stack(stack).iter().filter(|&&frame| tables.frame(frame).mode == CpuMode::Kernel);
    frames.filter_map(|&frame| str::from_utf8(tables.function_of(frame)?.symbol).ok())
}

/// The function that holds a frame. This needs no debug information.
pub(super) fn step(frame: FrameId, tables: &Tables) -> Step {
    let dso = tables.frame(frame).dso.map(|dso| tables.dso(dso));
    let Some((function, dso)) = tables.function_of(frame).zip(dso) else {
        let binary = dso.map_or(&b"unknown"[..], |dso| &dso.name);
        let function = if binary.starts_with(b"[") { binary.to_vec() } else { [b"[", binary, b"]"].concat() };
        return Step { function, line: None, is_own: false };
    };
    let mut function = tables.name_of(&function).into_owned();
    // A version, as in `pthread_join@@GLIBC_2.34`, says nothing of the call.
    if c_library::holds(dso) {
        function.truncate(function.iter().position(|&byte| byte == b'@').unwrap_or(function.len()));
    }
    let is_runtime = dso.is_kernel()
        || c_library::holds(dso)
        || RUNTIME_FILES.iter().any(|file| dso.name.starts_with(file.as_bytes()));
    Step { is_own: !is_runtime && !is_runtimes(&function), function, line: None }
}

/// Frames with their lines and inlined functions.
pub(super) fn named(frames: &[FrameId], tables: &Tables) -> Stack {
    let mut stack = Stack::new();
    for &frame in frames {
        let outer = step(frame, tables);
        let is_programs = |&dso: &_| !tables.dso(dso).is_kernel() && !c_library::holds(tables.dso(dso));
        let dso = tables.frame(frame).dso.filter(is_programs);
        let sources = dso.map(|_| tables.source_of(frame)).unwrap_or_default();
        for (depth, source) in sources.iter().enumerate() {
            let inlined = dso.zip(source.function.as_ref()).filter(|_| depth + 1 < sources.len());
            let function = inlined.map(|(dso, name)| tables.shown(dso, name.as_bytes()).into_owned());
            let file = source.file.as_deref().unwrap_or_default();
            let is_own = function.as_ref().map_or(outer.is_own, |name| !is_runtimes(name))
                && !RUNTIME_SOURCES.iter().any(|directory| file.starts_with(directory));
            let name = file.rsplit('/').next().filter(|name| !name.is_empty()).map(String::from);
            let function = function.unwrap_or_else(|| outer.function.clone());
            stack.push(Step { function, line: name.zip(source.line), is_own });
        }
        stack.extend(sources.is_empty().then_some(outer));
    }
    stack
}

fn is_runtimes(function: &[u8]) -> bool {
    let function = function.strip_prefix(b"<").unwrap_or(function);
    RUNTIME_NAMES.iter().any(|start| function.starts_with(start.as_bytes()))
}

/// The variable that holds an address, or else the address. Only code is known to be mapped, but a
/// binary's data lies at a fixed distance from its code.
pub(super) fn variable_at(address: u64, space: &Space, tables: &Tables) -> Vec<u8> {
    let dsos = tables.machine().dsos();
    let below = space
        .mappings()
        .filter(|mapping| mapping.start <= address && dsos[mapping.dso].kind == DsoKind::File);
    let named = below.max_by_key(|mapping| mapping.start).and_then(|mapping| {
        let binary = dsos.binary(mapping.dso)?;
        // The mapping may begin a little before the segment does.
        let last = mapping.end.checked_sub(1)?;
        let linked_at =
            |at: u64| Some(binary.address_of(mapping.offset_of(at))?.wrapping_add(address.wrapping_sub(at)));
        let linked = linked_at(mapping.start / 2 + last / 2).or_else(|| linked_at(mapping.start))?;
        let symbol = binary.symbol_at(linked)?;
        let mut name = tables.shown(mapping.dso, symbol.name).into_owned();
        if linked != symbol.start {
            name.extend(format!("+{:#x}", linked.wrapping_sub(symbol.start)).bytes());
        }
        Some(name)
    });
    named.unwrap_or_else(|| format!("{address:#x}").into())
}
