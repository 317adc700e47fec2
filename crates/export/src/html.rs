//! One web page that needs nothing else. Its script and style are in `page/`, where `data.js` gives the
//! meaning of what is written here.

use std::io::{self, Write};

use base64::engine::general_purpose::STANDARD;
use base64::write::EncoderWriter;
use dwell_analysis::profile::{Moment, PathId, Profile, State, Unit};
use dwell_format::Nanos;
use dwell_symbols::SourceTexts;
use flate2::Compression;
use flate2::write::GzEncoder;
use hashbrown::HashMap;
use prost::encoding::encode_varint;
use rayon::prelude::*;
use serde::Serialize;

use crate::Origin;
use crate::text::{Numbered, markup, text};

const PAGE: &str = include_str!("../page/page.html");
const STYLE: &str = include_str!("../page/page.css");
/// Each comes after those that it imports.
const MODULES: [&str; 7] = [
    include_str!("../page/data.js"),
    include_str!("../page/look.js"),
    include_str!("../page/sums.js"),
    include_str!("../page/flame.js"),
    include_str!("../page/timeline.js"),
    include_str!("../page/functions.js"),
    include_str!("../page/main.js"),
];

/// The steps of the timeline.
const STEPS: u64 = 500;
/// The most frames that a page holds, and the most of those that no stack shares with the one before it.
const MOST_FRAMES: (usize, usize) = (30_000_000, 4_000_000);
const LONGEST_LINE: usize = 200;

/// What a page says beside the profile.
#[derive(Clone, Debug, Default)]
pub struct Notes {
    /// The text of `why`.
    pub why: Option<String>,
    /// What makes the profile less than whole.
    pub warnings: Vec<String>,
    /// When the recording ended.
    pub recorded: Option<std::time::SystemTime>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    event: String,
    is_time: bool,
    host: Option<String>,
    command: Option<String>,
    why: Option<String>,
    warnings: Vec<String>,
    duration: u64,
    steps: u64,
    states: Vec<&'static str>,
    functions: Vec<(String, String, bool)>,
    files: Vec<String>,
    locations: Vec<(u32, Option<usize>, u32, Option<String>)>,
    threads: Vec<(String, usize)>,
    tasks: Vec<(String, i32, i32)>,
    #[serde(skip)]
    stacks: Vec<u64>,
    #[serde(skip)]
    entries: Vec<u64>,
    #[serde(skip)]
    cells: Vec<u64>,
}

/// Writes the page.
pub fn write(out: &mut dyn Write, profile: &Profile, origin: &Origin, notes: Notes) -> io::Result<()> {
    let lines = MODULES.iter().flat_map(|module| module.lines()).filter(|line| !line.starts_with("import "));
    let script =
        String::from_iter(lines.flat_map(|line| [line.strip_prefix("export ").unwrap_or(line), "\n"]));
    let (tasks, _) = profile.tasks();
    let leader = tasks.iter().find(|thread| thread.task.pid.0 == thread.task.tid.0);
    let subject = leader.or(tasks.first()).map_or(String::new(), |thread| text(&thread.comm));
    let (before, after) = PAGE.split_once("@DATA@").expect("the page has a place for its data");
    let before = before.replace("/* @STYLE@ */", STYLE).replace("@TITLE@", &markup(&subject));
    out.write_all(before.as_bytes())?;
    // Base64 has no character that could end the element.
    let mut packed = GzEncoder::new(EncoderWriter::new(&mut *out, &STANDARD), Compression::new(4));
    packed.write_all(&encoded(&data(profile, origin, notes))?)?;
    packed.finish()?.finish()?;
    out.write_all(after.replace("/* @SCRIPT@ */", &script).as_bytes())
}

/// A line of JSON, and then the long lists, which a browser reads faster as numbers of seven bits a byte.
fn encoded(data: &Data) -> io::Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(data)?;
    bytes.push(b'\n');
    for list in [&data.stacks, &data.entries, &data.cells] {
        [list.len() as u64].iter().chain(list).for_each(|&number| encode_varint(number, &mut bytes));
    }
    Ok(bytes)
}

fn data(profile: &Profile, origin: &Origin, Notes { why, warnings, recorded }: Notes) -> Data {
    let (tasks, places) = profile.tasks();
    let (mut files, mut texts) = (Numbered::default(), SourceTexts::default());
    let locations = profile.names.locations().iter().map(|location| {
        let Some((path, line)) = &location.source else { return (location.function.0, None, 0, None) };
        let code = texts.line(path, *line).map(|code| String::from_utf8_lossy(code).replace('\t', " "));
        let code = code.map(|code| text(String::from_iter(code.trim().chars().take(LONGEST_LINE))));
        (location.function.0, Some(files.number(text(&**path))), *line, code)
    });
    let mut data = Data {
        event: text(&profile.name),
        is_time: profile.unit == Unit::Nanoseconds,
        host: origin.host.clone(),
        command: origin.command.clone(),
        why,
        warnings,
        duration: profile.span.end.since(profile.span.start).0,
        steps: STEPS,
        functions: profile
            .names
            .functions()
            .iter()
            .map(|it| (text(&it.name), text(&it.binary), it.is_kernel))
            .collect(),
        locations: locations.collect(),
        files: files.values,
        threads: profile
            .threads
            .iter()
            .zip(places)
            .map(|(thread, task)| (text(&thread.comm), task))
            .collect(),
        tasks: tasks.iter().map(|it| (text(&it.comm), it.task.pid.0, it.task.tid.0)).collect(),
        cells: cells(profile),
        ..Data::default()
    };
    let edited = recorded.into_iter().flat_map(|time| texts.edited_since(time)).min();
    data.warnings
        .extend(edited.map(|path| {
            format!("{} has changed since the recording, so its lines may be wrong", text(path))
        }));
    let (numbers, mut states) = (add_stacks(profile, &mut data), Numbered::default());
    states.number(State::Running.name());
    for (entry, unplaced) in profile.entries.iter().zip(profile.unplaced()) {
        let state = states.number(entry.state.name()) as u64;
        data.entries.extend([
            entry.thread.into(),
            numbers[&entry.path],
            state,
            entry.weight.period,
            unplaced,
        ]);
    }
    Data { states: states.values, ..data }
}

/// Returns each path's number. If the stacks are too many, the lightest keep only their last frame.
fn add_stacks(profile: &Profile, data: &mut Data) -> HashMap<PathId, u64> {
    let mut weights = HashMap::<PathId, u64>::new();
    for entry in &profile.entries {
        let weight = weights.entry(entry.path).or_default();
        *weight = weight.saturating_add(entry.weight.period);
    }
    let mut paths = Vec::from_iter(weights.keys().copied());
    paths.sort_unstable_by_key(|&path| (std::cmp::Reverse(weights[&path]), path));
    let mut whole = paths.len();
    loop {
        let frames = |(rank, &path): (usize, &PathId)| {
            let all = profile.path(path);
            (&all[if rank < whole { 0 } else { all.len() - 1 }..], path)
        };
        let mut sorted = Vec::from_iter(paths.iter().enumerate().map(frames));
        sorted.sort_unstable();
        data.stacks.clear();
        let (mut last, mut total) = (&[][..], 0);
        for &(stack, _) in &sorted {
            let shared = stack.iter().zip(last).take_while(|(ours, theirs)| ours == theirs).count();
            data.stacks.extend([shared as u64, (stack.len() - shared) as u64]);
            data.stacks.extend(stack[shared..].iter().map(|location| u64::from(location.0)));
            (last, total) = (stack, total + stack.len());
        }
        if whole == 0 || (total <= MOST_FRAMES.0 && data.stacks.len() - 2 * sorted.len() <= MOST_FRAMES.1) {
            let cut: f64 = paths[whole..].iter().map(|path| weights[path] as f64).sum();
            let (count, share) = (paths.len() - whole, 100.0 * cut / profile.total().max(1) as f64);
            let warning = format!(
                "to keep the page small, {count} rare stacks ({share:.1}% of the weight) lack their callers"
            );
            data.warnings.extend((count > 0).then_some(warning));
            return sorted.into_iter().map(|(_, path)| path).zip(0..).collect();
        }
        whole /= 2;
    }
}

/// The weights by entry, first step and number of steps.
fn cells(profile: &Profile) -> Vec<u64> {
    let duration = u128::from(profile.span.end.since(profile.span.start).0) + 1;
    let step =
        |time: Nanos| (u128::from(time.since(profile.span.start).0) * u128::from(STEPS) / duration) as u16;
    let cell = |&Moment { start, end, weight, entry }: &Moment| {
        // A sample of a clock stands for the time before it.
        let start =
            if start == end && profile.unit == Unit::Nanoseconds { end.since(Nanos(weight)) } else { start };
        ((entry, step(start), step(end)), weight)
    };
    let mut cells = Vec::from_iter(profile.moments.iter().map(cell));
    cells.par_sort_unstable();
    let mut last_entry = 0;
    let joined = |same: &[((u32, u16, u16), u64)]| {
        let ((entry, first, last), weight) =
            (same[0].0, same.iter().map(|cell| cell.1).fold(0, u64::saturating_add));
        [
            (entry - std::mem::replace(&mut last_entry, entry)).into(),
            first.into(),
            u64::from(last - first) + 1,
            weight,
        ]
    };
    cells.chunk_by(|one, other| one.0 == other.0).flat_map(joined).collect()
}
