//! The keys that describe a sampled memory access: its cost, its address, and what served it.

use std::cmp::Reverse;
use std::sync::Arc;

use dwell_format::{Attr, CpuMode, Sample, SampleType};
use dwell_replay::{Frame, Tables};

use super::Value;

/// The keys of `--mem-mode`, unless others are asked for.
pub const MEMORY_SORT: &str = "local_weight,mem,sym,dso,symbol_daddr,dso_daddr,snoop,tlb,locked,blocked,\
    local_ins_lat,local_p_stage_cyc";

/// One of the three costs that a sample can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Cost {
    Weight,
    InstructionLatency,
    RetireLatency,
}

/// A part of a sample's data source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum SourcePart {
    Level,
    Snoop,
    Tlb,
    Locked,
    Blocked,
}

/// A property of an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Access {
    /// The cost of one sample.
    Each(Cost),
    /// The same rows, each showing the cost of all its samples.
    Total(Cost),
    Source(SourcePart),
    /// The data address, with the variable that is there.
    Symbol,
    /// What is mapped at the data address.
    Object,
    DataPageSize,
    CodePageSize,
}

impl SourcePart {
    /// Its bits of a `perf_mem_data_src`: those it first had, and those added later.
    fn masks(self) -> [u64; 2] {
        match self {
            Self::Level => [0x3fff << 5, 0x1f << 33 | 0x7 << 43],
            Self::Snoop => [0x1f << 19, 0x3 << 38],
            Self::Tlb => [0x7f << 26, 0],
            Self::Locked => [0x3 << 24, 0],
            Self::Blocked => [0x7 << 40, 0],
        }
    }
}

impl Access {
    /// The sample fields of which it needs one, and the flag that records them. As in perf, a cost
    /// that was not recorded is 0.
    pub(super) fn needs(self) -> Option<(SampleType, &'static str)> {
        match self {
            Self::Each(_) | Self::Total(_) | Self::CodePageSize => None,
            Self::Source(_) => Some((SampleType::DATA_SRC, "-d")),
            Self::Symbol | Self::Object => Some((SampleType::ADDR, "-d")),
            Self::DataPageSize => Some((SampleType::DATA_PAGE_SIZE, "--data-page-size")),
        }
    }

    /// The number that tells its values apart.
    pub(super) fn code(self, sample: &Sample, attr: &Attr) -> u64 {
        match self {
            Self::Each(cost) | Self::Total(cost) => {
                let (weight, instruction, retirement) = sample.weights(attr);
                [weight, instruction.into(), retirement.into()][cost as usize]
            }
            Self::Source(part) => sample.data_source & (part.masks()[0] | part.masks()[1]),
            Self::Symbol | Self::Object => sample.addr,
            Self::DataPageSize => sample.data_page_size,
            Self::CodePageSize => sample.code_page_size,
        }
    }

    /// The value of a code, for a key that is not about the data address.
    pub(super) fn value(self, code: u64) -> Value {
        match self {
            Self::Source(part) => Value::DataSource { first_bits: code & part.masks()[0], bits: code },
            Self::Each(_) | Self::Total(_) => Value::Cost(Reverse(code)),
            _ => Value::PageSize(code),
        }
    }

    /// The value of a key about a data address, which is at `frame`.
    pub(super) fn place_value(self, address: u64, frame: Frame, tables: &Tables) -> Value {
        if self == Self::Object {
            return Value::BranchDso(Reverse(frame.dso.map(|dso| Arc::from(&tables.dso(dso).name[..]))));
        }
        let variable = tables.function_at(frame).map(|it| (Arc::from(&tables.name_of(&it)[..]), it.offset));
        let mode = if frame.mode == CpuMode::Kernel { CpuMode::Kernel } else { CpuMode::User };
        Value::Data { address: address.cast_signed(), variable, mode }
    }
}
