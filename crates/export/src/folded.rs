//! Folded stacks: `THREAD;CALLER;CALLEE WEIGHT`, a line for each, in the order of their text.

use std::io::{self, Write};

use dwell_analysis::profile::{Entry, Profile};
use rayon::prelude::*;

use crate::text::text;

/// How many entries are made into text as one piece of parallel work.
const PIECE: usize = 4096;

/// A `;` in a name becomes `:`, and a blank in a thread's name `_`, as is the custom.
pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    write_sides(out, [profile])
}

/// With two weights on each line, the baseline's first.
pub fn write_differential(out: &mut dyn Write, baseline: &Profile, profile: &Profile) -> io::Result<()> {
    write_sides(out, [baseline, profile])
}

/// Stacks end to end, and for each its length and weight.
#[derive(Default)]
struct Piece(String, Vec<(usize, u64)>);

fn pieces(profile: &Profile) -> Vec<Piece> {
    let step = |name: &[u8]| text(name).replace(';', ":");
    let functions = Vec::from_iter(profile.names.functions().iter().map(|it| format!(";{}", step(&it.name))));
    let threads = Vec::from_iter(profile.threads.iter().map(|it| step(&it.comm).replace(' ', "_")));
    let thread = |entry: &Entry| threads[entry.thread as usize].as_str();
    let piece = |entries: &[Entry]| {
        let Piece(mut stacks, mut lines) = Piece::default();
        for same in entries.chunk_by(|one, other| one.path == other.path && thread(one) == thread(other)) {
            let start = stacks.len();
            stacks.push_str(thread(&same[0]));
            stacks.extend(profile.functions(same[0].path).map(|it| functions[it.0 as usize].as_str()));
            lines.push((
                stacks.len() - start,
                same.iter().map(|it| it.weight.period).fold(0, u64::saturating_add),
            ));
        }
        Piece(stacks, lines)
    };
    profile.entries.par_chunks(PIECE).map(piece).collect()
}

fn write_sides<const N: usize>(out: &mut dyn Write, profiles: [&Profile; N]) -> io::Result<()> {
    let (sides, mut lines) = (profiles.map(pieces), Vec::new());
    for (side, pieces) in sides.iter().enumerate() {
        for Piece(stacks, own) in pieces {
            let mut rest = stacks.as_bytes();
            lines.extend(
                own.iter().filter_map(|&(length, weight)| Some((rest.split_off(..length)?, side, weight))),
            );
        }
    }
    lines.par_sort_by_key(|line| line.0);
    for same in lines.chunk_by(|one, other| one.0 == other.0) {
        let mut weights = [0_u64; N];
        same.iter().for_each(|&(_, side, weight)| weights[side] = weights[side].saturating_add(weight));
        out.write_all(same[0].0)?;
        weights.iter().try_for_each(|weight| write!(out, " {weight}"))?;
        out.write_all(b"\n")?;
    }
    Ok(())
}
