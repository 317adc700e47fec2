//! What `--header` shows.

mod machine;

use std::time::SystemTime;

use dwell_format::features::{
    BpfPrograms, BpfTypeSets, ClockReference, ClockResolution, CommandLine, Compression, Descriptions,
    DirectoryVersion, Group, Groups, SampleTimes,
};
use dwell_format::{Error, Feature, Form, Header, Nanos, Reader};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::attr_text::Names;
use crate::plain::{Plain, joined, put};

/// What `report` says in place of a header that was not asked for.
pub const HINT: &str =
    "# To display the perf.data header info, please use --header/--header-only options.\n#\n";

/// Appends the header of a recording that has just been opened. `full` is `-I`, which adds the long
/// sections. After an error, `out` has all that came before the damage.
pub fn write(out: &mut Vec<u8>, reader: &Reader, full: bool) -> Result<(), Error> {
    const END: &str = "# ========\n#\n";
    let header = reader.header();
    let (version, offset, size) = match *reader.form() {
        Form::File { version, data_offset, data_size } => (version, data_offset, data_size),
        Form::Pipe => (2, 0, 0),
    };
    let captured = Timestamp::try_from(reader.modified().unwrap_or_else(SystemTime::now)).unwrap_or_default();
    put!(out, "# ========\n# captured on    : {}\n", local(captured, "%a %b %e %H:%M:%S %Y"));
    put!(out, "# header version : {}\n# data offset    : {offset}\n", version - 1);
    put!(out, "# data size      : {size}\n# feat offset    : {}\n", offset.saturating_add(size));
    if *reader.form() == Form::Pipe {
        put!(out, "{END}");
    }
    for (feature, _) in header.features.iter() {
        write_feature(out, header, feature, full)?;
    }
    if *reader.form() != Form::Pipe {
        let perfs = Feature::ALL.iter().filter(|&&feature| feature != Feature::CARRIED);
        let missing = perfs.filter(|&&feature| !header.features.has(feature));
        let names: String =
            missing.filter_map(|feature| feature.name()).flat_map(|name| [name, " "]).collect();
        put!(out, "# missing features: {names}\n{END}");
    }
    Ok(())
}

/// Appends the lines of one section.
pub(crate) fn write_feature(
    out: &mut Vec<u8>,
    header: &Header,
    feature: Feature,
    full: bool,
) -> Result<(), Error> {
    let features = &header.features;
    match feature {
        Feature::CMDLINE => {
            put!(out, "# cmdline : ");
            for argument in features.get::<CommandLine>()?.unwrap_or_default().0 {
                put!(out, "{} ", Plain(argument).to_string().replace('\'', "\\'"));
            }
            put!(out, "\n");
        }
        Feature::EVENT_DESC => write_events(out, header)?,
        Feature::GROUP_DESC => {
            let names = Names::new(features);
            for group in features.get::<Groups>()?.unwrap_or_default().0 {
                put!(out, "# group: {}\n", group_text(&group, header, &names));
            }
        }
        Feature::BRANCH_STACK => put!(out, "# contains samples with branch stack\n"),
        Feature::AUXTRACE => put!(out, "# contains AUX area data (e.g. instruction trace)\n"),
        Feature::STAT => put!(out, "# contains stat data\n"),
        Feature::SAMPLE_TIME => {
            let SampleTimes { first, last } = features.get()?.unwrap_or_default();
            put!(out, "# time of first sample : {}\n", microseconds(first));
            put!(out, "# time of last sample : {}\n", microseconds(last));
            put!(out, "# sample duration : {:10.3} ms\n", last.since(first).0 as f64 / 1e6);
        }
        Feature::CLOCKID => {
            let ClockResolution(nanoseconds) = features.get()?.unwrap_or_default();
            put!(out, "# clockid frequency: {} MHz\n", 1000_u64.checked_div(nanoseconds).unwrap_or(0));
        }
        Feature::CLOCK_DATA => write_reference_time(out, features.get()?.unwrap_or_default()),
        Feature::DIR_FORMAT => {
            put!(
                out,
                "# directory data version : {}\n",
                features.get::<DirectoryVersion>()?.unwrap_or_default().0
            );
        }
        Feature::COMPRESSED => {
            let Compression { method, level, ratio, .. } = features.get()?.unwrap_or_default();
            let method = if method == 1 { "Zstd" } else { "Unknown" };
            put!(out, "# compressed : {method}, level = {level}, ratio = {ratio}\n");
        }
        Feature::BPF_PROG_INFO => write_programs(out, header)?,
        Feature::BPF_BTF => {
            let BpfTypeSets(mut sets) = features.get()?.unwrap_or_default();
            if sets.is_empty() {
                put!(out, "# btf info empty\n");
            }
            sets.sort_by_key(|types| types.id);
            sets.iter().for_each(|types| put!(out, "# btf info of id {}\n", types.id));
        }
        _ => machine::write(out, features, feature, full)?,
    }
    Ok(())
}

/// A group as it would be written on a command line.
pub(crate) fn group_text(group: &Group, header: &Header, names: &Names) -> String {
    let members = header.events.iter().skip(group.leader as usize).take(group.members as usize);
    let name = if group.name == Group::ANONYMOUS { "" } else { &group.name };
    format!("{}{{{}}}", Plain(name), joined(members.map(|event| Plain(names.of(event))), ","))
}

fn write_events(out: &mut Vec<u8>, header: &Header) -> Result<(), Error> {
    let names = Names::new(&header.features);
    for event in header.features.get::<Descriptions>()?.unwrap_or_default().0 {
        put!(out, "# event : name = {}, ", Plain(&event.name));
        if !event.ids.is_empty() {
            put!(out, ", id = {{ {} }}", joined(&event.ids, ", "));
        }
        put!(out, ", {}\n", names.describe(&event.attr, " = "));
    }
    Ok(())
}

fn write_programs(out: &mut Vec<u8>, header: &Header) -> Result<(), Error> {
    let BpfPrograms(mut programs) = header.features.get()?.unwrap_or_default();
    let BpfTypeSets(sets) = header.features.get()?.unwrap_or_default();
    if programs.is_empty() {
        put!(out, "# bpf_prog_info empty\n");
    }
    programs.sort_by_key(|program| program.id());
    for program in programs {
        let functions = program.functions(sets.iter().find(|types| types.id == program.types_id()));
        put!(out, "# bpf_prog_info {}:{}", program.id(), if functions.len() == 1 { " " } else { "\n" });
        for (index, function) in functions.iter().enumerate() {
            if functions.len() > 1 {
                put!(out, "# \tsub_prog {index}: ");
            }
            put!(out, "{} addr {:#x} size {}\n", Plain(&function.name), function.address, function.length);
        }
    }
    Ok(())
}

fn write_reference_time(out: &mut Vec<u8>, ClockReference { clock, wall, time }: ClockReference) {
    let name = match clock {
        0 => "realtime",
        1 => "monotonic",
        4 => "monotonic_raw",
        7 => "boottime",
        11 => "tai",
        _ => "(not found)",
    };
    let date = local(Timestamp::from_nanosecond(wall.0.into()).unwrap_or_default(), "%F %T.%6f");
    let (seconds, fraction) = time.split();
    put!(out, "# clockid: {name} ({clock})\n");
    put!(out, "# reference time: {date} = {} (TOD) = {seconds}.{fraction:09} ({name})\n", microseconds(wall));
}

fn microseconds(time: Nanos) -> String {
    let (seconds, fraction) = time.split();
    format!("{seconds}.{:06}", fraction / 1000)
}

pub(crate) fn local(time: Timestamp, layout: &str) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime(layout).to_string()
}
