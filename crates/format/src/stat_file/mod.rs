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

/// What counts are summed over. A file has every counter all the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Aggregation {
    #[default]
    Global,
    Cpu,
    Thread,
    Core,
    Cluster,
    /// The CPUs that share a cache of this level, or of the last.
    Cache(Option<u32>),
    Die,
    Socket,
    Node,
}

impl Aggregation {
    /// Whether a row stands for a set of CPUs, and so tells how many counters it sums.
    pub fn is_of_cpu_sets(self) -> bool {
        !matches!(self, Self::Global | Self::Cpu | Self::Thread)
    }
}

/// How a run showed its counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Setup {
    /// What it summed them over.
    pub aggregation: Aggregation,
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
        let (code, level) = match self.aggregation {
            Aggregation::Cpu => (0, None),
            Aggregation::Global => (1, None),
            Aggregation::Socket => (2, None),
            Aggregation::Die => (3, None),
            Aggregation::Cluster => (4, None),
            Aggregation::Cache(level) => (5, level),
            Aggregation::Core => (6, None),
            Aggregation::Thread => (7, None),
            Aggregation::Node => (9, None),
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
        let aggregation = match code {
            Some(0) => Aggregation::Cpu,
            Some(2) => Aggregation::Socket,
            Some(3) => Aggregation::Die,
            Some(4) => Aggregation::Cluster,
            Some(5) => Aggregation::Cache(level.filter(|&it| it < setting::LAST_CACHE).map(|it| it as u32)),
            Some(6) => Aggregation::Core,
            Some(7) => Aggregation::Thread,
            Some(9) => Aggregation::Node,
            _ => Aggregation::Global,
        };
        Self {
            aggregation,
            interval_ms: get(setting::INTERVAL).unwrap_or(0),
            is_unscaled: get(setting::SCALE) == Some(0),
        }
    }
}
