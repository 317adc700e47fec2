//! Reading only the few fields of a tracepoint's sample that pairing needs. Decoding all of each would
//! take longer than the rest of `inject -t`.

use dwell_format::record::HEADER_SIZE;
use dwell_format::{Attr, Cursor, Malformed, Nanos, ReadFormat, Reading, Record, SampleType, Task};

/// The fields that a sample can have up to its period, in order. Each takes one word.
const WORDS: [SampleType; 9] = [
    SampleType::IDENTIFIER,
    SampleType::IP,
    SampleType::TID,
    SampleType::TIME,
    SampleType::ADDR,
    SampleType::ID,
    SampleType::STREAM_ID,
    SampleType::CPU,
    SampleType::PERIOD,
];

/// The byte offsets of fields in the samples of an event that has thread ids, times and payloads.
pub(crate) struct Layout {
    /// The time follows it.
    task: usize,
    cpu: Option<usize>,
    /// Where the period is, or would be.
    pub period: usize,
    /// Where the fields of varying size begin.
    rest: usize,
    reading: Option<ReadFormat>,
    has_chain: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Glance<'a> {
    pub task: Task,
    pub time: Nanos,
    pub cpu: Option<u32>,
    pub raw: &'a [u8],
}

impl Layout {
    pub fn of(attr: &Attr) -> Self {
        let has = |field: &SampleType| attr.sample_type.contains(*field);
        let offset =
            |field| HEADER_SIZE + 8 * WORDS.into_iter().take_while(|it| *it != field).filter(has).count();
        Self {
            task: offset(SampleType::TID),
            cpu: has(&SampleType::CPU).then(|| offset(SampleType::CPU)),
            period: offset(SampleType::PERIOD),
            rest: offset(SampleType::READ),
            reading: has(&SampleType::READ).then_some(attr.read_format),
            has_chain: has(&SampleType::CALLCHAIN),
        }
    }

    #[inline]
    pub fn glance<'a>(&self, record: Record<'a>) -> Result<Glance<'a>, Malformed> {
        let at = |offset: usize| Cursor::at(record.bytes().get(offset..).unwrap_or_default(), offset);
        let (mut head, mut rest) = (at(self.task), at(self.rest));
        let (task, time) = (head.task()?, Nanos(head.u64("a sample's time")?));
        let cpu = self.cpu.map(|offset| at(offset).u32("a sample's CPU")).transpose()?;
        if let Some(format) = self.reading {
            Reading::parse(format, &mut rest)?;
        }
        if self.has_chain {
            let length = rest.u64("the length of a call chain")?;
            rest.words(length, "a call chain that fits its record")?;
        }
        let size = rest.u32("the size of raw data")?;
        Ok(Glance { task, time, cpu, raw: rest.bytes(size.into(), "raw data that fits its record")? })
    }
}
