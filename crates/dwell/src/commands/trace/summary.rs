//! The flags that ask for a summary, and its making from whole calls.

use anyhow::{Context, bail};
use dwell_analysis::syscalls::{Call, Sites, Summary};
use dwell_replay::Tables;
use dwell_views::trace::Rows;

use crate::options::{Table, set};

/// The flags as they were given.
#[derive(Debug, Default)]
pub struct Options {
    pub alone: bool,
    pub after_lines: bool,
    pub errnos: bool,
    /// Whether threads are summed together.
    pub in_total: Option<bool>,
    pub most_rows: Option<usize>,
    pub in_kernel: Option<bool>,
}

impl Options {
    pub fn flags() -> Table<Self> {
        Table::<Self>::shared()
            .switch(
                "-s --summary",
                "Show only a summary; with --call-graph, by file and call site",
                |it, on| it.alone = on,
            )
            .switch("-S --with-summary", "Show the calls, and then a summary", |it, on| it.after_lines = on)
            .switch("--errno-summary", "Show the errnos of each row; implies -s", |it, on| it.errnos = on)
            .value("--summary-mode MODE", "Sum by thread, or in total [thread]", |it, value| {
                match value.text()? {
                    mode @ ("thread" | "total") => set(&mut it.in_total, mode == "total"),
                    _ => bail!("expected thread or total"),
                }
            })
            .value("--max-summary N", "Show N rows of each table at most", |it, value| {
                let rows = value.parse::<usize>().ok().filter(|&rows| rows > 0);
                set(&mut it.most_rows, rows.context("expected a whole number above zero")?)
            })
            .switch("--bpf-summary", "Keep the summary in the kernel, or fail [if possible]", |it, on| {
                it.in_kernel = Some(on)
            })
    }

    pub fn is_wanted(&self) -> bool {
        self.alone || self.after_lines || self.errnos
    }

    /// Whether a flag is given that only shapes a summary.
    pub fn is_shaped(&self) -> bool {
        self.in_total.is_some() || self.most_rows.is_some() || self.in_kernel == Some(true)
    }

    fn rows(&self) -> Rows {
        Rows { limit: self.most_rows.unwrap_or(usize::MAX), errnos: self.errnos }
    }
}

/// A summary in the making.
pub enum Sums {
    Threads(Summary),
    Sites(Sites),
}

impl Sums {
    /// Adds a call, if both of its ends were seen.
    pub fn add(&mut self, call: &Call, tables: &Tables) {
        match (self, call.duration()) {
            (Self::Sites(sites), _) => sites.add(call),
            (Self::Threads(summary), Some(time)) => {
                summary.add(call.task, tables.comm(call.comm), call.name(), time.into(), call.errno());
            }
            (Self::Threads(_), None) => {}
        }
    }

    pub fn finish(self, options: &Options, tables: &Tables, out: &mut Vec<u8>) {
        match self {
            Self::Threads(summary) => out.extend(text(&summary, options)),
            Self::Sites(sites) => options.rows().by_site(&sites.rows(tables), tables, out),
        }
    }
}

/// The tables by thread, or the one in total.
pub fn text(summary: &Summary, options: &Options) -> Vec<u8> {
    let (write, mut text) =
        (if options.in_total == Some(true) { Rows::in_total } else { Rows::by_thread }, Vec::new());
    write(&options.rows(), summary, &mut text);
    text
}
