//! The text of `top`.

use std::io::{self, Write};
use std::time::Duration;

use dwell_analysis::histogram::Report;
use dwell_format::CpuMode;
use dwell_replay::{Batch, Quality, Tables, is_off_cpu};

use crate::plain::Plain;
use crate::report::{Style, write_rows};

/// The samples of running threads in one interval.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pulse {
    samples: u64,
    in_kernel: u64,
}

impl Pulse {
    /// Counts those of a batch.
    pub fn add(&mut self, batch: &Batch, tables: &Tables) {
        for hit in batch.hits().filter(|hit| !is_off_cpu(&batch.header().events[hit.event])) {
            self.samples += 1;
            self.in_kernel += u64::from(tables.frame(hit.frame).mode == CpuMode::Kernel);
        }
    }
}

/// One line on how the sampling goes. Losses count from its start.
pub fn heading(Pulse { samples, in_kernel }: Pulse, interval: Duration, quality: &Quality) -> String {
    let (rate, kernel) =
        (samples as f64 / interval.as_secs_f64(), 100.0 * in_kernel as f64 / samples.max(1) as f64);
    format!(
        "{rate:.0} samples/s  kernel: {kernel:.1}%  lost: {}  throttled: {}",
        quality.lost(),
        quality.throttled.count
    )
}

/// Writes the heading, and the first `most` rows of each event.
pub fn write(
    out: &mut impl Write,
    heading: &str,
    report: &Report,
    style: &Style,
    most: usize,
) -> io::Result<()> {
    writeln!(out, "\n   PerfTop: {heading}")?;
    for histogram in &report.histograms {
        writeln!(out, "{:-<79}\n", format!("--- {} ", Plain(&histogram.events[0].name)))?;
        write_rows(out, histogram, &report.graphs, style, most)?;
    }
    Ok(())
}
