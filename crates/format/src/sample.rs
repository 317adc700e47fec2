//! Sample records.

use crate::record::{HEADER_SIZE, MAX_SIZE};
use crate::{
    Attr, BranchSampleType, Cursor, Kind, Malformed, Misc, Nanos, Put, ReadFormat, Record, SampleType, Task,
    Words,
};

/// The markers in a call chain that say whose addresses follow.
#[allow(missing_docs)]
pub mod context {
    pub const HYPERVISOR: u64 = -32_i64 as u64;
    pub const KERNEL: u64 = -128_i64 as u64;
    pub const USER: u64 = -512_i64 as u64;
    /// A cookie follows. The user frames come in a later record that has the same one.
    pub const USER_DEFERRED: u64 = -640_i64 as u64;
    pub const GUEST: u64 = -2048_i64 as u64;
    pub const GUEST_KERNEL: u64 = -2176_i64 as u64;
    pub const GUEST_USER: u64 = -2560_i64 as u64;
    /// No marker is lower.
    pub const LOWEST: u64 = -4095_i64 as u64;
}

/// A sample. Fields that its event's [`SampleType`] lacks have their default values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Sample<'a> {
    pub misc: Misc,
    pub id: u64,
    pub ip: u64,
    pub task: Task,
    pub time: Nanos,
    pub addr: u64,
    pub stream_id: u64,
    pub cpu: Option<u32>,
    /// The attr's fixed period, where samples have none of their own.
    pub period: u64,
    pub reading: Reading<'a>,
    /// Leaf first, with [`context`] markers.
    pub callchain: Words<'a>,
    pub raw: &'a [u8],
    pub branches: Branches<'a>,
    pub user_registers: Registers<'a>,
    /// The part of the stack copy that the kernel filled.
    pub user_stack: &'a [u8],
    /// With [`SampleType::WEIGHT_STRUCT`], see [`Self::weights`].
    pub weight: u64,
    pub data_source: u64,
    pub transaction: u64,
    pub interrupt_registers: Registers<'a>,
    pub physical_addr: u64,
    pub cgroup: u64,
    pub data_page_size: u64,
    pub code_page_size: u64,
    pub aux: &'a [u8],
}

/// Registers in the order of the bits of their mask.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Registers<'a> {
    /// 0 for none, 1 for a 32-bit task, 2 for a 64-bit one.
    pub abi: u64,
    pub values: Words<'a>,
}

/// A branch stack, newest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Branches<'a> {
    pub hardware_index: u64,
    /// Three words a branch.
    pub entries: Words<'a>,
    pub counters: Words<'a>,
}

/// One taken branch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Branch {
    pub from: u64,
    pub to: u64,
    pub mispredicted: bool,
    pub predicted: bool,
    pub in_transaction: bool,
    pub aborted: bool,
    pub cycles: u16,
    pub kind: u8,
    pub speculation: u8,
    pub extended_kind: u8,
    pub privilege: u8,
    /// The flags that have no meaning yet.
    pub reserved: u32,
}

impl<'a> Branches<'a> {
    /// The branches, newest first.
    pub fn iter(self) -> impl DoubleEndedIterator<Item = Branch> + ExactSizeIterator + use<'a> {
        self.entries.0.as_chunks::<3>().0.iter().map(|entry| {
            let [from, to, flags] = entry.map(u64::from_le_bytes);
            let bits = |shift: u32, width: u32| (flags >> shift) & ((1 << width) - 1);
            Branch {
                from,
                to,
                mispredicted: bits(0, 1) != 0,
                predicted: bits(1, 1) != 0,
                in_transaction: bits(2, 1) != 0,
                aborted: bits(3, 1) != 0,
                cycles: bits(4, 16) as u16,
                kind: bits(20, 4) as u8,
                speculation: bits(24, 2) as u8,
                extended_kind: bits(26, 4) as u8,
                privilege: bits(30, 3) as u8,
                reserved: bits(33, 31) as u32,
            }
        })
    }
}

/// The value of a counter, or of each in a group, as `read` gives it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Reading<'a> {
    pub format: ReadFormat,
    pub words: Words<'a>,
}

/// One counter of a [`Reading`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Counter {
    pub value: u64,
    pub id: Option<u64>,
    pub lost: Option<u64>,
}

impl<'a> Reading<'a> {
    /// Takes a reading in `format` from `cursor`.
    pub fn parse(format: ReadFormat, cursor: &mut Cursor<'a>) -> Result<Self, Malformed> {
        let grouped = format.contains(ReadFormat::GROUP);
        let counters = if grouped { cursor.clone().u64("the size of a group")? } else { 1 };
        Ok(Self { format, words: cursor.words(Self::length(format, counters), "counter values")? })
    }

    /// The number of words in a reading of `counters` counters.
    pub(crate) fn length(format: ReadFormat, counters: u64) -> u64 {
        let each = 1 + count_of(format, ReadFormat::ID | ReadFormat::LOST) as u64;
        counters.saturating_mul(each).saturating_add(count_of(format, TIMES | ReadFormat::GROUP) as u64)
    }

    /// How long the counter was enabled.
    pub fn time_enabled(self) -> Option<u64> {
        self.format.contains(ReadFormat::TOTAL_TIME_ENABLED).then(|| self.words.get(1))?
    }

    /// How long it was really counting.
    pub fn time_running(self) -> Option<u64> {
        let index = count_of(self.format, TIMES);
        self.format.contains(ReadFormat::TOTAL_TIME_RUNNING).then(|| self.words.get(index))?
    }

    /// The counters, the leader first.
    pub fn counters(self) -> impl Iterator<Item = Counter> + use<'a> {
        let Self { format, words } = self;
        let times = count_of(format, TIMES);
        let each = 1 + count_of(format, ReadFormat::ID | ReadFormat::LOST);
        let grouped = format.contains(ReadFormat::GROUP);
        let count = if grouped { words.get(0).unwrap_or(0) as usize } else { 1 };
        (0..count).map_while(move |index| {
            // In a group the times come before all values. Otherwise they follow the one value.
            let value = if grouped { 1 + times + index * each } else { 0 };
            let id = if grouped { value + 1 } else { 1 + times };
            let optional = |flag, at| format.contains(flag).then(|| words.get(at)).flatten();
            Some(Counter {
                value: words.get(value)?,
                id: optional(ReadFormat::ID, id),
                lost: optional(ReadFormat::LOST, id + count_of(format, ReadFormat::ID)),
            })
        })
    }
}

const TIMES: ReadFormat = ReadFormat::TOTAL_TIME_ENABLED.union(ReadFormat::TOTAL_TIME_RUNNING);

fn count_of(format: ReadFormat, flags: ReadFormat) -> usize {
    (format & flags).bits().count_ones() as usize
}

impl<'a> Registers<'a> {
    fn parse(mask: u64, cursor: &mut Cursor<'a>) -> Result<Self, Malformed> {
        let abi = cursor.u64("the registers' ABI")?;
        let count = if abi == 0 { 0 } else { mask.count_ones() };
        Ok(Self { abi, values: cursor.words(count.into(), "registers")? })
    }

    /// Each register's number and value, given the attr's mask.
    pub fn numbered(self, mask: u64) -> impl Iterator<Item = (u32, u64)> + use<'a> {
        (0..u64::BITS).filter(move |bit| mask >> bit & 1 != 0).zip(self.values.iter())
    }

    fn write(self, out: &mut Vec<u8>) {
        out.put_u64(self.abi);
        out.extend_from_slice(self.values.bytes());
    }
}

impl<'a> Sample<'a> {
    /// Decodes a sample of the event `attr`.
    #[inline(always)]
    pub fn parse(attr: &Attr, record: Record<'a>) -> Result<Self, Malformed> {
        let has = |field| attr.sample_type.intersects(field);
        let cursor = &mut record.cursor();
        let word = |cursor: &mut Cursor, field, what| if has(field) { cursor.u64(what) } else { Ok(0) };
        let mut sample = Self { misc: record.misc(), period: attr.sample_period, ..Self::default() };
        sample.id = word(cursor, SampleType::IDENTIFIER, "a sample's identifier")?;
        sample.ip = word(cursor, SampleType::IP, "a sample's address")?;
        if has(SampleType::TID) {
            sample.task = cursor.task()?;
        }
        sample.time = Nanos(word(cursor, SampleType::TIME, "a sample's time")?);
        sample.addr = word(cursor, SampleType::ADDR, "a sample's data address")?;
        if has(SampleType::ID) {
            sample.id = cursor.u64("a sample's id")?;
        }
        sample.stream_id = word(cursor, SampleType::STREAM_ID, "a sample's stream id")?;
        if has(SampleType::CPU) {
            sample.cpu = Some(cursor.u64("a sample's CPU")? as u32);
        }
        if has(SampleType::PERIOD) {
            sample.period = cursor.u64("a sample's period")?;
        }
        if has(SampleType::READ) {
            sample.reading = Reading::parse(attr.read_format, cursor)?;
        }
        if has(SampleType::CALLCHAIN) {
            let length = cursor.u64("the length of a call chain")?;
            sample.callchain = cursor.words(length, "a call chain that fits its record")?;
        }
        if has(SampleType::RAW) {
            let size = cursor.u32("the size of raw data")?;
            sample.raw = cursor.bytes(size.into(), "raw data that fits its record")?;
        }
        if has(SampleType::BRANCH_STACK) {
            let count = cursor.u64("the length of a branch stack")?;
            let branches = &mut sample.branches;
            if attr.branch_sample_type.contains(BranchSampleType::HW_INDEX) {
                branches.hardware_index = cursor.u64("a branch stack's index")?;
            }
            branches.entries = cursor.words(count.saturating_mul(3), "branches that fit their record")?;
            if attr.branch_sample_type.contains(BranchSampleType::COUNTERS) {
                branches.counters = cursor.words(count, "branch counters")?;
            }
        }
        if has(SampleType::REGS_USER) {
            sample.user_registers = Registers::parse(attr.sample_regs_user, cursor)?;
        }
        let stack_size = word(cursor, SampleType::STACK_USER, "the size of a stack copy")?;
        if stack_size != 0 {
            let mut copy = Cursor::new(cursor.bytes(stack_size, "a stack copy that fits its record")?);
            let overfull = cursor.clone();
            let filled = cursor.u64("the filled size of a stack copy")?;
            sample.user_stack =
                copy.bytes(filled, "").map_err(|_| overfull.fault("a filled size within the stack copy"))?;
        }
        sample.weight = word(cursor, SampleType::WEIGHT | SampleType::WEIGHT_STRUCT, "a weight")?;
        sample.data_source = word(cursor, SampleType::DATA_SRC, "a data source")?;
        sample.transaction = word(cursor, SampleType::TRANSACTION, "transaction flags")?;
        if has(SampleType::REGS_INTR) {
            sample.interrupt_registers = Registers::parse(attr.sample_regs_intr, cursor)?;
        }
        sample.physical_addr = word(cursor, SampleType::PHYS_ADDR, "a physical address")?;
        sample.cgroup = word(cursor, SampleType::CGROUP, "a cgroup id")?;
        sample.data_page_size = word(cursor, SampleType::DATA_PAGE_SIZE, "a page size")?;
        sample.code_page_size = word(cursor, SampleType::CODE_PAGE_SIZE, "a page size")?;
        let aux_size = word(cursor, SampleType::AUX, "the size of AUX data")?;
        sample.aux = cursor.bytes(aux_size, "AUX data that fits its record")?;
        Ok(sample)
    }

    /// Appends this as a sample of the event `attr`. It must fit in a record.
    pub fn write(&self, attr: &Attr, out: &mut Vec<u8>) {
        Record::write(Kind::SAMPLE, self.misc, out, |out| self.put_fields(attr, out));
    }

    /// As [`Self::write`] if it fits in a record. Returns whether it did.
    pub fn try_write(&self, attr: &Attr, out: &mut Vec<u8>) -> bool {
        let (start, mut fits) = (out.len(), true);
        Record::write(Kind::SAMPLE, self.misc, out, |out| {
            self.put_fields(attr, out);
            fits = out.len() - start <= MAX_SIZE;
            if !fits {
                out.truncate(start + HEADER_SIZE);
            }
        });
        if !fits {
            out.truncate(start);
        }
        fits
    }

    fn put_fields(&self, attr: &Attr, out: &mut Vec<u8>) {
        let has = |field| attr.sample_type.intersects(field);
        let word = |out: &mut Vec<u8>, field, value| {
            if has(field) {
                out.put_u64(value);
            }
        };
        // Appends `bytes` with the zeros that make them, and `before` more, a multiple of 8.
        let padded = |out: &mut Vec<u8>, bytes: &[u8], before: usize| {
            let size = (before + bytes.len()).next_multiple_of(8) - before;
            out.extend_from_slice(&size.to_le_bytes()[..before]);
            out.extend_from_slice(bytes);
            out.resize(out.len() + size - bytes.len(), 0);
        };
        word(out, SampleType::IDENTIFIER, self.id);
        word(out, SampleType::IP, self.ip);
        if has(SampleType::TID) {
            out.put_task(self.task);
        }
        word(out, SampleType::TIME, self.time.0);
        word(out, SampleType::ADDR, self.addr);
        word(out, SampleType::ID, self.id);
        word(out, SampleType::STREAM_ID, self.stream_id);
        word(out, SampleType::CPU, self.cpu.unwrap_or(u32::MAX).into());
        word(out, SampleType::PERIOD, self.period);
        if has(SampleType::READ) {
            out.extend_from_slice(self.reading.words.bytes());
        }
        if has(SampleType::CALLCHAIN) {
            out.put_u64(self.callchain.len() as u64);
            out.extend_from_slice(self.callchain.bytes());
        }
        if has(SampleType::RAW) {
            padded(out, self.raw, 4);
        }
        if has(SampleType::BRANCH_STACK) {
            out.put_u64(self.branches.entries.len() as u64 / 3);
            if attr.branch_sample_type.contains(BranchSampleType::HW_INDEX) {
                out.put_u64(self.branches.hardware_index);
            }
            out.extend_from_slice(self.branches.entries.bytes());
            out.extend_from_slice(self.branches.counters.bytes());
        }
        if has(SampleType::REGS_USER) {
            self.user_registers.write(out);
        }
        if has(SampleType::STACK_USER) {
            padded(out, self.user_stack, 8);
            if !self.user_stack.is_empty() {
                out.put_u64(self.user_stack.len() as u64);
            }
        }
        word(out, SampleType::WEIGHT | SampleType::WEIGHT_STRUCT, self.weight);
        word(out, SampleType::DATA_SRC, self.data_source);
        word(out, SampleType::TRANSACTION, self.transaction);
        if has(SampleType::REGS_INTR) {
            self.interrupt_registers.write(out);
        }
        word(out, SampleType::PHYS_ADDR, self.physical_addr);
        word(out, SampleType::CGROUP, self.cgroup);
        word(out, SampleType::DATA_PAGE_SIZE, self.data_page_size);
        word(out, SampleType::CODE_PAGE_SIZE, self.code_page_size);
        if has(SampleType::AUX) {
            padded(out, self.aux, 8);
        }
    }

    /// Where the size of the stack copy stands in its record.
    pub fn stack_offset(&self, attr: &Attr) -> usize {
        let earlier =
            SampleType::from_bits_retain(SampleType::STACK_USER.bits() - 1) | SampleType::IDENTIFIER;
        let mut before = Vec::new();
        self.put_fields(&Attr { sample_type: attr.sample_type & earlier, ..attr.clone() }, &mut before);
        HEADER_SIZE + before.len()
    }

    /// The weight proper and the two latencies that [`SampleType::WEIGHT_STRUCT`] packs beside it.
    pub fn weights(&self, attr: &Attr) -> (u64, u16, u16) {
        if attr.sample_type.contains(SampleType::WEIGHT_STRUCT) {
            (self.weight & 0xffff_ffff, (self.weight >> 32) as u16, (self.weight >> 48) as u16)
        } else {
            (self.weight, 0, 0)
        }
    }

    /// The cookie of the record that will bring this sample's user frames.
    pub fn deferred_cookie(&self) -> Option<u64> {
        let marker = self.callchain.len().checked_sub(2)?;
        (self.callchain.get(marker)? == context::USER_DEFERRED).then(|| self.callchain.get(marker + 1))?
    }
}
