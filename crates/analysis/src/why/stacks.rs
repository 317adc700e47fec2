//! Stacks and locks by their names.

use dwell_format::CpuMode;
use dwell_replay::{Dso, DsoKind, FrameId, Space, StackId, Tables};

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

impl Step {
    /// Whether it stands for code that has no name.
    pub fn is_unnamed(&self) -> bool {
        self.function.starts_with(b"[")
    }
}

/// Functions, the innermost first, with those that were inlined.
pub type Stack = Vec<Step>;

/// A stack's frames in user space or, if it has none, those in the kernel.
pub(super) fn user_frames(stack: StackId, tables: &Tables) -> &[FrameId] {
    user_part(tables.stack(stack), tables)
}

pub(super) fn user_part<'a>(frames: &'a [FrameId], tables: &Tables) -> &'a [FrameId] {
    &frames[frames.iter().position(|&frame| tables.frame(frame).mode == CpuMode::User).unwrap_or(0)..]
}

/// The symbols of a stack's frames in the kernel.
pub(super) fn kernel_symbols<'a>(frames: &'a [FrameId], tables: &'a Tables) -> impl Iterator<Item = &'a str> {
    let frames = frames.iter().filter(|&&frame| tables.frame(frame).mode == CpuMode::Kernel);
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
    let name = tables.name_of(&function);
    let function = if c_library::holds(dso) { public(bare(&name)) } else { bare(&name) }.to_vec();
    Step { is_own: !is_runtime_file(dso) && !is_runtimes(&function), function, line: None }
}

/// Whether a binary is the kernel, the C library or a language's own.
pub(super) fn is_runtime_file(dso: &Dso) -> bool {
    dso.is_kernel()
        || c_library::holds(dso)
        || RUNTIME_FILES.iter().any(|file| dso.name.starts_with(file.as_bytes()))
}

/// The name by which programs call a function of the C library's, whose debug symbols prefer an alias.
fn public(name: &[u8]) -> &[u8] {
    let name = name.strip_prefix(b"__GI_").unwrap_or(name);
    let is_alias = |rest: &&[u8]| ![&b"start_"[..], b"libc_", b"vdso_"].iter().any(|it| rest.starts_with(it));
    [&b"__libc_"[..], b"__"]
        .into_iter()
        .find_map(|prefix| name.strip_prefix(prefix).filter(is_alias))
        .unwrap_or(name)
}

/// A function's name alone: without a result type, parameters, a version, or the mark of a compiler's copy.
fn bare(name: &[u8]) -> &[u8] {
    const MARKS: [&[u8]; 7] = [b"@@", b"@GLIBC", b" [clone ", b".isra.", b".constprop.", b".part.", b".cold"];
    let find = |part: &[u8]| name.windows(part.len()).position(|window| window == part);
    let name = &name[..MARKS.into_iter().filter_map(find).min().unwrap_or(name.len())];
    let (mut depth, mut start, mut end) = (0usize, 0, name.len());
    let has_parameters =
        [&b")"[..], b") const", b") &", b") const &", b") &&"].iter().any(|it| name.ends_with(it));
    // The brackets in an operator's name don't pair up.
    let nested = find(b"operator").map_or(name.len(), |at| at.min(name.len()));
    for (at, byte) in name.iter().enumerate().filter(|_| has_parameters) {
        match byte {
            b'(' if depth == 0 => (depth, end) = (1, at),
            b'(' | b'{' => depth += 1,
            b'<' if at < nested => depth += 1,
            b')' | b'}' => depth = depth.saturating_sub(1),
            b'>' if at < nested => depth = depth.saturating_sub(1),
            b' ' if depth == 0 && at < nested && at > 0 && name[at - 1] != b')' && end == name.len() => {
                start = at + 1
            }
            _ => {}
        }
    }
    // All that is left of a lambda that was inlined.
    let end = if name[..end].ends_with(b"operator") { name.len().min(end + 2) } else { end };
    name.get(start..end).filter(|bare| !bare.is_empty()).unwrap_or(name)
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
            let function = inlined.map(|(dso, name)| bare(&tables.shown(dso, name.as_bytes())).to_vec());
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

#[cfg(test)]
mod tests {
    use super::bare;

    #[test]
    fn a_name_loses_all_but_its_path() {
        for (name, expected) in [
            ("flush(std::vector<int> const&) [clone .cold]", "flush"),
            ("void ns::run<a (b)>(void (*)()) const", "ns::run<a (b)>"),
            ("(anonymous namespace)::work()", "(anonymous namespace)::work"),
            ("main::{lambda()#1}::operator()() const", "main::{lambda()#1}::operator()"),
            ("operator()", "operator()"),
            ("a::operator<(a const&)", "a::operator<"),
            ("<T as core::ops::Fn<()>>::call", "<T as core::ops::Fn<()>>::call"),
            ("main.(*Server).Run", "main.(*Server).Run"),
            ("pthread_join@@GLIBC_2.34", "pthread_join"),
            ("parse.constprop.0", "parse"),
        ] {
            assert_eq!(String::from_utf8_lossy(bare(name.as_bytes())), expected);
        }
    }
}
