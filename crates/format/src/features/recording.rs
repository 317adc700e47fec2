//! Sections about the recording itself.

use super::Section;
use super::machine::number_section;
use crate::{Cursor, Feature, Kind, Malformed, Misc, Nanos, Pid, Put, Record};

const MAX_BUILD_ID: usize = 20;

/// The build id of one recorded binary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuildId {
    /// Whether it is the kernel's or a program's.
    pub misc: Misc,
    /// -1, unless it is of a guest machine.
    pub machine: Pid,
    /// Old recorders pad a short id with zeros to 20 bytes.
    pub id: Vec<u8>,
    /// The path that mappings know it by.
    pub path: Vec<u8>,
}

impl BuildId {
    /// Decodes a `BUILD_ID` record, or an entry of the section.
    pub fn parse(record: Record) -> Result<Self, Malformed> {
        let mut cursor = record.cursor();
        let machine = Pid(cursor.u32("a machine's pid")? as i32);
        let padded: [u8; 24] = cursor.array("a build id")?;
        let sized = record.misc().has(Misc::BUILD_ID_SIZE);
        let size = if sized { MAX_BUILD_ID.min(padded[MAX_BUILD_ID].into()) } else { MAX_BUILD_ID };
        let misc = Misc(record.misc().0 & !Misc::BUILD_ID_SIZE.0);
        Ok(Self { misc, machine, id: padded[..size].to_vec(), path: cursor.name().to_vec() })
    }

    /// Appends it as a `BUILD_ID` record.
    pub fn write(&self, out: &mut Vec<u8>) {
        Record::write(Kind::BUILD_ID, self.misc | Misc::BUILD_ID_SIZE, out, |out| {
            out.put_u32(self.machine.0 as u32);
            out.extend(self.id.iter().chain(std::iter::repeat(&0)).take(MAX_BUILD_ID));
            out.put_u32(self.id.len().min(MAX_BUILD_ID) as u32);
            out.put_name(&self.path[..self.path.len().min(4095)], 64);
        });
    }
}

/// The build ids of the recorded binaries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BuildIds(pub Vec<BuildId>);

impl Section for BuildIds {
    const FEATURE: Feature = Feature::BUILD_ID;

    fn decode(cursor: &mut Cursor) -> Result<Self, Malformed> {
        let mut ids = Vec::new();
        while !cursor.rest().is_empty() {
            let fault = cursor.fault("a whole build id entry");
            let record = Record::first(cursor.rest()).ok().flatten().ok_or(fault)?;
            ids.push(BuildId::parse(record).map_err(|_| fault)?);
            cursor.bytes(record.bytes().len() as u64, fault.expected)?;
        }
        Ok(Self(ids))
    }

    fn encode(&self, out: &mut Vec<u8>) {
        self.0.iter().for_each(|id| id.write(out));
    }
}

/// The recorder's command line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CommandLine(pub Vec<Vec<u8>>);

impl Section for CommandLine {
    const FEATURE: Feature = Feature::CMDLINE;

    fn decode(cursor: &mut Cursor) -> Result<Self, Malformed> {
        cursor.list("a count of arguments", |cursor| cursor.text("an argument").map(<[u8]>::to_vec)).map(Self)
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_list(&self.0, |out, argument| out.put_text(argument));
    }
}

/// How many CPUs the machine had.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct CpuCounts {
    pub available: u32,
    pub online: u32,
}

impl Section for CpuCounts {
    const FEATURE: Feature = Feature::NRCPUS;

    fn decode(cursor: &mut Cursor) -> Result<Self, Malformed> {
        Ok(Self { available: cursor.u32("a count of CPUs")?, online: cursor.u32("a count of CPUs")? })
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_u32(self.available);
        out.put_u32(self.online);
    }
}

/// A run of events that were scheduled together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Group {
    /// [`Group::ANONYMOUS`] if it was given none.
    pub name: String,
    /// The index of its first event.
    pub leader: u32,
    /// How many events it has, with the leader.
    pub members: u32,
}

impl Group {
    /// The name of a group that has none.
    pub const ANONYMOUS: &str = "{anon_group}";
}

/// The groups of more than one event.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Groups(pub Vec<Group>);

impl Section for Groups {
    const FEATURE: Feature = Feature::GROUP_DESC;

    fn decode(cursor: &mut Cursor) -> Result<Self, Malformed> {
        let group = |cursor: &mut Cursor| {
            Ok(Group {
                name: cursor.string("a group's name")?,
                leader: cursor.u32("a group's leader")?,
                members: cursor.u32("a group's size")?,
            })
        };
        cursor.list("a count of groups", group).map(Self)
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_list(&self.0, |out, group| {
            out.put_text(&group.name);
            out.put_u32(group.leader);
            out.put_u32(group.members);
        });
    }
}

/// The times of the first and the last sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct SampleTimes {
    pub first: Nanos,
    pub last: Nanos,
}

impl Section for SampleTimes {
    const FEATURE: Feature = Feature::SAMPLE_TIME;

    fn decode(cursor: &mut Cursor) -> Result<Self, Malformed> {
        Ok(Self { first: cursor.time()?, last: cursor.time()? })
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_u64(self.first.0);
        out.put_u64(self.last.0);
    }
}

/// How the records were compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Compression {
    pub version: u32,
    /// 1 for zstd.
    pub method: u32,
    pub level: u32,
    pub ratio: u32,
    /// The most that one compressed record expands to.
    pub buffer_size: u32,
}

impl Section for Compression {
    const FEATURE: Feature = Feature::COMPRESSED;

    fn decode(cursor: &mut Cursor) -> Result<Self, Malformed> {
        let mut next = || cursor.u32("compression settings");
        Ok(Self { version: next()?, method: next()?, level: next()?, ratio: next()?, buffer_size: next()? })
    }

    fn encode(&self, out: &mut Vec<u8>) {
        for value in [self.version, self.method, self.level, self.ratio, self.buffer_size] {
            out.put_u32(value);
        }
    }
}

number_section! {
    /// The resolution of the clock that was chosen for times, in nanoseconds.
    ClockResolution(u64, put_u64) = CLOCKID
}

number_section! {
    /// The version of a directory's layout.
    DirectoryVersion(u64, put_u64) = DIR_FORMAT
}

/// One moment, by the recording's clock and by the calendar.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClockReference {
    /// The kernel's id for the recording's clock.
    pub clock: i32,
    /// The time since 1970.
    pub wall: Nanos,
    /// The time on the recording's clock.
    pub time: Nanos,
}

impl Section for ClockReference {
    const FEATURE: Feature = Feature::CLOCK_DATA;

    fn decode(cursor: &mut Cursor) -> Result<Self, Malformed> {
        let fault = cursor.fault("version 1 of the clock's reference time");
        if cursor.u32(fault.expected)? != 1 {
            return Err(fault);
        }
        Ok(Self { clock: cursor.u32("a clock")? as i32, wall: cursor.time()?, time: cursor.time()? })
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_u32(1);
        out.put_u32(self.clock as u32);
        out.put_u64(self.wall.0);
        out.put_u64(self.time.0);
    }
}

/// The offset and the size of each record of hardware trace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TraceIndex(pub Vec<(u64, u64)>);

impl Section for TraceIndex {
    const FEATURE: Feature = Feature::AUXTRACE;

    fn decode(cursor: &mut Cursor) -> Result<Self, Malformed> {
        let count = cursor.u64("a count of trace records")?;
        let entry = |_| Ok((cursor.u64("an offset")?, cursor.u64("a size")?));
        (0..count).map(entry).collect::<Result<_, _>>().map(Self)
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_u64(self.0.len() as u64);
        self.0.iter().flat_map(|&(offset, size)| [offset, size]).for_each(|word| out.put_u64(word));
    }
}
