//! The recordings of `stat record`, which hold readouts of counters in place of samples.
//!
//! ```
//! use dwell_format::counts::{Count, Counted, Counting, Readout};
//! use dwell_format::stat_file::{Setup, StatEncoder, StatReader};
//! use dwell_format::{Features, Nanos, Reader, WriteOptions, Writer};
//!
//! let name = String::from("cycles");
//! let cycles = Counted { unique_name: name.clone(), name, scale: 1.0, ..Counted::default() };
//! let counting = Counting { events: vec![cycles], ..Counting::default() };
//! let readout = Readout { elapsed: Nanos(9), counts: vec![Count { value: 7, ..Count::default() }] };
//!
//! let mut encoder = StatEncoder::new(counting, Setup::default());
//! let (file, header) = (tempfile::NamedTempFile::new()?, encoder.header(Features::default()));
//! let mut writer = Writer::file(file.reopen()?, &header, WriteOptions::default())?;
//! writer.write(&encoder.records(&readout)?)?;
//! writer.finish(&header)?;
//!
//! let mut reader = StatReader::new(Reader::open(file.path())?)?;
//! assert_eq!(reader.counting().events[0].name, "cycles");
//! assert_eq!(reader.next_readout()?, Some(readout));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod read;
mod write;

pub use read::{StatError, StatReader, holds_counts};
pub use write::StatEncoder;

use crate::Words;

/// What a run summed its counts over. The file has every counter all the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Summing {
    #[default]
    Global,
    Cpu,
    Thread,
    Core,
    Cluster,
    /// A level, or the last.
    Cache(Option<u32>),
    Die,
    Socket,
    Node,
}

/// How a run showed its counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Setup {
    /// What it summed them over.
    pub summing: Summing,
    /// The milliseconds between readouts, or 0 if there is only the last.
    pub interval_ms: u64,
    /// Whether it left multiplexed counts as they were.
    pub is_unscaled: bool,
}

/// The settings of a `STAT_CONFIG` record.
mod setting {
    pub const SUMMING: u64 = 0;
    pub const INTERVAL: u64 = 1;
    pub const SCALE: u64 = 2;
    pub const CACHE_LEVEL: u64 = 3;
    /// The level that stands for the last.
    pub const LAST_CACHE: u64 = 5;
}

/// The kinds of `EVENT_UPDATE` record. perf skips those that it doesn't know, so ours carry what its
/// files have no place for.
mod update {
    pub const UNIT: u64 = 0;
    pub const SCALE: u64 = 1;
    pub const NAME: u64 = 2;
    pub const UNIQUE_NAME: u64 = 0x6477_0000;
    pub const CGROUP: u64 = UNIQUE_NAME + 1;
    pub const UNSUPPORTED: u64 = UNIQUE_NAME + 2;
    pub const LEADER: u64 = UNIQUE_NAME + 3;
    /// Bit 0 for a level, bit 1 for a value that all places share.
    pub const NATURE: u64 = UNIQUE_NAME + 4;
}

impl Setup {
    fn to_pairs(self) -> [[u64; 2]; 4] {
        let (code, level) = match self.summing {
            Summing::Cpu => (0, None),
            Summing::Global => (1, None),
            Summing::Socket => (2, None),
            Summing::Die => (3, None),
            Summing::Cluster => (4, None),
            Summing::Cache(level) => (5, level),
            Summing::Core => (6, None),
            Summing::Thread => (7, None),
            Summing::Node => (9, None),
        };
        [
            [setting::SUMMING, code],
            [setting::INTERVAL, self.interval_ms],
            [setting::SCALE, (!self.is_unscaled).into()],
            [setting::CACHE_LEVEL, level.map_or(setting::LAST_CACHE, u64::from)],
        ]
    }

    fn from_pairs(pairs: Words<'_>) -> Self {
        let get = |tag| pairs.get(2 * pairs.iter().step_by(2).position(|it| it == tag)? + 1);
        let level = get(setting::CACHE_LEVEL);
        // The perf that knew no caches knew no clusters either, and numbered what follows them lower.
        let code =
            get(setting::SUMMING).map(|it| if level.is_none() && it > 3 { it.saturating_add(2) } else { it });
        let summing = match code {
            Some(0) => Summing::Cpu,
            Some(2) => Summing::Socket,
            Some(3) => Summing::Die,
            Some(4) => Summing::Cluster,
            Some(5) => Summing::Cache(level.filter(|&it| it < setting::LAST_CACHE).map(|it| it as u32)),
            Some(6) => Summing::Core,
            Some(7) => Summing::Thread,
            Some(9) => Summing::Node,
            _ => Summing::Global,
        };
        Self {
            summing,
            interval_ms: get(setting::INTERVAL).unwrap_or(0),
            is_unscaled: get(setting::SCALE) == Some(0),
        }
    }
}
