//! What a recorder's own records say.

use dwell_format::note::{IdPlace, Note, StatValue, TimeConversion, TracePiece, Update, Wrapping};
use dwell_format::{Feature, Header, Kind, Malformed, Record};

use crate::attr_text::Names;
use crate::header::write_feature;
use crate::plain::{Hex, Plain, joined, put, ranges};

/// Appends what follows the record's type.
pub(super) fn write(
    out: &mut Vec<u8>,
    record: Record,
    header: &Header,
    names: &Names,
) -> Result<(), Malformed> {
    let Some(note) = Note::parse(record)? else {
        if matches!(record.kind(), Kind::FINISHED_ROUND | Kind::BUILD_ID) {
            out.push(b'\n');
        }
        return Ok(());
    };
    match note {
        Note::Attr(attr) => put!(out, ", {}", names.describe(&attr, " = ")),
        Note::Feature { feature, section } => write_section(out, header, feature, section, record)?,
        Note::Ids(places) => write_ids(out, &places),
        Note::Threads(tids) => {
            let plural = if tids.len() > 1 { "s" } else { "" };
            put!(out, " nr: {} thread{plural}: {}\n", tids.len(), joined(&tids, ", "));
        }
        Note::Cpus(cpus) => put!(out, ": {}\n", cpu_list(cpus)),
        Note::Update { id, update } => {
            put!(out, "\n... id:    {id}\n");
            match update {
                Update::Unit(unit) => put!(out, "... unit:  {}\n", Plain(unit)),
                Update::Scale(scale) => put!(out, "... scale: {scale:.6}\n"),
                Update::Name(name) => put!(out, "... name:  {}\n", Plain(name)),
                Update::Cpus(cpus) => put!(out, "... {}\n", cpu_list(cpus)),
                Update::Unknown => put!(out, "... unknown type\n"),
            }
        }
        Note::TimeConversion(conversion) => write_conversion(out, conversion),
        Note::TraceInfo { kind } => put!(out, " type: {kind}\n"),
        Note::Trace(TracePiece { size, offset, reference, ring, tid, cpu }) => {
            put!(out, " size: {}  offset: {}  ref: {}", Hex(size), Hex(offset), Hex(reference));
            put!(out, "  idx: {ring}  tid: {tid}  cpu: {cpu}\n");
        }
        Note::StatConfig(settings) => {
            let pairs = || settings.iter().step_by(2).zip(settings.iter().skip(1).step_by(2));
            let value = |wanted| pairs().find(|&(number, _)| number == wanted).map_or(0, |(_, value)| value);
            put!(
                out,
                "\n... aggr_mode {}\n... scale     {}\n... interval  {}\n",
                value(0),
                value(2),
                value(1)
            );
        }
        Note::Stat(StatValue { id, cpu, thread, value, enabled, running }) => {
            put!(out, "\n... id {id}, cpu {cpu}, thread {thread}\n");
            put!(out, "... value {value}, enabled {enabled}, running {running}\n");
        }
        Note::StatRound { is_final, time } => {
            put!(out, "\n... time {}, type {}\n", time.0, if is_final { "FINAL" } else { "INTERVAL" });
        }
    }
    Ok(())
}

fn write_section(
    out: &mut Vec<u8>,
    header: &Header,
    feature: Feature,
    section: &[u8],
    record: Record,
) -> Result<(), Malformed> {
    if section.is_empty() && !header.features.has(feature) {
        return Ok(());
    }
    put!(out, ", ");
    write_feature(out, header, feature, true)
        .map_err(|_| Malformed { at: record.size() - section.len(), expected: "a whole header section" })
}

fn cpu_list(cpus: Vec<i32>) -> String {
    ranges(cpus.into_iter().map(i64::from))
}

fn write_ids(out: &mut Vec<u8>, places: &[IdPlace]) {
    put!(out, " nr: {}\n", places.len());
    for IdPlace { id, ring, cpu, tid, guest } in places {
        put!(out, " ... id: {id}  idx: {ring}  cpu: {cpu}  tid: {tid}");
        if let Some((pid, cpu)) = guest {
            put!(out, "  machine_pid: {pid}  vcpu: {cpu}");
        }
        out.push(b'\n');
    }
}

fn write_conversion(out: &mut Vec<u8>, TimeConversion { shift, multiplier, zero, wrapping }: TimeConversion) {
    put!(
        out,
        "\n... Time Shift      {shift}\n... Time Multiplier {multiplier}\n... Time Zero       {zero}\n"
    );
    if let Some(Wrapping { cycles, mask, has_zero, is_short }) = wrapping {
        put!(out, "... Time Cycles     {cycles}\n... Time Mask       {}\n", Hex(mask));
        put!(out, "... Cap Time Zero   {has_zero}\n... Cap Time Short  {is_short}\n");
    }
}
