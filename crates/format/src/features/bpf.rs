//! Sections about the BPF programs that were loaded.

use super::Section;
use crate::cursor::until_nul;
use crate::{Cursor, Feature, Malformed, Put};

/// The places of the fields of `struct bpf_prog_info` that are read here.
mod field {
    pub const ID: usize = 4;
    pub const TAG: usize = 8;
    pub const NAME: usize = 64;
    pub const FUNCTION_COUNT: usize = 104;
    pub const ADDRESSES: usize = 112;
    pub const LENGTHS: usize = 120;
    pub const TYPES_ID: usize = 128;
    pub const FUNCTION_INFO_SIZE: usize = 132;
    pub const FUNCTION_INFO: usize = 136;
    pub const FUNCTION_INFO_COUNT: usize = 144;
    pub const TAG_COUNT: usize = 180;
    pub const TAGS: usize = 184;
}

/// A BPF program.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BpfProgram {
    /// Which of `info`'s arrays are in `data`.
    pub arrays: u64,
    /// The kernel's `bpf_prog_info`, with offsets into `data` for pointers.
    pub info: Vec<u8>,
    /// The arrays.
    pub data: Vec<u8>,
}

/// One compiled function of a [`BpfProgram`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct BpfFunction {
    /// As the kernel's symbol table has it.
    pub name: String,
    pub address: u64,
    pub length: u32,
}

fn array_at<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    array_at(bytes, at).map(u32::from_le_bytes)
}

impl BpfProgram {
    /// The kernel's id for it.
    pub fn id(&self) -> u32 {
        self.number(field::ID)
    }

    /// The id of its [`BpfTypes`], or 0.
    pub fn types_id(&self) -> u32 {
        self.number(field::TYPES_ID)
    }

    /// Its functions, the main one first, named by its types if those are given.
    pub fn functions(&self, types: Option<&BpfTypes>) -> Vec<BpfFunction> {
        let count = self.number(field::FUNCTION_COUNT) as usize;
        let names = types.map(BpfTypes::names).unwrap_or_default();
        let function = |index| {
            let tag: [u8; 8] = if index < self.number(field::TAG_COUNT) as usize {
                array_at(self.element(field::TAGS, 8, index)?, 0)?
            } else {
                array_at(&self.info, field::TAG)?
            };
            let own: [u8; 16] = array_at(&self.info, field::NAME)?;
            let name = match self.type_of(index).and_then(|id| names.get(id.checked_sub(1)?)) {
                Some(name) => name,
                None if count == 1 => until_nul(&own),
                None => b"F",
            };
            let mut full = format!("bpf_prog_{:016x}", u64::from_be_bytes(tag));
            if !name.is_empty() {
                full = format!("{full}_{}", String::from_utf8_lossy(name));
            }
            let address = u64::from_le_bytes(array_at(self.element(field::ADDRESSES, 8, index)?, 0)?);
            Some(BpfFunction {
                name: full,
                address,
                length: u32_at(self.element(field::LENGTHS, 4, index)?, 0)?,
            })
        };
        (0..count).map_while(function).collect()
    }

    fn number(&self, at: usize) -> u32 {
        u32_at(&self.info, at).unwrap_or(0)
    }

    /// The data from an element on, of the array that the field at `pointer` points to.
    fn element(&self, pointer: usize, size: usize, index: usize) -> Option<&[u8]> {
        let start = usize::try_from(u64::from_le_bytes(array_at(&self.info, pointer)?)).ok()?;
        self.data.get(start.checked_add(size.checked_mul(index)?)?..)
    }

    fn type_of(&self, index: usize) -> Option<usize> {
        let size = self.number(field::FUNCTION_INFO_SIZE) as usize;
        let is_described = index < self.number(field::FUNCTION_INFO_COUNT) as usize;
        let info = self.element(field::FUNCTION_INFO, size, index).filter(|_| is_described)?;
        u32_at(info, 4).map(|id| id as usize)
    }
}

/// The BPF programs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BpfPrograms(pub Vec<BpfProgram>);

impl Section for BpfPrograms {
    const FEATURE: Feature = Feature::BPF_PROG_INFO;

    fn decode(cursor: &mut Cursor) -> Result<Self, Malformed> {
        let program = |cursor: &mut Cursor| {
            let (info, data) = (cursor.u32("a program's size")?, cursor.u32("a program's size")?);
            Ok(BpfProgram {
                arrays: cursor.u64("a program's set of arrays")?,
                info: cursor.bytes(info.into(), "a program's description")?.to_vec(),
                data: cursor.bytes(data.into(), "a program's arrays")?.to_vec(),
            })
        };
        cursor.list("a count of BPF programs", program).map(Self)
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_list(&self.0, |out, program| {
            out.put_u32(program.info.len() as u32);
            out.put_u32(program.data.len() as u32);
            out.put_u64(program.arrays);
            out.extend(program.info.iter().chain(&program.data));
        });
    }
}

/// The types of some BPF programs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BpfTypes {
    /// The kernel's id for them.
    pub id: u32,
    /// In the BPF Type Format.
    pub data: Vec<u8>,
}

impl BpfTypes {
    /// The name of each type from the first on, as far as they can be read.
    fn names(&self) -> Vec<&[u8]> {
        /// The longest name that the kernel allows.
        const LONGEST: usize = 512;
        let part = |at| {
            let [header, offset, length] =
                [4, at, at + 4].map(|at| u32_at(&self.data, at).unwrap_or(0) as usize);
            self.data.get(header..)?.get(offset..)?.get(..length)
        };
        let (mut types, strings) = (part(8).unwrap_or_default(), part(16).unwrap_or_default());
        let next = || {
            let (name, info) = (u32_at(types, 0)?, u32_at(types, 4)?);
            let members = (info & 0xffff) as usize;
            let extra = match info >> 24 & 0x1f {
                1 | 14 | 17 => 4,                // Integers, variables and declaration tags.
                3 => 12,                         // Arrays.
                4 | 5 | 15 | 19 => 12 * members, // Structs, unions, sections and wide enums.
                6 | 13 => 8 * members,           // Enums and prototypes.
                _ => 0,
            };
            types = types.get(12 + extra..)?;
            let name = strings.get(name as usize..)?;
            Some(until_nul(&name[..name.len().min(LONGEST)]))
        };
        std::iter::from_fn(next).collect()
    }
}

/// The types of all BPF programs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BpfTypeSets(pub Vec<BpfTypes>);

impl Section for BpfTypeSets {
    const FEATURE: Feature = Feature::BPF_BTF;

    fn decode(cursor: &mut Cursor) -> Result<Self, Malformed> {
        let types = |cursor: &mut Cursor| {
            let (id, size) = (cursor.u32("the id of BPF types")?, cursor.u32("the size of BPF types")?);
            Ok(BpfTypes { id, data: cursor.bytes(size.into(), "BPF types")?.to_vec() })
        };
        cursor.list("a count of sets of BPF types", types).map(Self)
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_list(&self.0, |out, types| {
            out.put_u32(types.id);
            out.put_u32(types.data.len() as u32);
            out.extend_from_slice(&types.data);
        });
    }
}
