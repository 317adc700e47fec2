//! From `--sort` and `--fields` to the columns of a histogram and the order of its rows.

use dwell_format::SampleType;

use super::key::{Traced, columns_named};
use super::{Column, Key, KeyError, MEMORY_SORT, Measure};

/// The columns that were asked for.
#[derive(Clone, Debug, Default)]
pub struct Wishes {
    /// The list of `--sort`. Braces join keys into one level of a hierarchy.
    pub sort: Option<String>,
    /// The list of `--fields`.
    pub fields: Option<String>,
    /// Add the number of samples.
    pub samples: bool,
    /// Add the sum of periods.
    pub period: bool,
    /// Add the shares of the kernel and of user space.
    pub cpu_modes: bool,
    /// Put latency before overhead.
    pub latency_first: bool,
    /// Add the parent key.
    pub parent: bool,
    /// Show tracepoint fields as they are stored.
    pub raw_trace: bool,
    /// Weigh samples by their cost, and tell memory accesses apart by default.
    pub memory: bool,
    /// Nest the rows, a level for each key.
    pub hierarchy: bool,
}

/// What the recording offers.
pub(crate) struct Offer<'a> {
    pub events: &'a [Traced<'a>],
    /// The fields that any event's samples have.
    pub fields: SampleType,
    pub only_tracepoints: bool,
    pub call_chains: bool,
    pub children: bool,
    pub branches: bool,
    pub switches: bool,
    pub is_pipe: bool,
}

/// The shape of a histogram.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// From left to right.
    pub columns: Vec<Column>,
    /// What rows are compared by, first to last.
    pub order: Vec<Column>,
    /// The keys of each level, from the top. Only a hierarchy has more than one level.
    pub levels: Vec<Vec<Key>>,
    /// Whether `--fields` named the columns outright.
    pub is_explicit: bool,
}

impl Wishes {
    /// Whether latency is wanted even if it is the same as overhead.
    pub(super) fn insists_on_latency(&self) -> bool {
        self.latency_first || self.sort.iter().chain(&self.fields).any(|list| list.contains("latency"))
    }
}

impl Layout {
    pub(crate) fn new(wishes: &Wishes, offer: &Offer) -> Result<Self, KeyError> {
        let is_explicit = wishes.fields.as_ref().is_some_and(|fields| !fields.starts_with('+'));
        let default = match (offer.branches, offer.only_tracepoints, wishes.raw_trace) {
            _ if wishes.memory => MEMORY_SORT,
            (true, ..) => "comm,dso_from,symbol_from,symbol_to,cycles",
            (false, true, false) => "trace",
            (false, true, true) => "trace_fields",
            (false, false, _) => "comm,dso,symbol",
        };
        let mut sort = match wishes.sort.as_deref() {
            Some(more) if more.starts_with('+') => {
                parse(&format!("{default},{}", &more[1..]), wishes, offer)?
            }
            Some(sort) => parse(sort, wishes, offer)?,
            None if is_explicit => Vec::new(),
            None => parse(default, wishes, offer)?,
        };
        if wishes.parent {
            sort.extend(parse("parent", wishes, offer)?);
        }
        // Only the word in full asks perf for this column.
        if wishes.sort.as_ref().is_some_and(|sort| sort.contains("symbol")) {
            sort.push(vec![Column::Key(Key::Ipc)]);
        }
        let fields = match &wishes.fields {
            Some(fields) => parse(fields.trim_start_matches('+'), wishes, offer)?,
            None => Vec::new(),
        };

        let mut order = sort.concat();
        let mut columns = Vec::new();
        if !is_explicit {
            let is_share = |column: &Column| matches!(column, Column::Measure(it) if !matches!(it, Measure::Samples | Measure::Period));
            let shares = shares(wishes, offer)?;
            if !order.iter().any(is_share) {
                order.splice(..0, shares.iter().cloned());
            }
            columns.extend(shares.iter().filter(|share| order.contains(share)).cloned());
            let extras = [
                (wishes.cpu_modes, Measure::System),
                (wishes.cpu_modes, Measure::User),
                (wishes.samples, Measure::Samples),
                (wishes.period, Measure::Period),
            ];
            columns.extend(extras.iter().filter(|extra| extra.0).map(|extra| Column::Measure(extra.1)));
        }
        columns.extend(fields.concat());
        let (columns, order) = (distinct([&columns, &order]), distinct([&order, &columns]));
        let levels = levels(sort.iter().chain(&fields), wishes.hierarchy);
        Ok(Self { columns, order, levels, is_explicit })
    }

    /// Every key, from the top level down.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.levels.iter().flatten()
    }

    /// This layout without the fields of tracepoints other than `events`.
    pub(crate) fn for_events(&self, events: &[usize]) -> Self {
        let applies = |key: &Key| !matches!(key, Key::Field(field) if !events.contains(&field.event));
        let keep = |column: &Column| !matches!(column, Column::Key(key) if !applies(key));
        let mut layout = self.clone();
        layout.columns.retain(keep);
        layout.order.retain(keep);
        layout.levels.iter_mut().for_each(|level| level.retain(applies));
        layout.levels.retain(|level| !level.is_empty());
        if layout.levels.is_empty() {
            layout.levels.push(Vec::new());
        }
        layout
    }
}

/// The percentages that a report has unasked.
fn shares(wishes: &Wishes, offer: &Offer) -> Result<Vec<Column>, KeyError> {
    use Measure::{Children, ChildrenLatency, Latency, Overhead};
    let shares = match wishes.latency_first {
        true if !offer.switches => return Err(KeyError::NeedsSwitches("--latency".into())),
        true => [ChildrenLatency, Children, Latency, Overhead],
        false => [Children, ChildrenLatency, Overhead, Latency],
    };
    let has_latency = wishes.latency_first || offer.switches && !offer.is_pipe;
    let is_offered =
        |it: &Measure| (offer.children || !it.has_children()) && (has_latency || !it.is_latency());
    Ok(shares.into_iter().filter(is_offered).map(Column::Measure).collect())
}

/// The columns of a list, those in one pair of braces together.
fn parse(list: &str, wishes: &Wishes, offer: &Offer) -> Result<Vec<Vec<Column>>, KeyError> {
    let mut groups: Vec<Vec<Column>> = Vec::new();
    let mut in_braces = false;
    for word in list.split([',', ' ']) {
        let name = word.trim_matches(['{', '}']);
        if !name.is_empty() {
            let columns = columns_named(name, offer.events, wishes.raw_trace)?;
            match columns.first() {
                Some(Column::Key(key)) if key.needs_branches() && !offer.branches => {
                    return Err(KeyError::NeedsBranches(name.into()));
                }
                Some(it) if (it.is_latency() || *it == Column::Key(Key::Parallelism)) && !offer.switches => {
                    return Err(KeyError::NeedsSwitches(name.into()));
                }
                Some(Column::Key(Key::Parent)) if !offer.call_chains => {
                    return Err(KeyError::NeedsCallChains(name.into()));
                }
                Some(Column::Key(Key::Access(access))) => {
                    if let Some((_, flag)) = access.needs().filter(|it| !offer.fields.intersects(it.0)) {
                        return Err(KeyError::NeedsField(name.into(), flag));
                    }
                }
                _ => {}
            }
            match groups.last_mut() {
                Some(group) if in_braces => group.extend(columns),
                _ => groups.push(columns),
            }
        }
        in_braces = (in_braces || word.starts_with('{')) && !word.ends_with('}');
    }
    if groups.is_empty() { Err(KeyError::Empty) } else { Ok(groups) }
}

fn distinct(lists: [&Vec<Column>; 2]) -> Vec<Column> {
    let mut columns = Vec::new();
    for column in lists.into_iter().flatten() {
        if !columns.contains(column) {
            columns.push(column.clone());
        }
    }
    columns
}

fn levels<'a>(groups: impl Iterator<Item = &'a Vec<Column>>, hierarchy: bool) -> Vec<Vec<Key>> {
    let mut levels: Vec<Vec<Key>> = Vec::new();
    for group in groups {
        if hierarchy || levels.is_empty() {
            levels.push(Vec::new());
        }
        for column in group {
            let Column::Key(key) = column else { continue };
            let is_wanted = !levels.iter().flatten().any(|it| it == key);
            if let Some(level) = levels.last_mut().filter(|_| is_wanted) {
                level.push(key.clone());
            }
        }
    }
    levels
}
