//! Which core, socket and so on a CPU belongs to.

use std::collections::BTreeMap;
use std::fmt;

use dwell_format::Tid;
use dwell_format::features::{Caches, CpuPlace, CpuTopology, Features, NumaNodes};
pub use dwell_format::stat_file::Aggregation;

use super::Error;

/// What one row covers. It shows as in perf, such as `S0-D0-C3`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Scope {
    All,
    Cpu(u32),
    Thread {
        tid: Tid,
        name: Vec<u8>,
    },
    Core {
        socket: i32,
        die: i32,
        core: i32,
    },
    Cluster {
        socket: i32,
        die: i32,
        cluster: i32,
    },
    /// A cache is known by the first of its CPUs.
    Cache {
        socket: i32,
        die: i32,
        level: u32,
        id: u32,
    },
    Die {
        socket: i32,
        die: i32,
    },
    Socket(i32),
    Node(u32),
}

impl fmt::Display for Scope {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&match self {
            Self::All => String::new(),
            Self::Cpu(cpu) => format!("CPU{cpu}"),
            Self::Thread { tid, name } => format!("{}-{tid}", String::from_utf8_lossy(name)),
            Self::Core { socket, die, core } => format!("S{socket}-D{die}-C{core}"),
            Self::Cluster { socket, die, cluster } => format!("S{socket}-D{die}-CLS{cluster}"),
            Self::Cache { socket, die, level, id } => format!("S{socket}-D{die}-L{level}-ID{id}"),
            Self::Die { socket, die } => format!("S{socket}-D{die}"),
            Self::Socket(socket) => format!("S{socket}"),
            Self::Node(node) => format!("N{node}"),
        })
    }
}

/// The layout of a machine. The default knows nothing, which is enough to sum by CPU, by thread or over all.
#[derive(Clone, Debug, Default)]
pub struct Topology {
    places: Vec<CpuPlace>,
    nodes: Vec<(u32, CpuRanges)>,
    caches: Vec<(u32, CpuRanges)>,
    /// Each CPU's cluster. A header has no section for these.
    pub clusters: BTreeMap<u32, i32>,
}

impl Topology {
    /// The machine that a header describes.
    pub fn of(features: &Features) -> Result<Self, dwell_format::Error> {
        let nodes = features.get::<NumaNodes>()?.map(|it| it.0).unwrap_or_default();
        let caches = features.get::<Caches>()?.map(|it| it.0).unwrap_or_default();
        Ok(Self {
            places: CpuTopology::of(features)?.map(|it| it.cpus).unwrap_or_default(),
            nodes: nodes.iter().map(|node| (node.id, CpuRanges::new(&node.cpus))).collect(),
            caches: caches.iter().map(|cache| (cache.level, CpuRanges::new(&cache.cpus))).collect(),
            clusters: BTreeMap::new(),
        })
    }

    /// The scope that `cpu` is in.
    pub(super) fn scope(&self, aggregation: Aggregation, cpu: u32) -> Result<Scope, Error> {
        let unknown = |part: &str| Error::Unplaced { part: part.into(), cpu };
        // Machines without dies give -1.
        let place = self.places.get(cpu as usize).map(|it| (it.socket, it.die.max(0), it.core));
        let place = || place.ok_or_else(|| unknown("socket"));
        Ok(match aggregation {
            Aggregation::Global | Aggregation::Thread => Scope::All,
            Aggregation::Cpu => Scope::Cpu(cpu),
            Aggregation::Core => place().map(|(socket, die, core)| Scope::Core { socket, die, core })?,
            Aggregation::Die => place().map(|(socket, die, _)| Scope::Die { socket, die })?,
            Aggregation::Socket => Scope::Socket(place()?.0),
            Aggregation::Cluster => {
                let (socket, die, _) = place()?;
                let cluster = *self.clusters.get(&cpu).ok_or_else(|| unknown("cluster"))?;
                Scope::Cluster { socket, die, cluster }
            }
            Aggregation::Cache(wanted) => {
                let (socket, die, _) = place()?;
                let part = wanted.map_or("cache".into(), |level| format!("L{level} cache"));
                let (level, id) = self.cache(cpu, wanted).ok_or_else(|| unknown(&part))?;
                Scope::Cache { socket, die, level, id }
            }
            // A kernel without NUMA lists no nodes.
            Aggregation::Node if self.nodes.is_empty() => place().map(|_| Scope::Node(0))?,
            Aggregation::Node => {
                let node = self.nodes.iter().find(|(_, cpus)| cpus.has(cpu));
                Scope::Node(node.ok_or_else(|| unknown("node"))?.0)
            }
        })
    }

    fn cache(&self, cpu: u32, wanted: Option<u32>) -> Option<(u32, u32)> {
        let caches =
            self.caches.iter().filter(|(level, cpus)| cpus.has(cpu) && wanted.is_none_or(|it| it == *level));
        caches.map(|(level, cpus)| (*level, cpus.0[0].0)).max()
    }
}

/// A list such as `0-3,8`. It stays as ranges, since a file can claim any number of CPUs.
#[derive(Clone, Debug)]
struct CpuRanges(Vec<(u32, u32)>);

impl CpuRanges {
    fn new(list: &str) -> Self {
        let range = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            first.parse().ok().zip(last.parse().ok())
        };
        Self(list.trim().split(',').filter_map(range).collect())
    }

    fn has(&self, cpu: u32) -> bool {
        self.0.iter().any(|&(first, last)| (first..=last).contains(&cpu))
    }
}
