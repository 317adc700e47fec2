//! Builds and runs fixtures.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use dwell_symbols::{Binary, Search, Symbol, Wanted, demangle};

/// Passes `present` on, saying that the test skips if it is false. In CI nothing may be missing.
pub fn available(what: &str, present: bool) -> bool {
    if !present {
        assert!(env::var("CI").as_deref() != Ok("true"), "CI lacks {what}");
        eprintln!("skipped: needs {what}");
    }
    present
}

pub fn have(tools: &[&str]) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    tools.iter().all(|tool| available(tool, env::split_paths(&path).any(|dir| dir.join(tool).is_file())))
}

pub fn have_multilib() -> bool {
    let found = || Dir::new().run("gcc -m32 -print-file-name=libgcc.a").contains("/32/");
    have(&["gcc"]) && available("gcc-multilib", found())
}

pub fn reference_perf() -> Option<PathBuf> {
    let path = env::var_os("REFERENCE_PERF").map(PathBuf::from).filter(|path| path.is_file());
    available("a current perf in REFERENCE_PERF", path.is_some());
    path
}

/// A scratch directory that starts with a copy of every fixture.
pub struct Dir {
    root: PathBuf,
    _guard: tempfile::TempDir,
}

impl Dir {
    pub fn new() -> Self {
        let guard = tempfile::tempdir().unwrap();
        let root = guard.path().canonicalize().unwrap();
        for fixture in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures")).unwrap() {
            let fixture = fixture.unwrap();
            fs::copy(fixture.path(), root.join(fixture.file_name())).unwrap();
        }
        Self { root, _guard: guard }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Runs a shell script here, which must succeed, and returns what it printed.
    pub fn run(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.root).stdin(Stdio::null());
        let output = shell.env_remove("DEBUGINFOD_URLS").env("LC_ALL", "C").output().unwrap();
        assert!(
            output.status.success(),
            "{script}: {}\n{}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub fn open(&self, name: &str) -> Binary {
        Binary::open(&self.path(name)).unwrap()
    }

    /// The address and size of each function, as nm reports them.
    pub fn functions(&self, name: &str) -> BTreeMap<String, (u64, u64)> {
        let listing = self.run(&format!("nm -S --defined-only {name}"));
        let function = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
            [start, size, "T" | "t" | "W", name] => Some((name.to_owned(), (hex(start), hex(size)))),
            _ => None,
        };
        listing.lines().filter_map(function).collect()
    }
}

pub fn hex(digits: &str) -> u64 {
    u64::from_str_radix(digits, 16).unwrap()
}

pub fn shown(symbol: Option<Symbol<'_>>) -> String {
    symbol.map_or("[unknown]".into(), |symbol| String::from_utf8_lossy(&demangle(symbol.name)).into_owned())
}

pub fn wanted<'a>(path: &'a Path, build_id: Option<&'a [u8]>) -> Wanted<'a> {
    Wanted { path: path.as_os_str().as_bytes(), build_id, ..Wanted::default() }
}

pub fn cached_in(dir: &Dir) -> Search {
    Search { buildid_dir: Some(dir.path("cache")), ..Search::default() }
}

pub fn has_work(binary: &Binary) -> bool {
    binary.symbols().any(|symbol| symbol.name == b"work")
}

/// A seeded generator (SplitMix64).
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) as usize % bound
    }
}

/// A jitdump in which `first` is loaded at 0x1000 at time 10 and moved to 0x5000 at 20, and `second`
/// takes its old place at 30.
pub fn jitdump(encode: fn(u64) -> [u8; 8]) -> Vec<u8> {
    let is_little = encode(1)[0] == 1;
    let pair = |first: u64, second: u64| if is_little { second << 32 | first } else { first << 32 | second };
    let mut dump = [pair(0x4a69_5444, 1), pair(40, 62), 0, 0, 0].map(encode).concat();
    for (kind, time, body, name) in [
        (0, 10, &[0, 0x1000, 0x1000, 16, 1][..], "first\0"),
        (2, 15, &[0, 0], ""),
        (1, 20, &[0, 0x5000, 0x1000, 0x5000, 16, 1], ""),
        (0, 30, &[0, 0x1000, 0x1000, 16, 2], "second\0"),
    ] {
        let len = 16 + 8 * body.len() + name.len();
        dump.extend([pair(kind, len as u64), time].iter().chain(body).flat_map(|&word| encode(word)));
        dump.extend(name.bytes());
    }
    dump
}
