//! Names, source lines and unwind rules for the binaries in a profile.
//!
//! A [`Finder`] turns what a recording says about a file into a [`Binary`], or into the reason why no
//! file can be trusted to be that one.
//!
//! ```
//! use dwell_symbols::{Finder, Search, Wanted, demangle};
//!
//! let (finder, path) = (Finder::new(Search::from_env()), std::env::current_exe()?);
//! let binary = finder.binary(&Wanted { path: path.as_os_str().as_encoded_bytes(), ..Wanted::default() })?;
//! let symbol = binary.address_of_name(b"main").and_then(|address| binary.symbol_at(address + 1));
//! assert_eq!(symbol.map(|symbol| demangle(symbol.name)).as_deref(), Some(&b"main"[..]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Every type can be shared between threads, and each table is built when it is first needed.

mod binary;
mod build_id;
mod bytes;
mod cache;
mod debug_files;
mod debuginfod;
mod demangle;
mod disassembly;
mod elf;
mod finder;
mod generated;
mod instruction;
mod jitdump;
mod kernel;
mod missing;
mod source;
mod source_text;
mod stand_ins;
mod table;
pub mod unwind;
mod vdso;

pub use binary::Binary;
pub use build_id::{build_id_hex, build_id_of, build_ids_match, module_build_id, running_kernel_build_id};
pub use cache::{Cache, CacheEntry, CacheError};
pub use demangle::demangle;
pub use disassembly::{Disassembled, Disassembler, DisassemblyError, Syntax};
pub use elf::Machine;
pub use finder::{Finder, Search, Wanted, read_shared};
pub use generated::GeneratedSymbols;
pub use instruction::Instruction;
pub use jitdump::{Jitdump, JitdumpError, Placement, parse_jitdump};
pub use kernel::{KernelSymbols, kernel_text_range};
pub use missing::Missing;
pub use source::SourceFrame;
pub use source_text::SourceTexts;
pub use stand_ins::{Key, StandIns, pack};
pub use table::{Binding, Symbol};

const _: () = {
    const fn shared_between_threads<T: Send + Sync>() {}
    shared_between_threads::<(Binary, Finder, KernelSymbols, GeneratedSymbols, Missing, unwind::Unwinder)>();
};
