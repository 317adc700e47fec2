//! Linker names to source names.

use std::borrow::Cow;
use std::fmt::Write;

use cpp_demangle::{BorrowedSymbol, DemangleOptions};

/// The name as perf shows it by default: C++ without parameters, Rust without hashes. A name that is not
/// mangled comes back unchanged.
pub fn demangle(name: &[u8]) -> Cow<'_, [u8]> {
    demangle_as(name, false)
}

/// The name as perf shows it when verbose: C++ with parameters and return types.
pub fn demangle_with_parameters(name: &[u8]) -> Cow<'_, [u8]> {
    demangle_as(name, true)
}

fn demangle_as(name: &[u8], parameters: bool) -> Cow<'_, [u8]> {
    if !name.starts_with(b"_Z") && !name.starts_with(b"_R") {
        return Cow::Borrowed(name);
    }
    let (mangled, suffix) = name.split_at(memchr::memchr(b'@', name).unwrap_or(name.len()));
    let text =
        str::from_utf8(mangled).ok().and_then(|mangled| rust(mangled).or_else(|| cpp(mangled, parameters)));
    let Some(text) = text else { return Cow::Borrowed(name) };
    let mut text = text.into_bytes();
    if suffix.ends_with(b"@plt") {
        text.extend_from_slice(b"@plt");
    }
    Cow::Owned(text)
}

fn rust(name: &str) -> Option<String> {
    // A C++ variable is also a valid legacy Rust name, but lacks the hash.
    if name.starts_with("_Z") && !name.contains("17h") {
        return None;
    }
    let mut text = String::new();
    write!(text, "{:#}", rustc_demangle::try_demangle(name).ok()?).ok()?;
    Some(text)
}

fn cpp(name: &str, parameters: bool) -> Option<String> {
    let mut options = DemangleOptions::new();
    if !parameters {
        options = options.no_params().no_return_type();
    }
    BorrowedSymbol::with_tail(name.as_bytes()).ok()?.0.demangle_with_options(&options).ok()
}
