//! The JSON of `perf data convert --to-json`.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::SystemTime;

use dwell_format::attr::kind;
use dwell_format::features::{CommandLine, CpuCounts};
use dwell_format::{Feature, Form, SampleType};
use dwell_replay::{Batch, FrameId, Hit, Replay, Tables};
use jiff::Timestamp;

use crate::jsonl::quoted;

/// Writes the file as a replay goes, which must not intern its stacks.
pub struct Converter<W> {
    out: W,
    depth: usize,
    /// Whether the innermost object or list has nothing in it yet.
    is_empty: bool,
    /// How many samples have been written.
    pub samples: u64,
}

impl<W: Write> Converter<W> {
    /// Writes the header. A stream has all of its own by the time of its first sample.
    pub fn new(out: W, replay: &Replay, captured: SystemTime) -> io::Result<Self> {
        let (mut json, features) =
            (Self { out, depth: 1, is_empty: true, samples: 0 }, &replay.header().features);
        let (version, offset, size) = match *replay.form() {
            Form::File { version, data_offset, data_size } => (version - 1, data_offset, data_size),
            Form::Pipe => (1, 0, 0),
        };
        let text = |feature| quoted(features.text(feature).ok().flatten().unwrap_or_default().as_bytes());
        let cpus: CpuCounts = features.get().ok().flatten().unwrap_or_default();
        json.out.write_all(b"{")?;
        json.field("linux-perf-json-version", 1)?;
        json.open(Some("headers"), '{')?;
        json.field("header-version", version)?;
        json.field("captured-on", Timestamp::try_from(captured).unwrap_or_default().strftime("\"%FT%TZ\""))?;
        json.field("data-offset", offset)?;
        json.field("data-size", size)?;
        json.field("feat-offset", offset.saturating_add(size))?;
        json.field("hostname", text(Feature::HOSTNAME))?;
        json.field("os-release", text(Feature::OSRELEASE))?;
        json.field("arch", text(Feature::ARCH))?;
        json.field("cpu-desc", text(Feature::CPUDESC))?;
        json.field("cpuid", text(Feature::CPUID))?;
        json.field("nrcpus-online", cpus.online)?;
        json.field("nrcpus-avail", cpus.available)?;
        json.field("perf-version", text(Feature::VERSION))?;
        json.open(Some("cmdline"), '[')?;
        let words = features.get().ok().flatten().map_or(Vec::new(), |CommandLine(words)| words);
        words.iter().try_for_each(|word| json.item(None, quoted(word)))?;
        json.close(']')?;
        json.close('}')?;
        json.open(Some("samples"), '[')?;
        Ok(json)
    }

    /// Writes a sample.
    pub fn add(&mut self, batch: &Batch, hit: &Hit, replay: &Replay) -> io::Result<()> {
        let (sample, attr, tables) =
            (batch.sample(hit), &batch.header().events[hit.event].attr, replay.tables());
        self.samples += 1;
        self.open(None, '{')?;
        self.field("timestamp", hit.time.0)?;
        self.field("pid", hit.task.pid)?;
        self.field("tid", hit.task.tid)?;
        hit.cpu
            .filter(|_| attr.sample_type.contains(SampleType::CPU))
            .map_or(Ok(()), |cpu| self.field("cpu", cpu))?;
        self.field("comm", quoted(tables.comm(hit.comm)))?;
        self.open(Some("callchain"), '[')?;
        let mut callers = batch.addresses(hit, &sample).zip(batch.frames(hit).iter().copied()).peekable();
        callers.next_if(|&(address, _)| address == hit.ip);
        [(hit.ip, hit.frame)]
            .into_iter()
            .chain(callers)
            .try_for_each(|(address, frame)| self.frame(address, frame, tables))?;
        self.close(']')?;
        let format = replay.tracing().and_then(|tracing| tracing.format(attr.config));
        if let Some(format) = format.filter(|_| attr.kind == kind::TRACEPOINT && !sample.raw.is_empty()) {
            for field in format.own_fields() {
                let mut value = Vec::new();
                format.print_raw_field(field, sample.raw, tables, &mut value);
                self.item(Some(&field.name), quoted(&value))?;
            }
        }
        self.close('}')
    }

    /// Ends the file.
    pub fn finish(mut self) -> io::Result<()> {
        self.close(']')?;
        self.close('}')?;
        writeln!(self.out)?;
        self.out.flush()
    }

    fn frame(&mut self, address: u64, frame: FrameId, tables: &Tables) -> io::Result<()> {
        self.open(None, '{')?;
        self.field("ip", format_args!("\"{address:#x}\""))?;
        if let Some(function) = tables.function_of(frame) {
            self.field("symbol", quoted(&tables.name_of(&function)))?;
            self.field("dso", quoted(&tables.dso(function.id.dso).name))?;
        }
        self.close('}')
    }

    fn field(&mut self, key: &str, value: impl Display) -> io::Result<()> {
        self.item(Some(key), value)
    }

    fn item(&mut self, key: Option<&str>, value: impl Display) -> io::Result<()> {
        let comma = if std::mem::take(&mut self.is_empty) { "" } else { "," };
        write!(self.out, "{comma}\n{:\t<1$}", "", self.depth)?;
        key.map_or(Ok(()), |key| write!(self.out, "{}: ", quoted(key.as_bytes())))?;
        write!(self.out, "{value}")
    }

    fn open(&mut self, key: Option<&str>, bracket: char) -> io::Result<()> {
        self.item(key, bracket)?;
        (self.depth, self.is_empty) = (self.depth + 1, true);
        Ok(())
    }

    fn close(&mut self, bracket: char) -> io::Result<()> {
        (self.depth, self.is_empty) = (self.depth - 1, false);
        write!(self.out, "\n{:\t<1$}{bracket}", "", self.depth)
    }
}
