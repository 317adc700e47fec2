//! Linker names to source names.
//!
//! perf prints C++ names as the GNU runtime spells them, and scripts match on that text. The
//! `cpp_demangle` crate spells a quarter of a typical program's names differently and drops some
//! parameters, so the Itanium ABI's grammar is parsed and printed here.

mod expressions;
mod parse;
mod print;
mod tree;
mod types;

use std::borrow::Cow;
use std::fmt::Write;

/// The name as perf shows it: C++ with its parameters, Rust without hashes. A name that is not mangled,
/// or that would grow beyond 64 KiB, comes back unchanged.
pub fn demangle(name: &[u8]) -> Cow<'_, [u8]> {
    if !name.starts_with(b"_Z") && !name.starts_with(b"_R") {
        return Cow::Borrowed(name);
    }
    // A version or `@plt` is no part of the mangling.
    let (mangled, suffix) = name.split_at(memchr::memchr(b'@', name).unwrap_or(name.len()));
    let text = str::from_utf8(mangled).ok().and_then(|name| rust(name).or_else(|| cpp(name)));
    let Some(text) = text else { return Cow::Borrowed(name) };
    let mut text = text.into_bytes();
    text.extend_from_slice(suffix);
    Cow::Owned(text)
}

fn rust(name: &str) -> Option<String> {
    // A C++ variable is also a valid legacy Rust name, but lacks the hash.
    if name.starts_with("_Z") && !name.contains("17h") {
        return None;
    }
    let mut text = String::new();
    write!(text, "{:#}", rustc_demangle::try_demangle(name).ok()?).ok()?;
    (text.len() <= print::MAX_LEN).then_some(text)
}

fn cpp(name: &str) -> Option<String> {
    let (tree, root) = parse::parse(name)?;
    print::print(&tree, root)
}
