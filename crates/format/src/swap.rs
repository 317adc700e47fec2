//! Turning recordings between the byte orders, in place.
//!
//! Most layouts are given as a shape, read left to right until it or the bytes end:
//!
//! | In a shape | Stands for |
//! |---|---|
//! | `2`, `4`, `8` | A number of that many bytes |
//! | `.` | Four bytes that are not a number |
//! | `s` | A header string |
//! | `c` | A 32-bit number for each CPU |
//! | `[shape]` | A 32-bit count, then the shape that many times |
//! | `*` | The last width again, to the end |
//!
//! Raw payloads and stack copies stay as they are: they are the recorded machine's memory.

use crate::note::cpu_form;
use crate::record::HEADER_SIZE;
use crate::{Attr, BranchSampleType, Events, Feature, Kind, Misc, ReadFormat, Reading, SampleType};

/// The order of a recording's bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum ByteOrder {
    #[default]
    Little,
    Big,
}

/// Reverses the numbers in `rest` one after another. It stops quietly where bytes run out, and
/// leaves damage for the parser to find.
pub(crate) struct Swapper<'a> {
    rest: &'a mut [u8],
    from: ByteOrder,
}

impl<'a> Swapper<'a> {
    pub(crate) fn new(bytes: &'a mut [u8], from: ByteOrder) -> Self {
        Self { rest: bytes, from }
    }

    fn take(&mut self, count: u64) -> &'a mut [u8] {
        let rest = std::mem::take(&mut self.rest);
        let (taken, rest) = rest.split_at_mut(count.min(rest.len() as u64) as usize);
        self.rest = rest;
        taken
    }

    fn part(&mut self, count: u64) -> Self {
        Self::new(self.take(count), self.from)
    }

    /// Turns a number and returns its value.
    fn number(&mut self, width: u64) -> u64 {
        let bytes = self.take(width);
        let value = value_of(bytes, self.from);
        bytes.reverse();
        value
    }

    fn numbers(&mut self, width: u64, count: u64) {
        self.take(count.saturating_mul(width)).chunks_mut(width as usize).for_each(<[u8]>::reverse);
    }

    pub(crate) fn shape(&mut self, shape: &str, cpus: u32) {
        let (mut rest, mut width) = (shape, 8);
        while let Some(code) = rest.bytes().next().filter(|_| !self.rest.is_empty()) {
            rest = &rest[1..];
            match code {
                b'.' => _ = self.take(4),
                b's' => {
                    let length = self.number(4);
                    self.take(length);
                }
                b'c' => self.numbers(4, cpus.into()),
                b'*' => self.numbers(width, u64::MAX),
                b'[' => {
                    let item;
                    (item, rest) = split_bracket(rest);
                    for _ in 0..self.number(4).min(self.rest.len() as u64) {
                        self.shape(item, cpus);
                    }
                }
                digit => {
                    width = u64::from(digit - b'0');
                    self.number(width);
                }
            }
        }
    }

    /// Turns an attr that fills the bytes.
    pub(crate) fn attr(mut self) {
        self.shape("448888", 0);
        // Bit fields fill each byte from the other end. That leaves the two bits of `precise_ip`, which lie
        // across two bytes, in each other's place.
        let (first_bit, second_bit) = if self.from == ByteOrder::Big { (0x80, 1) } else { (1, 0x80) };
        let flags = self.take(8);
        flags.iter_mut().for_each(|byte| *byte = byte.reverse_bits());
        if let [_, first, second, ..] = flags
            && (*first & first_bit == 0) != (*second & second_bit == 0)
        {
            (*first, *second) = (*first ^ first_bit, *second ^ second_bit);
        }
        self.shape("448888448422448*", 0);
    }

    /// Turns a section. Returns false, having done nothing, if its layout isn't known.
    pub(crate) fn feature(mut self, feature: Feature, cpus: u32) -> bool {
        let shape = match feature {
            // Tracing data states its own byte order.
            Feature::TRACING_DATA | Feature::BRANCH_STACK | Feature::STAT => "",
            Feature::HOSTNAME | Feature::OSRELEASE | Feature::VERSION | Feature::ARCH => "s",
            Feature::CPUDESC | Feature::CPUID => "s",
            Feature::NRCPUS | Feature::COMPRESSED | Feature::E_MACHINE | Feature::CLN_SIZE => "4*",
            Feature::TOTAL_MEM | Feature::AUXTRACE | Feature::SAMPLE_TIME | Feature::MEM_TOPOLOGY => "8*",
            Feature::CLOCKID | Feature::DIR_FORMAT => "8",
            Feature::CMDLINE => "[s]",
            Feature::CPU_TOPOLOGY => "[s][s]cc[s]c",
            Feature::NUMA_TOPOLOGY => "[488s]",
            Feature::PMU_MAPPINGS => "[4s]",
            Feature::GROUP_DESC => "[s44]",
            Feature::CACHE => "4[4444sss]",
            Feature::CPU_PMU_CAPS | Feature::HYBRID_TOPOLOGY => "[ss]",
            Feature::CLOCK_DATA => "4488",
            Feature::PMU_CAPS => "[[ss]s]",
            Feature::BUILD_ID => {
                while !self.rest.is_empty() {
                    self.shape("42", 0);
                    let size = self.number(2);
                    self.part(size.saturating_sub(HEADER_SIZE as u64)).number(4);
                }
                ""
            }
            Feature::EVENT_DESC => {
                let (count, attr_size) = (self.number(4), self.number(4));
                for _ in 0..count.min(self.rest.len() as u64) {
                    self.part(attr_size).attr();
                    let ids = self.number(4);
                    self.shape("s", 0);
                    self.numbers(8, ids);
                }
                ""
            }
            _ => return false,
        };
        self.shape(shape, cpus);
        true
    }

    /// Turns the one record that fills the bytes.
    pub(crate) fn record(mut self, events: &Events, cpus: u32) {
        let (kind, misc) = (Kind(self.number(4) as u32), Misc(self.number(2) as u16));
        let size = self.number(2);
        let mut payload = self.part(size.saturating_sub(HEADER_SIZE as u64));
        let id = events.first().and_then(|first| first.id_position(kind, payload.rest.len()));
        let id = id.and_then(|word| payload.rest.get(8 * word..8 * word + 8));
        let index = id.and_then(|id| events.index_of_id(value_of(id, payload.from)));
        let Some(event) = events.get(index.unwrap_or(0)) else { return payload.body(kind, misc, cpus) };
        if kind == Kind::SAMPLE {
            return payload.sample(&event.attr);
        }
        let fields = event.trailer_fields(kind);
        let body_size = (payload.rest.len() as u64).saturating_sub(8 * u64::from(fields.bits().count_ones()));
        payload.part(body_size).body(kind, misc, cpus);
        payload.fields(
            fields,
            &[
                (SampleType::TID, "44"),
                (SampleType::TIME, "8"),
                (SampleType::ID, "8"),
                (SampleType::STREAM_ID, "8"),
                (SampleType::CPU, "44"),
                (SampleType::IDENTIFIER, "8"),
            ],
        );
    }

    fn body(mut self, kind: Kind, misc: Misc, cpus: u32) {
        let shape = match kind {
            Kind::MMAP => "44888",
            Kind::MMAP2 if misc.has(Misc::MMAP_BUILD_ID) => "44888......44",
            Kind::MMAP2 => "44888448844",
            Kind::COMM | Kind::ITRACE_START | Kind::SWITCH_CPU_WIDE => "44",
            Kind::EXIT | Kind::FORK => "44448",
            Kind::READ | Kind::NAMESPACES | Kind::AUXTRACE_INFO => "448*",
            Kind::LOST | Kind::LOST_SAMPLES | Kind::THROTTLE | Kind::UNTHROTTLE | Kind::AUX => "8*",
            Kind::AUX_OUTPUT_HW_ID | Kind::CALLCHAIN_DEFERRED | Kind::ID_INDEX => "8*",
            Kind::STAT_CONFIG | Kind::STAT_ROUND => "8*",
            Kind::TIME_CONV => "88888",
            Kind::KSYMBOL => "8422",
            Kind::BPF_EVENT => "224",
            Kind::TEXT_POKE => "822",
            Kind::CGROUP | Kind::EVENT_TYPE | Kind::COMPRESSED2 => "8",
            Kind::TRACING_DATA | Kind::BUILD_ID => "4",
            Kind::AUXTRACE => "8884444",
            Kind::AUXTRACE_ERROR => "44444488",
            Kind::STAT => "844888",
            Kind::EVENT_UPDATE => match (self.number(8), self.number(8)) {
                (1, _) => "8",
                (3, _) => self.cpus(),
                _ => "",
            },
            Kind::CPU_MAP => self.cpus(),
            Kind::THREAD_MAP => {
                for _ in 0..self.number(8).min(self.rest.len() as u64) {
                    self.shape("8....", 0);
                }
                ""
            }
            Kind::ATTR => {
                let size = self.rest.get(4..8).map_or(0, |size| value_of(size, self.from));
                self.part(size.max(Attr::MIN_SIZE as u64)).attr();
                "8*"
            }
            Kind::FEATURE => {
                let feature = Feature(u8::try_from(self.number(8)).unwrap_or(u8::MAX));
                self.feature(feature, cpus);
                return;
            }
            _ => "",
        };
        self.shape(shape, 0);
    }

    /// Turns the start of a set of CPUs, and returns the shape of the rest.
    fn cpus(&mut self) -> &'static str {
        match self.number(2) as u16 {
            cpu_form::LIST => "2*",
            cpu_form::MASK if (self.number(2), self.number(2)).1 == 8 => ".8*",
            cpu_form::MASK => "4*",
            _ => {
                self.take(2);
                "22"
            }
        }
    }

    fn fields(&mut self, present: SampleType, shapes: &[(SampleType, &str)]) {
        for (_, shape) in shapes.iter().filter(|(field, _)| present.intersects(*field)) {
            self.shape(shape, 0);
        }
    }

    fn sample(mut self, attr: &Attr) {
        use SampleType as Field;
        let fields = attr.sample_type;
        let count_of = |some: Field| u64::from((fields & some).bits().count_ones());
        self.numbers(8, count_of(Field::IDENTIFIER | Field::IP));
        self.numbers(4, 2 * count_of(Field::TID));
        self.numbers(8, count_of(Field::TIME | Field::ADDR | Field::ID | Field::STREAM_ID));
        self.fields(fields, &[(Field::CPU, "44"), (Field::PERIOD, "8")]);
        if fields.contains(Field::READ) {
            let first = self.number(8);
            let counters = if attr.read_format.contains(ReadFormat::GROUP) { first } else { 1 };
            self.numbers(8, Reading::length(attr.read_format, counters) - 1);
        }
        if fields.contains(Field::CALLCHAIN) {
            let length = self.number(8);
            self.numbers(8, length);
        }
        self.fields(fields, &[(Field::RAW, "s")]);
        if fields.contains(Field::BRANCH_STACK) {
            self.branches(attr.branch_sample_type);
        }
        if fields.contains(Field::REGS_USER) {
            self.registers(attr.sample_regs_user);
        }
        if fields.contains(Field::STACK_USER) {
            let size = self.number(8);
            self.take(size);
            self.numbers(8, (size != 0).into());
        }
        self.fields(fields, &[(Field::WEIGHT | Field::WEIGHT_STRUCT, "8")]);
        self.numbers(8, count_of(Field::DATA_SRC | Field::TRANSACTION));
        if fields.contains(Field::REGS_INTR) {
            self.registers(attr.sample_regs_intr);
        }
        let page_sizes = Field::DATA_PAGE_SIZE | Field::CODE_PAGE_SIZE;
        self.numbers(8, count_of(Field::PHYS_ADDR | Field::CGROUP | page_sizes | Field::AUX));
    }

    fn registers(&mut self, mask: u64) {
        if self.number(8) != 0 {
            self.numbers(8, mask.count_ones().into());
        }
    }

    fn branches(&mut self, kept: BranchSampleType) {
        /// The widths of a branch's bit fields, which a big-endian machine packs from the top.
        const WIDTHS: [u32; 10] = [1, 1, 1, 1, 16, 4, 2, 4, 3, 31];
        let count = self.number(8).min(self.rest.len() as u64);
        self.numbers(8, kept.contains(BranchSampleType::HW_INDEX).into());
        for _ in 0..count {
            self.numbers(8, 2);
            let Ok(bytes) = <&mut [u8; 8]>::try_from(self.take(8)) else { return };
            let (flags, mut turned, mut low) = (value_of(bytes, self.from), 0, 0);
            for width in WIDTHS {
                let high = u64::BITS - low - width;
                let (from, to) = if self.from == ByteOrder::Big { (high, low) } else { (low, high) };
                turned |= (flags >> from & ((1 << width) - 1)) << to;
                low += width;
            }
            *bytes = if self.from == ByteOrder::Big { turned.to_le_bytes() } else { turned.to_be_bytes() };
        }
        self.numbers(8, if kept.contains(BranchSampleType::COUNTERS) { count } else { 0 });
    }
}

pub(crate) fn value_of(bytes: &[u8], order: ByteOrder) -> u64 {
    let shift_in = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
    match order {
        ByteOrder::Big => bytes.iter().fold(0, shift_in),
        ByteOrder::Little => bytes.iter().rev().fold(0, shift_in),
    }
}

/// Splits a shape at the `]` that closes the `[` just before it.
fn split_bracket(shape: &str) -> (&str, &str) {
    let mut depth = 1;
    let close = shape.bytes().position(|code| {
        depth += i32::from(code == b'[') - i32::from(code == b']');
        depth == 0
    });
    close.map_or((shape, ""), |close| (&shape[..close], &shape[close + 1..]))
}

/// The first bytes of a big-endian record, turned just enough for [`crate::record::extent`].
pub(crate) fn turned_frame(bytes: &[u8]) -> Vec<u8> {
    let field = |range| bytes.get(range).map_or(0, |field| value_of(field, ByteOrder::Big));
    let kind = Kind(field(0..4) as u32);
    let attached = matches!(kind, Kind::AUXTRACE | Kind::TRACING_DATA);
    let needed = if attached { HEADER_SIZE.max(field(6..8) as usize) } else { HEADER_SIZE };
    let mut frame = bytes[..needed.min(bytes.len())].to_vec();
    Swapper::new(&mut frame, ByteOrder::Big).shape(if kind == Kind::AUXTRACE { "4228" } else { "4224" }, 0);
    frame
}
