//! `script -D`: each line below the dump of its record.

use std::io::Write;

use dwell_replay::{Batch, Replay};

use super::{Error, Script};
use crate::dump::Dump;

impl Script {
    /// As [`Self::write`], with every record of the batch dumped.
    pub fn write_dumped(
        &mut self,
        batch: &Batch,
        replay: &Replay,
        dump: &mut Dump,
        out: impl Write,
    ) -> Result<(), Error> {
        let lines = self.lines_of(batch, replay)?;
        let printer = self.printer(batch, replay);
        let mut lines = lines.iter().peekable();
        let written = dump.write(batch, replay.tables(), out, |item, text| {
            if let Some(line) = lines.next_if(|line| std::ptr::eq(line.item, item)) {
                printer.write(std::slice::from_ref(line), text);
            }
        });
        written.map_err(Error::Output)
    }
}
