//! The records in which a recorder describes its own setup.

use crate::header::parse_sized_attr;
use crate::{Attr, Cursor, Feature, Kind, Malformed, Nanos, Record, Words};

/// What a record that did not come from the kernel says.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Note<'a> {
    Attr(Box<Attr>),
    Feature {
        feature: Feature,
        section: &'a [u8],
    },
    Ids(Vec<IdPlace>),
    Threads(Vec<i32>),
    /// -1 stands for any CPU.
    Cpus(Vec<i32>),
    Update {
        id: u64,
        update: Update<'a>,
    },
    TimeConversion(TimeConversion),
    /// The kind of hardware trace that the recording has.
    TraceInfo {
        kind: u32,
    },
    Trace(TracePiece),
    /// Pairs of a setting's number and its value.
    StatConfig(Words<'a>),
    Stat(StatValue),
    StatRound {
        is_final: bool,
        time: Nanos,
    },
}

/// Where the event with an id was opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct IdPlace {
    pub id: u64,
    pub ring: u64,
    pub cpu: i64,
    pub tid: i64,
    /// The process of a guest machine, and its virtual CPU.
    pub guest: Option<(i64, u64)>,
}

/// Something more about an event.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Update<'a> {
    Unit(&'a [u8]),
    Scale(f64),
    Name(&'a [u8]),
    Cpus(Vec<i32>),
    Unknown,
}

/// How the processor's cycle counter maps to the recording's times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct TimeConversion {
    pub shift: u64,
    pub multiplier: u64,
    pub zero: u64,
    /// Old recorders don't give it.
    pub wrapping: Option<Wrapping>,
}

/// What is needed for a cycle counter of fewer than 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Wrapping {
    pub cycles: u64,
    pub mask: u64,
    pub has_zero: u8,
    pub is_short: u8,
}

/// Where a piece of hardware trace came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct TracePiece {
    pub size: u64,
    pub offset: u64,
    pub reference: u64,
    pub ring: u32,
    pub tid: i32,
    pub cpu: i32,
}

/// A counter's value, from `perf stat record`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct StatValue {
    pub id: u64,
    pub cpu: i32,
    pub thread: i32,
    pub value: u64,
    pub enabled: u64,
    pub running: u64,
}

impl<'a> Note<'a> {
    /// Decodes a record, if it is of one of these types.
    pub fn parse(record: Record<'a>) -> Result<Option<Self>, Malformed> {
        let cursor = &mut record.cursor();
        Ok(Some(match record.kind() {
            Kind::ATTR => Self::Attr(parse_sized_attr(cursor)?.into()),
            Kind::FEATURE => Self::Feature {
                feature: Feature(u8::try_from(cursor.u64("a feature number")?).unwrap_or(u8::MAX)),
                section: cursor.rest(),
            },
            Kind::ID_INDEX => Self::Ids(id_places(cursor)?),
            Kind::THREAD_MAP => {
                let count = cursor.u64("a count of threads")?;
                // Each is an id and a name of 16 bytes.
                let entries = cursor.words(count.saturating_mul(3), "threads that fit their record")?;
                Self::Threads(entries.iter().step_by(3).map(|tid| tid as i32).collect())
            }
            Kind::CPU_MAP => Self::Cpus(cpus(cursor)?),
            Kind::EVENT_UPDATE => {
                let (kind, id) = (cursor.u64("a kind of update")?, cursor.u64("an event id")?);
                Self::Update { id, update: Update::parse(kind, cursor)? }
            }
            Kind::TIME_CONV => Self::TimeConversion(TimeConversion::parse(cursor)?),
            Kind::AUXTRACE_INFO => Self::TraceInfo { kind: cursor.u32("a kind of trace")? },
            Kind::AUXTRACE => Self::Trace(TracePiece {
                size: cursor.u64("a size")?,
                offset: cursor.u64("an offset")?,
                reference: cursor.u64("a reference")?,
                ring: cursor.u32("a ring's index")?,
                tid: cursor.u32("a thread id")? as i32,
                cpu: cursor.u32("a CPU")? as i32,
            }),
            Kind::STAT_CONFIG => {
                let count = cursor.u64("a count of settings")?;
                Self::StatConfig(cursor.words(count.saturating_mul(2), "settings that fit their record")?)
            }
            Kind::STAT => Self::Stat(StatValue {
                id: cursor.u64("an event id")?,
                cpu: cursor.u32("a CPU")? as i32,
                thread: cursor.u32("a thread")? as i32,
                value: cursor.u64("a counter's value")?,
                enabled: cursor.u64("a time")?,
                running: cursor.u64("a time")?,
            }),
            Kind::STAT_ROUND => {
                Self::StatRound { is_final: cursor.u64("a kind of round")? == 1, time: cursor.time()? }
            }
            _ => return Ok(None),
        }))
    }
}

impl<'a> Update<'a> {
    fn parse(kind: u64, cursor: &mut Cursor<'a>) -> Result<Self, Malformed> {
        Ok(match kind {
            0 => Self::Unit(cursor.name()),
            1 => Self::Scale(f64::from_bits(cursor.u64("a scale")?)),
            2 => Self::Name(cursor.name()),
            3 => Self::Cpus(cpus(cursor)?),
            _ => Self::Unknown,
        })
    }
}

impl TimeConversion {
    /// The recording's time at a reading of the cycle counter.
    pub fn time_of(&self, cycles: u64) -> Nanos {
        let cycles = match self.wrapping.filter(|wrapping| wrapping.is_short != 0) {
            Some(Wrapping { cycles: base, mask, .. }) => base.wrapping_add(cycles.wrapping_sub(base) & mask),
            None => cycles,
        };
        let scaled = (u128::from(cycles) * u128::from(self.multiplier)) >> self.shift.min(127);
        Nanos(self.zero.wrapping_add(scaled as u64))
    }

    fn parse(cursor: &mut Cursor) -> Result<Self, Malformed> {
        const WHAT: &str = "a whole time conversion";
        let (shift, multiplier, zero) = (cursor.u64(WHAT)?, cursor.u64(WHAT)?, cursor.u64(WHAT)?);
        let mut wrapping = None;
        if !cursor.rest().is_empty() {
            let (cycles, mask, [has_zero, is_short]) =
                (cursor.u64(WHAT)?, cursor.u64(WHAT)?, cursor.array(WHAT)?);
            wrapping = Some(Wrapping { cycles, mask, has_zero, is_short });
        }
        Ok(Self { shift, multiplier, zero, wrapping })
    }
}

fn id_places(cursor: &mut Cursor) -> Result<Vec<IdPlace>, Malformed> {
    let count = cursor.u64("a count of ids")?;
    let entries = cursor.words(count.saturating_mul(4), "ids that fit their record")?;
    let guests = cursor.words(2 * count, "guests").unwrap_or_default();
    let place = |(index, entry): (usize, &[[u8; 8]; 4])| {
        let [id, ring, cpu, tid] = entry.map(u64::from_le_bytes);
        let guest = guests.get(2 * index).map(|pid| pid as i64).zip(guests.get(2 * index + 1));
        IdPlace { id, ring, cpu: cpu as i64, tid: tid as i64, guest }
    };
    Ok(entries.0.as_chunks().0.iter().enumerate().map(place).collect())
}

/// The forms of a set of CPUs.
pub(crate) mod cpu_form {
    pub const LIST: u16 = 0;
    pub const MASK: u16 = 1;
    pub const RANGE: u16 = 2;
}

fn cpus(cursor: &mut Cursor) -> Result<Vec<i32>, Malformed> {
    const WHAT: &str = "CPUs that fit their record";
    let unknown = cursor.fault("a list, a mask or a range of CPUs");
    let (form, count) = (cursor.u16(WHAT)?, cursor.u16(WHAT)?);
    match form {
        cpu_form::LIST => (0..count).map(|_| cursor.u16(WHAT).map(|cpu| (cpu as i16).into())).collect(),
        cpu_form::MASK => {
            let word_size = cursor.u16(WHAT)?;
            cursor.bytes(if word_size == 8 { 4 } else { 0 }, WHAT)?;
            let mask = cursor.bytes(u64::from(count) * u64::from(word_size), WHAT)?;
            let is_set = |cpu: &usize| mask[cpu / 8] >> (cpu % 8) & 1 != 0;
            Ok((0..8 * mask.len()).filter(is_set).map(|cpu| cpu as i32).collect())
        }
        cpu_form::RANGE => {
            let any = (count != 0).then_some(-1);
            Ok(any.into_iter().chain((cursor.u16(WHAT)?..=cursor.u16(WHAT)?).map(i32::from)).collect())
        }
        _ => Err(unknown),
    }
}
