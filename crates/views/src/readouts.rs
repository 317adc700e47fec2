//! What `script` prints for a stat file: a line for each counter in each readout.

use std::io::{self, Write};

use dwell_format::counts::{Count, Counting, Readout};

/// Prints the readouts of one run, in order.
#[derive(Debug, Default)]
pub struct Readouts {
    previous: Option<Vec<Count>>,
}

impl Readouts {
    /// Writes what each counter has counted since the readout before.
    pub fn write(&mut self, out: &mut impl Write, counting: &Counting, readout: &Readout) -> io::Result<()> {
        if self.previous.is_none() {
            writeln!(out, "CPU   THREAD {:>15} {:>15} {:>15} {:>15} EVENT", "VAL", "ENA", "RUN", "TIME")?;
        }
        let counts: Vec<_> = readout.summable(counting).collect();
        for (index, count) in counts.iter().enumerate() {
            let event = &counting.events[count.event];
            let before = self.previous.as_ref().and_then(|all| all.get(index)).copied().unwrap_or_default();
            let value = count.value_since(&before, counting);
            writeln!(
                out,
                "{:3} {:8} {value:15} {:15} {:15} {:15} {}",
                count.place.cpu.map_or(-1, i64::from),
                count.place.tid.map_or(-1, |tid| tid.0),
                count.enabled.since(before.enabled).0,
                count.running.since(before.running).0,
                readout.elapsed.0,
                event.name.replace(char::is_control, "?"),
            )?;
        }
        self.previous = Some(counts);
        Ok(())
    }
}
