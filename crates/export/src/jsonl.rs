//! A line of JSON for each sample, with the columns of the Parquet file.

use std::io::{self, Write};

use dwell_analysis::profile::Sample;
use jiff::Timestamp;
use serde_json::Value;

use crate::row::Encoded;
use crate::text::text;
use crate::{Origin, Rows};

/// Writes the lines.
pub struct Lines<W> {
    out: W,
    functions: Encoded<String>,
}

pub(crate) fn quoted(name: &[u8]) -> String {
    Value::from(text(name)).to_string()
}

impl<W: Write> Lines<W> {
    /// `out` should be buffered.
    pub fn new(out: W) -> Self {
        Self { out, functions: Encoded::new() }
    }
}

impl<W: Write> Rows for Lines<W> {
    fn add(&mut self, sample: &Sample, origin: &Origin) -> io::Result<()> {
        let &Sample { time, task, period, unit, .. } = sample;
        let date = time.and_then(|time| Timestamp::from_nanosecond(origin.since_1970(time)?.into()).ok());
        let (stack, [function, binary]) = self.functions.of(sample, quoted);
        write!(
            self.out,
            r#"{{"host":{},"time":{},"timestamp":{},"pid":{},"tid":{},"thread":{},"cpu":{},"event":{},"#,
            Value::from(origin.host.as_deref()),
            Value::from(time.map(|time| time.0)),
            Value::from(date.map(|date| format!("{date:.9}"))),
            task.pid,
            task.tid,
            quoted(sample.comm),
            Value::from(sample.cpu),
            quoted(sample.event.name.as_bytes()),
        )?;
        let state = sample.state.name();
        write!(
            self.out,
            r#""period":{period},"unit":"{unit}","state":"{state}","function":{function},"binary":{binary},"stack":"#
        )?;
        for (index, name) in stack.enumerate() {
            self.out.write_all(if index == 0 { b"[" } else { b"," })?;
            self.out.write_all(name.as_bytes())?;
        }
        self.out.write_all(b"]}\n")
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.out.flush()
    }
}
