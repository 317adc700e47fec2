//! The title, width and cells of each column.

use std::cmp::Reverse;
use std::fmt::Write;

use dwell_analysis::histogram::{
    Access, Column, Histogram, Key, Measure, Place, Row, SourcePart, Spot, Value,
};
use dwell_format::CpuMode;

use super::{Style, access, colored};
use crate::hardware::page_size;
use crate::memory;
use crate::plain::Plain;
use crate::script::put::is_printable;

/// The width of an address with no name, without its `0x`.
const ADDRESS_DIGITS: usize = 16;

/// The most that a format string can pad to. Anything longer is cut.
const MOST_WIDTH: usize = u16::MAX as usize;

/// A column as it is laid out.
pub(super) struct Laid<'a> {
    pub column: &'a Column,
    /// The level of the rows that have a value for it, and its place among their values.
    pub place: Option<(usize, usize)>,
    title: &'a str,
    /// For a measure, that of each event's part.
    width: usize,
    histogram: &'a Histogram,
    style: &'a Style,
}

/// The columns that are shown, from left to right.
pub(super) fn lay_out<'a>(histogram: &'a Histogram, style: &'a Style) -> Vec<Laid<'a>> {
    let layout = &histogram.layout;
    let place = |column: &Column| {
        let Column::Key(key) = column else { return None };
        let mut levels = layout.levels.iter().enumerate();
        levels.find_map(|(level, keys)| Some((level, keys.iter().position(|ours| ours == key)?)))
    };
    let is_fixed = |key: &Key| style.fixed.iter().any(|(fixed, _)| fixed == key);
    let hides_fixed = !style.hierarchy && !layout.keys().all(is_fixed);
    let is_beside_children = style.children && !style.hierarchy && !layout.is_explicit;
    let lay = |(index, column): (usize, &'a Column)| {
        let mut laid = Laid {
            column,
            place: place(column),
            title: title(column, is_beside_children),
            width: 0,
            histogram,
            style,
        };
        laid.width =
            style.widths.get(index).copied().filter(|&width| width > 0).unwrap_or_else(|| laid.fit());
        let is_hidden =
            matches!(column, Column::Key(key) if laid.place.is_none() || hides_fixed && is_fixed(key));
        (!is_hidden).then_some(laid)
    };
    layout.columns.iter().enumerate().filter_map(lay).collect()
}

fn title(column: &Column, is_beside_children: bool) -> &str {
    let by_spot = |spot: &Spot, titles: [&'static str; 3]| titles[*spot as usize];
    match column {
        Column::Measure(Measure::Children) => "Children",
        Column::Measure(Measure::Overhead) if is_beside_children => "Self",
        Column::Measure(Measure::Overhead) => "Overhead",
        Column::Measure(Measure::Latency | Measure::ChildrenLatency) => "Latency",
        Column::Measure(Measure::System) => "sys",
        Column::Measure(Measure::User) => "usr",
        Column::Measure(Measure::Samples) => "Samples",
        Column::Measure(Measure::Period) => "Period",
        Column::Key(Key::Comm) => "Command",
        Column::Key(Key::Thread) => "    Pid:Command",
        Column::Key(Key::Process) => "   Tgid:Command",
        Column::Key(Key::Cpu) => "CPU",
        Column::Key(Key::Time) => "Time",
        Column::Key(Key::Cgroup) => "Cgroup",
        Column::Key(Key::Syscall) => "Syscall",
        Column::Key(Key::Parallelism) => "Parallelism",
        Column::Key(Key::Parent) => "Parent symbol",
        Column::Key(Key::Dso(spot)) => {
            by_spot(spot, ["Shared Object", "Source Shared Object", "Target Shared Object"])
        }
        Column::Key(Key::Symbol(spot)) => by_spot(spot, ["Symbol", "Source Symbol", "Target Symbol"]),
        Column::Key(Key::SourceLine(spot)) => {
            by_spot(spot, ["Source:Line", "From Source:Line", "To Source:Line"])
        }
        Column::Key(Key::SourceFile) => "Source File",
        Column::Key(Key::Trace) => "Trace output",
        Column::Key(Key::Field(field)) => &field.field.name,
        Column::Key(Key::Access(key)) => access::heading(*key).0,
        Column::Key(Key::Mispredicted) => "Branch Mispredicted",
        Column::Key(Key::Aborted) => "Transaction abort",
        Column::Key(Key::InTransaction) => "Branch in transaction",
        Column::Key(Key::Cycles) => "Basic Block Cycles",
        Column::Key(Key::Ipc) => "IPC   [IPC Coverage]",
    }
}

impl Laid<'_> {
    pub fn title(&self) -> Plain<&str> {
        Plain(self.title)
    }

    /// The width of the whole column.
    pub fn width(&self) -> usize {
        match self.column {
            // As in perf, `-w` can't make it narrower.
            Column::Measure(_) => self.width.max(self.histogram.events.len() * self.fit()).min(MOST_WIDTH),
            Column::Key(_) => self.width,
        }
    }

    /// The title, as wide as the column.
    pub fn heading(&self) -> String {
        let (title, width) = (self.title(), self.width());
        match self.column {
            Column::Measure(_) => format!("{title:>width$}"),
            Column::Key(Key::Field(_)) => format!("{title:>width$.width$}"),
            Column::Key(_) => format!("{title:<width$.width$}"),
        }
    }

    /// The width that the title and every row fit in.
    fn fit(&self) -> usize {
        let least = match self.column {
            Column::Measure(Measure::Samples | Measure::Period) => 12,
            Column::Measure(Measure::ChildrenLatency) => 7,
            Column::Measure(_) => 8,
            Column::Key(Key::Field(key)) if key.field.is_string() => key.field.size,
            Column::Key(Key::Field(key)) => key.field.size.min(MOST_WIDTH) * 2 + 2,
            Column::Key(Key::Time) if self.style.nanoseconds => 16,
            Column::Key(Key::Time) => 12,
            Column::Key(Key::Access(key)) => access::heading(*key).1,
            Column::Key(_) => 0,
        };
        let widest = self.place.map_or(0, |(level, index)| self.widest(&self.histogram.rows, level, index));
        least.max(widest).max(self.title.len()).min(MOST_WIDTH)
    }

    fn widest(&self, rows: &[Row], level: usize, index: usize) -> usize {
        let width = |row: &Row| match level.checked_sub(1) {
            Some(level) => self.widest(&row.rows, level, index),
            None => self.need(row, &row.values[index]),
        };
        rows.iter().map(width).max().unwrap_or(0)
    }

    /// The width that a value asks for.
    fn need(&self, row: &Row, value: &Value) -> usize {
        let is_free =
            self.style.widths.is_empty() && self.style.separator.is_none() && !self.style.filters_dsos;
        match (self.column, value) {
            // As in perf, a name that the thread gave up later may not fit.
            (Column::Key(Key::Comm), _) => length(&row.thread_name),
            (_, Value::Task { name, .. }) => length(name).max(length(&row.thread_name)) + 8,
            (Column::Key(Key::Dso(spot)), _) if row.unnamed.contains(spot) => {
                let own = if let Value::Name(name) = value { length(name) } else { 0 };
                own.max(if is_free { ADDRESS_DIGITS } else { 0 })
            }
            (_, Value::BranchDso(Reverse(Some(name)))) => length(name),
            (_, Value::Code { place, .. } | Value::BranchEnd { place, .. }) => match place {
                Place::Address(_) => ADDRESS_DIGITS + 6,
                Place::Function { name, .. } => length(name) + 4,
            },
            (Column::Key(Key::Access(_)), Value::BranchDso(_)) if is_free => ADDRESS_DIGITS,
            (_, Value::Data { variable, .. }) => {
                variable.as_ref().map_or(ADDRESS_DIGITS + 6, |(name, _)| length(name) + ADDRESS_DIGITS + 6)
            }
            (_, Value::Name(text) | Value::Field { text, .. }) => length(text),
            _ => 0,
        }
    }

    /// Appends a row's cell, padded as the last of a line is.
    pub fn cell(&self, row: &Row, line: &mut String) {
        match (self.column, self.place) {
            (Column::Measure(measure), _) => self.measure(*measure, row, line),
            (Column::Key(key), Some((_, index))) => {
                let text = self.value(key, &row.values[index], row);
                match self.style.separator.as_ref().and_then(|separator| separator.chars().next()) {
                    Some(separator) => line.push_str(&text.replace(separator, ".")),
                    None => line.push_str(&text),
                }
            }
            (Column::Key(_), None) => {}
        }
    }

    fn measure(&self, measure: Measure, row: &Row, line: &mut String) {
        let width = if self.style.separator.is_some() { 0 } else { self.width };
        if measure.has_children() && !self.style.children {
            return line.push_str(&format!("{:>width$}", " N/A"));
        }
        for (member, sums) in row.sums.iter().enumerate() {
            let (percent, digits) = (self.histogram.percent(row, member, measure), width.saturating_sub(2));
            let _ = match measure {
                Measure::Samples | Measure::Period => {
                    write!(line, " {:>1$}", sums.of(measure), width.saturating_sub(1))
                }
                _ if self.style.color && self.style.separator.is_none() => {
                    line.write_str(&colored(format!(" {percent:>digits$.2}%"), percent, true))
                }
                // Most rows of a long table have this, and rounding is slow.
                _ if percent < 0.005 => write!(line, " {:>digits$}%", "0.00"),
                _ => write!(line, " {percent:>digits$.2}%"),
            };
        }
    }

    fn value(&self, key: &Key, value: &Value, row: &Row) -> String {
        let width = self.width;
        let filled = |text: &[u8]| {
            let mut cell = String::with_capacity(width);
            let _ = write!(cell, "{:<width$.width$}", Plain(text));
            cell
        };
        match (key, value) {
            (Key::SourceLine(Spot::Sampled) | Key::SourceFile | Key::Trace, Value::Name(text)) => {
                format!("{:.width$}", Plain(text))
            }
            (Key::Cgroup, Value::Name(text)) => Plain(text).to_string(),
            (_, Value::Name(text) | Value::BranchDso(Reverse(Some(text)))) => filled(text),
            (_, Value::Task { id, name }) => {
                format!("{id:>7}:{:<1$.1$}", Plain(name), width.saturating_sub(8))
            }
            (Key::Parallelism, Value::Number(number)) => format!("{number:width$}"),
            (_, Value::Number(number @ 0..)) => format!("{number:0width$}"),
            (_, Value::Number(number)) => format!("-{:0width$}", number.unsigned_abs()),
            (_, Value::Time(time)) => match (time.split(), self.style.nanoseconds) {
                ((seconds, nanos), true) => format!("{:.width$}", format!("{seconds}.{nanos:09}")),
                ((seconds, nanos), false) => format!("{:.width$}", format!("{seconds}.{:06}", nanos / 1000)),
            },
            (_, Value::Cycles(cycles)) if cycles.0 == 0 => filled(b"-"),
            // perf shows the 16 bits as signed.
            (_, Value::Cycles(cycles)) => format!("{:<width$}", cycles.0.cast_signed()),
            (Key::Access(Access::Total(_)), Value::Cost(Reverse(each))) => {
                format!("{:<width$}", each.saturating_mul(row.sums[0].own.samples))
            }
            (_, Value::Cost(Reverse(each))) => format!("{each:<width$}"),
            (_, Value::PageSize(bytes)) => filled(page_size(*bytes).as_bytes()),
            (_, Value::DataSource { bits, .. }) => {
                let mut text = Vec::new();
                if let Key::Access(Access::Source(part)) = key {
                    memory::source_part(*bits, *part, &mut text);
                }
                // As in perf, this one is not padded at the end of a line.
                if *key == Key::Access(Access::Source(SourcePart::Blocked)) {
                    Plain(&text).to_string()
                } else {
                    filled(&text)
                }
            }
            (_, Value::Data { address, variable: None, mode }) => {
                code(&Place::Address(*address), *mode, width)
            }
            (_, Value::Data { variable: Some((name, offset)), mode, .. }) => {
                format!("[{}] {}+{offset:#x}", level(*mode), Plain(name))
            }
            (_, Value::Flag(flag)) => filled(match (key, flag) {
                (Key::Mispredicted, true) => b"Y",
                (Key::Mispredicted, false) => b"N",
                (Key::Aborted, true) => b"A",
                (_, true) => b"T",
                (_, false) => b".",
            }),
            (_, Value::Code { place, .. }) => code(place, row.mode, width),
            (_, Value::BranchEnd { place, mode, .. }) => code(place, *mode, width),
            (_, Value::Field { text, .. }) => format!("{:>width$.width$}", Plain(text)),
            (Key::Dso(_), Value::Unknown) | (_, Value::BranchDso(_)) => filled(b"[unknown]"),
            (Key::Parent, Value::Unknown) => filled(b"[other]"),
            (Key::Ipc, Value::Unknown) if self.histogram.has_branches => filled(b"-"),
            (Key::Ipc, Value::Unknown) => format!("{:<width$}", "-      -"),
            (Key::Field(_), Value::Unknown) => format!("{:>width$}", ""),
            (Key::Trace | Key::Cgroup, Value::Unknown) => "N/A".into(),
            (_, Value::Unknown) => filled(b"N/A"),
        }
    }
}

fn level(mode: CpuMode) -> char {
    match mode {
        CpuMode::Kernel => 'k',
        CpuMode::User => '.',
        CpuMode::GuestKernel => 'g',
        CpuMode::GuestUser => 'u',
        CpuMode::Hypervisor | CpuMode::Unknown => 'H',
    }
}

fn code(place: &Place, mode: CpuMode, width: usize) -> String {
    let level = level(mode);
    match place {
        Place::Address(0) => format!("[{level}] {:0ADDRESS_DIGITS$}", 0),
        Place::Address(address) => format!("[{level}] {address:#018x}"),
        Place::Function { name, is_inlined, .. } => {
            let note = if *is_inlined { " (inlined)" } else { "" };
            format!("[{level}] {:.1$}{note}", Plain(name), width.saturating_sub(4))
        }
    }
}

fn length(name: &[u8]) -> usize {
    if is_printable(name) { name.len() } else { Plain(name).to_string().chars().count() }
}
