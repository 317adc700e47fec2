//! What makes a profile untrustworthy, each with its remedy.

use dwell_replay::{DsoKind, Quality, Replay, Tables, Unnamed};
use dwell_symbols::Missing;

/// How many binaries get a line of their own.
const LISTED: usize = 3;

/// One line for each thing that is amiss.
pub fn about(replay: &Replay) -> Vec<String> {
    let mut lines = about_samples(replay.quality());
    lines.extend(about_names(replay.tables()));
    lines.extend(replay.tables().machine().dsos().unreachable_servers().map(|url| {
        format!(
            "the debuginfod server {url} failed or took too long, so names and lines may be missing. Check DEBUGINFOD_URLS, or raise DEBUGINFOD_TIMEOUT."
        )
    }));
    lines
}

fn about_samples(quality: &Quality) -> Vec<String> {
    let Quality { samples, cut, of_unknown_events, late, partly_mapped, throttled, skipped, .. } = quality;
    let (lost, unknown_records) = (quality.lost(), skipped.records.values().sum::<u64>());
    let share = |part: u64, whole: u64| 100.0 * part as f64 / whole as f64;
    let lines = [
        (lost, {
            let share = share(lost, samples.saturating_add(lost));
            format!("{lost} samples were lost ({share:.1}%). Record with a larger -m, or a lower -F.")
        }),
        (throttled.count, {
            let (count, millis) = (throttled.count, throttled.time().0 as f64 / 1e6);
            format!(
                "sampling was throttled {count} times, for {millis:.3} ms. Record with a lower -F, or a larger -c."
            )
        }),
        (*cut, {
            let share = share(*cut, *samples);
            format!(
                "{cut} stacks ({share:.1}%) are cut short. Copy more stack, as in --call-graph dwarf,32768, or use --call-graph unwind on code with frame pointers, and keep the binaries that ran."
            )
        }),
        (
            *of_unknown_events,
            format!("{of_unknown_events} samples name no recorded event, and were left out."),
        ),
        (
            *late,
            format!("{late} records were out of order, so some frames may be named from the wrong mappings."),
        ),
        (
            *partly_mapped,
            format!(
                "the recorder gave up reading the mappings of {partly_mapped} processes. Record with a larger --proc-map-timeout."
            ),
        ),
        (
            skipped.trace_bytes,
            format!(
                "{} bytes of hardware trace were not decoded. `perf inject --itrace` turns them into samples.",
                skipped.trace_bytes
            ),
        ),
        (
            unknown_records,
            format!("{unknown_records} records of unknown types were skipped. A later dwell may read them."),
        ),
        (
            skipped.features.len() as u64,
            format!(
                "{} unknown header features were skipped. A later dwell may read them.",
                skipped.features.len()
            ),
        ),
        (
            skipped.attrs as u64,
            format!("{} events set attributes that are unknown. A later dwell may read them.", skipped.attrs),
        ),
    ];
    lines.into_iter().filter(|(count, _)| *count > 0).map(|(_, line)| line).collect()
}

fn about_names(tables: &Tables) -> Vec<String> {
    let mut binaries = tables.unnamed();
    binaries.retain(Unnamed::is_notable);
    let mut lines: Vec<_> = binaries.iter().take(LISTED).map(|binary| about_binary(binary, tables)).collect();
    if binaries.len() > LISTED {
        lines.push(format!("frames in {} more binaries have no names.", binaries.len() - LISTED));
    }
    if binaries.iter().any(|binary| matches!(tables.dso(binary.dso).kind, DsoKind::Generated(_))) {
        lines.extend(tables.machine().dsos().unread_jitdumps().take(LISTED).map(|(dump, cause)| {
            let path = String::from_utf8_lossy(&dump.path);
            format!("{} gave no names: {cause}. Keep it as the runtime wrote it.", path.escape_debug())
        }));
    }
    lines
}

fn about_binary(binary: &Unnamed, tables: &Tables) -> String {
    let dso = tables.dso(binary.dso);
    let remedy = match (dso.kind, binary.cause) {
        (DsoKind::Generated(_) | DsoKind::Jitdump, _) => {
            "Have the runtime write a perf map, as node --perf-basic-prof does"
        }
        _ if dso.is_kernel() => "Give the recorded kernel's symbols with --kallsyms or --vmlinux",
        (_, None) => "Install its debug symbols, or set DEBUGINFOD_URLS",
        (_, Some(Missing::BuildIdDiffers { .. } | Missing::Changed)) => {
            "Record again, or give the old file with --symfs"
        }
        (_, Some(_)) => "Give the file with --symfs, or set DEBUGINFOD_URLS",
    };
    let cause = binary.cause.map_or("no symbol covers them".to_owned(), Missing::to_string);
    let path = String::from_utf8_lossy(&dso.path);
    format!(
        "{} of {} frames in {} have no name: {cause}. {remedy}.",
        binary.unnamed,
        binary.frames,
        path.escape_debug()
    )
}
