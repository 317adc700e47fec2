//! What `-D` shows: the bytes of every record, and what they say.

mod note;
mod sample;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use dwell_format::{
    AttrFlags, Body, Chunk, Cursor, Event, Form, Header, Kind, Malformed, Misc, Reading, Record, SampleId,
    SampleType,
};
use dwell_replay::{Batch, Item, Replay, Tables, decode};

use crate::attr_text::Names;
use crate::plain::{Hex, Plain, put};
use crate::record_text;

/// The bytes that a pipe begins with, which perf leaves out of its offsets.
const PIPE_START: u64 = 16;
const FLUSH_SIZE: usize = 64 << 10;

/// The command that is dumping. Each marks the records that it has no use for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Command {
    Report,
    Script,
}

/// A dump in progress, which follows the items of a replay that has [`dwell_replay::Options::sideband`].
pub struct Dump {
    command: Command,
    path: PathBuf,
    is_pipe: bool,
    names: Names,
    /// How many events the records so far have described.
    events: usize,
    fault: Option<dwell_format::Error>,
}

impl Dump {
    /// `path` is what the user called the recording.
    pub fn new(command: Command, path: &Path, replay: &Replay) -> Self {
        let is_pipe = *replay.form() == Form::Pipe;
        Self {
            command,
            path: if is_pipe { Path::new("pipe") } else { path }.to_owned(),
            is_pipe,
            names: Names::new(&replay.header().features),
            events: if is_pipe { 0 } else { replay.header().events.len() },
            fault: None,
        }
    }

    /// Writes a batch's records. `after` may add text of its own below each item.
    pub fn write(
        &mut self,
        batch: &Batch,
        tables: &Tables,
        mut out: impl Write,
        mut after: impl FnMut(&Item, &mut Vec<u8>),
    ) -> io::Result<()> {
        let (mut text, mut items) = (Vec::new(), batch.items());
        // A sample that waited for its user frames has no place, and goes with the item after it.
        let places = items.iter().enumerate().filter_map(|(index, item)| Some((batch.place(item)?, index)));
        let mut places = places.peekable();
        for place in 0..batch.round().len() {
            if self.fault.is_some() {
                break;
            }
            let (chunk, position) = batch.round().source(place);
            let written = self.record(&mut text, chunk, position, batch.header(), tables);
            self.fault = written.err().map(|fault| chunk.locate(position, fault));
            while let Some((_, last)) = places.next_if(|&(own, _)| own == place) {
                let due;
                (due, items) = items.split_at(last + 1 + items.len() - batch.items().len());
                due.iter().for_each(|item| write_item(&mut text, item, tables, &mut after));
            }
            if text.len() > FLUSH_SIZE {
                out.write_all(&std::mem::take(&mut text))?;
            }
        }
        if self.fault.is_none() {
            items.iter().for_each(|item| write_item(&mut text, item, tables, &mut after));
        }
        out.write_all(&text)
    }

    /// Fails if the dump ended at a damaged record, whose bytes were the last thing shown.
    pub fn finish(self) -> Result<(), dwell_format::Error> {
        self.fault.map_or(Ok(()), Err)
    }

    fn record(
        &mut self,
        out: &mut Vec<u8>,
        chunk: &Chunk,
        position: usize,
        header: &Header,
        tables: &Tables,
    ) -> Result<(), Malformed> {
        let record = chunk.record_at(position);
        let kind = record.kind();
        if kind.is_compressed() {
            return Ok(());
        }
        let offset = Hex(chunk.offset_of(position) - if self.is_pipe { PIPE_START } else { 0 });
        let path = Plain(chunk.file().unwrap_or(&self.path).as_os_str().as_encoded_bytes());
        put!(out, "\n{offset}@{path} [{:#x}]: event: {}\n", record.size(), kind.0);
        write_bytes(out, &record.bytes()[..record.size()]);

        let known = &header.events[..self.events.min(header.events.len())];
        let place = |out: &mut Vec<u8>, id: SampleId| {
            write_moment(out, known, kind, id);
            put!(out, "{offset} [{:#x}]: ", record.size());
        };
        match header.events.of(record) {
            Some(event) if kind == Kind::SAMPLE => {
                let sample = decode(event, record)?;
                place(out, SampleId { time: sample.time, cpu: sample.cpu, ..SampleId::default() });
                sample::write(
                    out,
                    &event.attr,
                    &sample,
                    tables.machine().arch().unwrap_or(std::env::consts::ARCH),
                );
            }
            None if kind == Kind::SAMPLE => {
                place(out, SampleId::default());
                put!(out, "PERF_RECORD_SAMPLE of no recorded event\n");
            }
            event if kind.is_from_kernel() => {
                let (body, id) = header.events.body(record)?;
                place(out, id);
                self.write_body(out, record, (body, id), event, tables)?;
            }
            _ => {
                place(out, SampleId { cpu: Some(0), ..SampleId::default() });
                put!(out, "PERF_RECORD_{}", kind.name().unwrap_or("UNKNOWN"));
                note::write(out, record, header, &self.names)?;
            }
        }
        if self.is_unused(kind) {
            put!(out, ": unhandled!\n");
        }
        self.events += usize::from(kind == Kind::ATTR);
        Ok(())
    }

    fn write_body(
        &self,
        out: &mut Vec<u8>,
        record: Record,
        (body, id): (Body, SampleId),
        event: Option<&Event>,
        tables: &Tables,
    ) -> Result<(), Malformed> {
        let name = format_args!("PERF_RECORD_{}", record.kind().name().unwrap_or("UNKNOWN"));
        match (body, event) {
            (Body::Lost { id, count }, _) => put!(out, "{name}: id:{id}: lost:{count}\n"),
            (Body::LostSamples { count }, _) => {
                let cause = if record.misc().has(Misc::LOST_SAMPLES_BPF) { " (BPF)" } else { "" };
                put!(out, "{name}: id:{}: lost samples :{count}{cause}\n", id.id);
            }
            (Body::Read { task, values }, Some(event)) => {
                let cursor = &mut Cursor::at(values, record.size() - record.payload().len() + 8);
                let reading = Reading::parse(event.attr.read_format, cursor)?;
                put!(out, "{name}: {} {} {} ", task.pid, task.tid, Plain(&event.name));
                sample::write_final_reading(out, reading);
            }
            (Body::DeferredChain { cookie, chain }, _) => {
                put!(
                    out,
                    "{name}(IP, {:#x}): {}/{}: {}\n",
                    record.misc().0,
                    id.task.pid,
                    id.task.tid,
                    Hex(cookie)
                );
                sample::write_chain(out, chain);
            }
            (Body::Throttle(_) | Body::Unthrottle(_) | Body::Other { .. }, _) => put!(out, "{name}"),
            _ => record_text::write(out, record.misc(), &body, tables.machine()),
        }
        Ok(())
    }

    fn is_unused(&self, kind: Kind) -> bool {
        match kind {
            Kind::THREAD_MAP | Kind::CPU_MAP | Kind::CALLCHAIN_DEFERRED => self.command == Command::Report,
            Kind::STAT_CONFIG | Kind::STAT | Kind::STAT_ROUND => self.command == Command::Report,
            Kind::READ => self.command == Command::Script,
            Kind::THROTTLE | Kind::UNTHROTTLE | Kind::FINISHED_INIT | Kind::TIME_CONV => true,
            Kind::EVENT_TYPE | Kind::AUXTRACE_ERROR | Kind::BPF_METADATA => true,
            Kind::SCHEDSTAT_CPU | Kind::SCHEDSTAT_DOMAIN => true,
            _ => kind.name().is_none(),
        }
    }
}

fn write_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    const WIDTH: usize = 16;
    let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
    put!(out, ".\n. ... raw event: size {} bytes\n", bytes.len());
    for (row, line) in bytes.chunks(WIDTH).enumerate() {
        put!(out, ".  {:04x}: ", row * WIDTH);
        line.iter().for_each(|byte| out.extend([b' ', digit(byte >> 4), digit(byte & 15)]));
        out.resize(out.len() + 2 + 3 * (WIDTH - line.len()), b' ');
        out.extend(line.iter().map(|&byte| if (b' '..=b'~').contains(&byte) { byte } else { b'.' }));
        out.resize(out.len() + WIDTH - line.len(), b' ');
        out.push(b'\n');
    }
    out.push(b'\n');
}

/// The CPU and the time, if any of `events` records them.
fn write_moment(out: &mut Vec<u8>, events: &[Event], kind: Kind, id: SampleId) {
    let has_trailers =
        events.first().is_some_and(|event| event.attr.flags.contains(AttrFlags::SAMPLE_ID_ALL));
    if kind != Kind::SAMPLE && !has_trailers {
        return put!(out, "-1 -1 ");
    }
    let any_has = |field| events.iter().any(|event| event.attr.sample_type.contains(field));
    if any_has(SampleType::CPU) {
        put!(out, "{} ", id.cpu.unwrap_or(u32::MAX));
    }
    if any_has(SampleType::TIME) {
        put!(out, "{} ", id.time.0);
    }
}

fn write_item(out: &mut Vec<u8>, item: &Item, tables: &Tables, after: &mut impl FnMut(&Item, &mut Vec<u8>)) {
    if let Item::Sample(hit) = item {
        let path = tables.frame(hit.frame).dso.map_or(&b"<not found>"[..], |dso| &tables.dso(dso).path);
        put!(out, " ... thread: {}:{}\n", Plain(tables.comm(hit.comm)), hit.task.tid);
        put!(out, " ...... dso: {}\n", Plain(path));
    }
    after(item, out);
}
