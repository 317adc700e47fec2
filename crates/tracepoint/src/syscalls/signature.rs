//! What the six registers of a call mean.

use std::sync::LazyLock;

use hashbrown::HashMap;

use super::Abi;
use super::constants::{ARM_OPEN, Constants, SETS};

const AT_FDCWD: i32 = -100;

type Table = HashMap<&'static str, Vec<Parameter>>;

static TABLE: LazyLock<Table> = LazyLock::new(|| parse(include_str!("signatures.txt")));

/// One argument, decoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// A number.
    Signed(i64),
    /// A count or a size.
    Unsigned(u64),
    /// An address, or bits that have no names.
    Bits(u64),
    /// A file's permissions.
    Mode(u32),
    /// A file descriptor.
    Descriptor(i32),
    /// The address of a path or another string.
    String(u64),
    /// Constants, as in `WRONLY|CREAT`.
    Named(String),
}

/// For each register, whether it holds a certain kind of argument. The first is the lowest bit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Registers {
    pub strings: u8,
    pub descriptors: u8,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Int,
    Uint,
    Long,
    Size,
    /// 64 bits on any machine, so two registers on some.
    Offset,
    /// A word.
    Hex,
    /// An int.
    Bits,
    Mode,
    Fd,
    /// A descriptor, or the working directory.
    At,
    String,
    Open,
    Named(&'static Constants),
}

#[derive(Clone, Copy, Debug)]
struct Parameter {
    name: &'static str,
    kind: Kind,
}

/// The parameters of one call in one ABI.
#[derive(Clone, Copy, Debug)]
pub struct Signature {
    abi: Abi,
    call: &'static str,
    parameters: &'static [Parameter],
}

impl Signature {
    /// That of the call with this name, if it is known.
    pub fn of(abi: Abi, name: &str) -> Option<Self> {
        let plain = name.strip_suffix("_time64").or(name.strip_suffix("32")).unwrap_or(name);
        let own = (abi != Abi::X86_64).then(|| TABLE.get_key_value(&*format!("{name}/{abi:?}"))).flatten();
        let (call, parameters) = own.or_else(|| TABLE.get_key_value(plain))?;
        Some(Self { abi, call, parameters })
    }

    /// Every parameter's name.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.parameters.iter().map(|parameter| parameter.name)
    }

    /// Which registers hold strings, and which descriptors.
    pub fn registers(&self) -> Registers {
        self.placed().fold(Registers::default(), |mut found, (register, parameter)| {
            match parameter.kind {
                Kind::String => found.strings |= 1 << register,
                Kind::Fd | Kind::At => found.descriptors |= 1 << register,
                _ => {}
            }
            found
        })
    }

    /// Whether its result is an address.
    pub fn returns_address(&self) -> bool {
        ["brk", "mmap", "mmap/I386", "mmap2", "mremap", "shmat"].contains(&self.call)
    }

    /// The arguments that say something, by name: not those that the call ignores, nor a plain zero.
    pub fn arguments(&self, registers: [u64; 6]) -> impl Iterator<Item = (&'static str, Argument)> {
        let ignored = ignored(self.call, registers);
        self.placed().filter(move |(_, it)| !ignored.contains(&it.name)).filter_map(move |(at, parameter)| {
            Some((parameter.name, self.decode(parameter.kind, registers.get(at..)?)?))
        })
    }

    fn decode(&self, kind: Kind, registers: &[u64]) -> Option<Argument> {
        let (is_narrow, &word) = (self.abi.is_narrow(), registers.first()?);
        let (int, uint) = (word as i32, u64::from(word as u32));
        let (long, size) = if is_narrow { (int.into(), uint) } else { (word.cast_signed(), word) };
        let argument = match kind {
            Kind::Int => Argument::Signed(int.into()),
            Kind::Uint => Argument::Unsigned(uint),
            Kind::Offset if is_narrow => Argument::Signed((uint | registers.get(1)? << 32).cast_signed()),
            Kind::Long | Kind::Offset => Argument::Signed(long),
            Kind::Size => Argument::Unsigned(size),
            Kind::Hex => Argument::Bits(size),
            Kind::Bits => Argument::Bits(uint),
            Kind::Mode => Argument::Mode(u32::from(word as u16)),
            Kind::At if int == AT_FDCWD => Argument::Named("CWD".into()),
            Kind::Fd | Kind::At => Argument::Descriptor(int),
            Kind::String => Argument::String(size),
            Kind::Open if self.abi.compat() == Abi::Arm => Argument::Named(ARM_OPEN.describe(uint)),
            Kind::Open => Argument::Named(set("open").describe(uint)),
            Kind::Named(constants) => Argument::Named(constants.describe(uint)),
        };
        match &argument {
            Argument::Signed(0) | Argument::Unsigned(0) | Argument::Bits(0) | Argument::String(0) => None,
            Argument::Named(names) if names.is_empty() => None,
            _ => Some(argument),
        }
    }

    /// Each parameter, with its first register. On Arm a pair begins at an even one.
    fn placed(&self) -> impl Iterator<Item = (usize, Parameter)> + use<> {
        let abi = self.abi;
        self.parameters.iter().scan(0, move |next, &parameter| {
            let is_pair = abi.is_narrow() && matches!(parameter.kind, Kind::Offset);
            let first = if is_pair && abi == Abi::Arm { usize::next_multiple_of(*next, 2) } else { *next };
            *next = first + 1 + usize::from(is_pair);
            Some((first, parameter))
        })
    }
}

/// The parameters that a call does not read, given its others. Their registers hold leftovers.
fn ignored(call: &str, [_, second, third, fourth, ..]: [u64; 6]) -> &'static [&'static str] {
    const CREATES: u64 = 0x40 | 0x40_0000;
    match call {
        "open" | "mq_open" if second & CREATES == 0 => &["mode", "u_attr"],
        "openat" if third & CREATES == 0 => &["mode"],
        "fcntl" | "fcntl64" if [1, 3, 9, 11, 1025, 1032, 1034].contains(&(second as u32)) => &["arg"],
        "mremap" if fourth & 6 == 0 => &["new_addr"],
        "mmap" | "mmap2" if fourth & 0x20 != 0 => &["fd", "off", "pgoff"],
        "futex" => match second & 0x7f {
            0 => &["uaddr2", "val3"],
            1 | 7 | 8 => &["utime", "uaddr2", "val3"],
            9 => &["uaddr2"],
            10 => &["utime", "uaddr2"],
            _ => &[],
        },
        _ => &[],
    }
}

fn parse(text: &'static str) -> Table {
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let calls = lines.flat_map(|line| {
        let (names, parameters) = line.split_once(' ').unwrap_or((line, ""));
        names.split(',').map(|name| (name, parameters.split_whitespace().map(parameter).collect()))
    });
    calls.collect()
}

fn parameter(word: &'static str) -> Parameter {
    let (name, kind) = word.split_once(':').unwrap_or((word, "int"));
    let kind = match kind {
        "int" => Kind::Int,
        "uint" => Kind::Uint,
        "long" => Kind::Long,
        "size" => Kind::Size,
        "offset" => Kind::Offset,
        "hex" => Kind::Hex,
        "bits" => Kind::Bits,
        "mode" => Kind::Mode,
        "fd" => Kind::Fd,
        "at" => Kind::At,
        "string" => Kind::String,
        "open" => Kind::Open,
        other => Kind::Named(set(other)),
    };
    Parameter { name, kind }
}

fn set(name: &str) -> &'static Constants {
    &SETS.iter().find(|set| set.0 == name).expect("signatures.txt names only sets that exist").1
}
