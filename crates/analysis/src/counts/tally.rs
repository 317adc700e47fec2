//! From readouts to rows.

use std::collections::{BTreeMap, BTreeSet};

use dwell_events::metrics::Input;
use dwell_format::counts::{Count, Counted, Counting, Place, Readout};
use dwell_format::{Nanos, Tid};

use super::lines::{self, Line};
use super::measures::Measures;
use super::{Aggregation, Derived, Error, Gap, Row, Scope, Settings, Sheet, Spread, Topology, Value};

/// The counters of one line in one scope, over one stretch of time.
#[derive(Clone, Copy, Debug, Default)]
struct Sum {
    /// `None` if none of them ran.
    value: Option<f64>,
    counters: usize,
    enabled: f64,
    running: f64,
}

/// The same over any number of runs.
#[derive(Clone, Copy, Debug, Default)]
struct Cell {
    value: Spread,
    counters: usize,
    enabled: Spread,
    running: Spread,
}

/// Cells by line and scope.
#[derive(Clone, Debug, Default)]
struct Cells(BTreeMap<(usize, Scope), Cell>);

/// Sums up a counting run, or several of the same events.
#[derive(Debug)]
pub struct Tally {
    settings: Settings,
    events: Vec<Counted>,
    lines: Vec<Line>,
    line_of_event: Vec<usize>,
    measures: Measures,
    /// For each line, whether it has no rows.
    hidden: Vec<bool>,
    cpus: BTreeMap<u32, Scope>,
    threads: BTreeMap<Tid, Vec<u8>>,
    /// Where the last interval ended.
    previous: Readout,
    runs: Cells,
    elapsed: Vec<Nanos>,
}

impl Tally {
    /// Fails if `counting` can't be summed as `settings` ask.
    pub fn new(counting: &Counting, topology: &Topology, settings: Settings) -> Result<Self, Error> {
        match settings.aggregation {
            Aggregation::Global => {}
            Aggregation::Thread if counting.threads.is_empty() => return Err(Error::NoThreads),
            Aggregation::Thread => {}
            _ if counting.cpus.is_empty() => return Err(Error::NoCpus),
            _ => {}
        }
        let lines = lines::merge(&counting.events, settings.merging);
        let mut line_of_event = vec![0; counting.events.len()];
        for (index, line) in lines.iter().enumerate() {
            line.events.iter().for_each(|&event| line_of_event[event] = index);
        }
        let place = |&cpu: &u32| Ok((cpu, topology.scope(settings.aggregation, cpu)?));
        Ok(Self {
            settings,
            events: counting.events.clone(),
            hidden: vec![false; lines.len()],
            lines,
            line_of_event,
            measures: Measures::default(),
            cpus: counting.cpus.iter().map(place).collect::<Result<_, Error>>()?,
            threads: counting.threads.iter().cloned().collect(),
            previous: Readout::default(),
            runs: Cells::default(),
            elapsed: Vec::new(),
        })
    }

    /// Puts metrics beside the rows. `is_hidden` picks, by index, events that only they need.
    pub fn derive(&mut self, metrics: &[Derived], is_hidden: impl Fn(usize) -> bool) {
        self.hidden =
            self.lines.iter().map(|line| line.events.iter().all(|&event| is_hidden(event))).collect();
        self.measures = Measures::new(metrics, &self.events, &self.lines, &self.hidden);
    }

    /// What was counted since the last call, or since the run began.
    pub fn interval(&mut self, readout: &Readout) -> Sheet {
        let mut cells = Cells::default();
        cells.add(self.sums(readout, &self.previous));
        self.previous.clone_from(readout);
        self.sheet(&cells, vec![readout.elapsed])
    }

    /// Takes in the last readout of a run.
    pub fn end_run(&mut self, readout: &Readout) {
        self.previous = Readout::default();
        let sums = self.sums(readout, &self.previous);
        self.runs.add(sums);
        self.elapsed.push(readout.elapsed);
    }

    /// Leaves the runs so far out of later summaries.
    pub fn forget_runs(&mut self) {
        (self.runs, self.elapsed) = Default::default();
    }

    /// The mean of the runs that have ended.
    pub fn summary(&self) -> Sheet {
        self.sheet(&self.runs, self.elapsed.clone())
    }

    fn scope(&self, place: Place) -> Option<Scope> {
        match self.settings.aggregation {
            Aggregation::Global => Some(Scope::All),
            Aggregation::Thread => {
                let tid = place.tid.or_else(|| self.threads.keys().next().copied())?;
                Some(Scope::Thread { tid, name: self.threads.get(&tid).cloned().unwrap_or_default() })
            }
            // An uncore PMU can count on a CPU that was not asked for, and a sensor counts on none.
            _ => place.cpu.and_then(|cpu| self.cpus.get(&cpu)).or_else(|| self.cpus.values().next()).cloned(),
        }
    }

    fn sums(&self, now: &Readout, before: &Readout) -> BTreeMap<(usize, Scope), Sum> {
        let mut sums = BTreeMap::<_, Sum>::new();
        for (index, count) in now.counts.iter().enumerate() {
            let Some((event, scope)) = self.events.get(count.event).zip(self.scope(count.place)) else {
                continue;
            };
            let earlier = before.counts.get(index).copied().unwrap_or_default();
            let sum = sums.entry((self.line_of_event[count.event], scope)).or_default();
            if event.is_shared && sum.value.is_some() {
                continue;
            }
            if let Some(value) = self.value(event, count, &earlier) {
                *sum.value.get_or_insert(0.0) += value;
            }
            sum.counters += 1;
            sum.enabled += count.enabled.since(earlier.enabled).0 as f64;
            sum.running += count.running.since(earlier.running).0 as f64;
        }
        self.add_unopened(&mut sums);
        sums
    }

    /// What one counter counted. Each is scaled by its own share of the time, before any are summed.
    fn value(&self, event: &Counted, now: &Count, before: &Count) -> Option<f64> {
        let (enabled, running) = (now.enabled.since(before.enabled), now.running.since(before.running));
        if event.is_level {
            return (now.running.0 > 0).then_some(now.value.cast_signed() as f64 * event.scale);
        }
        let mut value = now.value.saturating_sub(before.value) as f64;
        // A cgroup's counter can count while the kernel leaves its times at zero.
        if running.0 == 0 && value == 0.0 {
            return None;
        } else if (1..enabled.0).contains(&running.0) && !self.settings.is_unscaled {
            value = (value * enabled.0 as f64 / running.0 as f64).round();
        }
        Some(value * event.scale)
    }

    /// Gives a line that has no counter a place in every scope.
    fn add_unopened(&self, sums: &mut BTreeMap<(usize, Scope), Sum>) {
        let opened: BTreeSet<usize> = sums.keys().map(|&(line, _)| line).collect();
        let places: Vec<Place> = match self.settings.aggregation {
            Aggregation::Global => vec![Place::default()],
            Aggregation::Thread => {
                self.threads.keys().map(|&tid| Place { cpu: None, tid: Some(tid) }).collect()
            }
            _ => self.cpus.keys().map(|&cpu| Place { cpu: Some(cpu), tid: None }).collect(),
        };
        for line in (0..self.lines.len()).filter(|line| !opened.contains(line)) {
            for scope in places.iter().filter_map(|&place| self.scope(place)) {
                sums.entry((line, scope)).or_default();
            }
        }
    }

    fn sheet(&self, cells: &Cells, elapsed: Vec<Nanos>) -> Sheet {
        let aggregation = self.settings.aggregation;
        let mut gaps = BTreeMap::<Gap, Vec<String>>::new();
        let mut rows = Vec::new();
        for ((line, scope), cell) in cells.0.iter().filter(|((line, _), _)| !self.hidden[*line]) {
            let gap = self.gap(&self.lines[*line], cell);
            let measures = self.measures.beside(*line, |input| self.input(cells, input, scope));
            let row = Row { measures, ..self.row(&self.lines[*line], scope, cell, gap.as_ref()) };
            let is_zero = row.value == Value::Counted(0.0) || gap == Some(Gap::Idle);
            if self.settings.hides_zeros && is_zero {
                continue;
            }
            for (gap, name) in missing(&row, gap) {
                let names = gaps.entry(gap).or_default();
                if !names.contains(name) {
                    names.push(name.clone());
                }
            }
            rows.push((*line, row));
        }
        for (gap, names) in self.hidden_gaps() {
            gaps.entry(gap).or_insert(names);
        }
        if aggregation.is_of_cpu_sets() {
            rows.sort_by(|(_, left), (_, right)| left.scope.cmp(&right.scope));
        } else if aggregation == Aggregation::Thread {
            let size = |row: &Row| if let Value::Counted(value) = row.value { value } else { f64::MIN };
            rows.sort_by(|left, right| left.0.cmp(&right.0).then(size(&right.1).total_cmp(&size(&left.1))));
        }
        let rows = rows.into_iter().map(|(_, row)| row).collect();
        Sheet { aggregation, rows, elapsed, gaps: gaps.into_iter().collect() }
    }

    /// What a metric in `scope` takes from a line. The clock and the like are the same in every scope.
    fn input(&self, cells: &Cells, line: usize, scope: &Scope) -> Option<Input> {
        let sources = &self.lines[line].events;
        let event = &self.events[sources[0]];
        let anywhere =
            || cells.0.range((line, Scope::All)..).next().filter(|(key, _)| event.is_shared && key.0 == line);
        let cell = cells.0.get(&(line, scope.clone())).or_else(|| Some(anywhere()?.1))?;
        Some(Input { count: cell.value.mean()? / event.scale, sources: sources.len() })
    }

    /// Why hidden events could not be opened, which must be told if no row tells it.
    fn hidden_gaps(&self) -> BTreeMap<Gap, Vec<String>> {
        let mut gaps = BTreeMap::<_, Vec<_>>::new();
        for (line, _) in self.lines.iter().zip(&self.hidden).filter(|(_, is_hidden)| **is_hidden) {
            if let Some(reason) = line.unsupported(&self.events) {
                gaps.entry(Gap::Unsupported(reason.clone())).or_default().push(line.label.name.clone());
            }
        }
        gaps
    }

    fn gap(&self, line: &Line, cell: &Cell) -> Option<Gap> {
        match line.unsupported(&self.events) {
            _ if cell.value.mean().is_some() => None,
            Some(reason) => Some(Gap::Unsupported(reason.clone())),
            None if cell.enabled.mean() > Some(0.0) => Some(Gap::Crowded),
            None => Some(Gap::Idle),
        }
    }

    fn row(&self, line: &Line, scope: &Scope, cell: &Cell, gap: Option<&Gap>) -> Row {
        let time = |spread: Spread| Nanos(spread.mean().unwrap_or(0.0).round() as u64);
        Row {
            scope: scope.clone(),
            counters: cell.counters,
            label: line.label.clone(),
            value: match gap {
                Some(Gap::Unsupported(_)) => Value::NotSupported,
                _ => cell.value.mean().map_or(Value::NotCounted, Value::Counted),
            },
            deviation: cell.value.percent(),
            enabled: time(cell.enabled),
            running: time(cell.running),
            measures: Vec::new(),
        }
    }
}

/// What has no value in a row. An event's gap explains the metrics beside it too.
fn missing(row: &Row, gap: Option<Gap>) -> Vec<(Gap, &String)> {
    let undefined = row.measures.iter().filter(|measure| measure.value.is_none());
    match gap {
        Some(gap) => vec![(gap, &row.label.name)],
        None => undefined.map(|measure| (Gap::Undefined, &measure.name)).collect(),
    }
}

impl Cells {
    fn add(&mut self, sums: BTreeMap<(usize, Scope), Sum>) {
        for (key, sum) in sums {
            let cell = self.0.entry(key).or_default();
            if let Some(value) = sum.value {
                cell.value.add(value);
            }
            cell.counters = sum.counters;
            cell.enabled.add(sum.enabled);
            cell.running.add(sum.running);
        }
    }
}
