//! Folded stacks: `THREAD;CALLER;CALLEE WEIGHT`, a line for each, in the order of their text.

use std::io::{self, Write};

use dwell_analysis::profile::{Entry, Profile};
use rayon::prelude::*;

use crate::text::text;

/// How many entries are made into lines as one piece of parallel work.
const PIECE: usize = 4096;

/// A `;` in a name becomes `:`, and a blank in a thread's name `_`, as is the custom.
pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    write_sides(out, [profile])
}

/// With two weights on each line, the baseline's first.
pub fn write_differential(out: &mut dyn Write, baseline: &Profile, profile: &Profile) -> io::Result<()> {
    write_sides(out, [baseline, profile])
}

/// The names in all lines, in the order of their text. Each is there twice: as the last of a line, and with the `;`
/// that follows any other. Lists of places here then order as the lines do, and take less time to compare.
struct Words(Vec<String>);

/// A thread's or a function's places among the words: as the last, and as any other.
type Places = [u32; 2];

impl Words {
    fn new<'a>(names: impl Iterator<Item = &'a String>) -> Self {
        let mut words = Vec::from_iter(names.flat_map(|name| [name.clone(), format!("{name};")]));
        words.par_sort_unstable();
        words.dedup();
        Self(words)
    }

    fn places(&self, names: &[String]) -> Vec<Places> {
        let place = |word: &str| self.0.partition_point(|other| **other < *word) as u32;
        names.par_iter().map(|name| [place(name), place(&format!("{name};"))]).collect()
    }
}

/// The names of a profile's threads, and of its functions.
fn names(profile: &Profile) -> [Vec<String>; 2] {
    let step = |name: &[u8]| text(name).replace(';', ":");
    let threads = profile.threads.iter().map(|it| step(&it.comm).replace(' ', "_"));
    [threads.collect(), profile.names.functions().iter().map(|it| step(&it.name)).collect()]
}

/// Stacks of words end to end, and for each its length and weight.
#[derive(Default)]
struct Piece(Vec<u32>, Vec<(usize, u64)>);

fn pieces(profile: &Profile, [threads, functions]: [Vec<Places>; 2]) -> Vec<Piece> {
    let thread = |entry: &Entry| threads[entry.thread as usize];
    let piece = |entries: &[Entry]| {
        let Piece(mut stacks, mut lines) = Piece::default();
        for same in entries.chunk_by(|one, other| one.path == other.path && thread(one) == thread(other)) {
            let (start, mut last) = (stacks.len(), thread(&same[0]));
            for function in profile.functions(same[0].path) {
                stacks.push(std::mem::replace(&mut last, functions[function.0 as usize])[1]);
            }
            stacks.push(last[0]);
            let weight = same.iter().map(|it| it.weight.period).fold(0, u64::saturating_add);
            lines.push((stacks.len() - start, weight));
        }
        Piece(stacks, lines)
    };
    profile.entries.par_chunks(PIECE).map(piece).collect()
}

/// A stack of one profile.
struct Line<'a> {
    words: &'a [u32],
    /// The words that it is being sorted by.
    key: u128,
    side: usize,
    weight: u64,
}

/// Sorts lines that agree in their first `depth` words, four words at a time, so that each is read seldom.
fn sort(lines: &mut [Line], depth: usize) {
    const STEP: usize = 4;
    const DEEPEST: usize = 256;
    if lines.len() < 4 || depth > DEEPEST {
        return lines.sort_unstable_by_key(|line| line.words);
    }
    for Line { words, key, .. } in lines.iter_mut() {
        let word = |at| words.get(at).map_or(0, |&word: &u32| u128::from(word) + 1);
        *key = (depth..depth + STEP).fold(0, |key, at| key << u32::BITS | word(at));
    }
    let (is_tied, go_deeper) = (
        |one: &Line, other: &Line| one.key == other.key,
        |tied: &mut [Line]| _ = (tied[0].words.len() >= depth + STEP).then(|| sort(tied, depth + STEP)),
    );
    if lines.len() < PIECE {
        lines.sort_unstable_by_key(|line| line.key);
        lines.chunk_by_mut(is_tied).for_each(go_deeper);
    } else {
        lines.par_sort_unstable_by_key(|line| line.key);
        lines.par_chunk_by_mut(is_tied).for_each(go_deeper);
    }
}

fn write_sides<const N: usize>(out: &mut dyn Write, profiles: [&Profile; N]) -> io::Result<()> {
    let names = profiles.map(names);
    let words = Words::new(names.iter().flatten().flatten());
    let pieces_of = |(profile, names): (_, &[Vec<String>; 2])| {
        pieces(profile, names.each_ref().map(|it| words.places(it)))
    };
    let (sides, mut lines) = (Vec::from_iter(profiles.into_iter().zip(&names).map(pieces_of)), Vec::new());
    for (side, pieces) in sides.iter().enumerate() {
        for Piece(stacks, own) in pieces {
            let mut rest = &stacks[..];
            let line =
                |&(length, weight)| Some(Line { words: rest.split_off(..length)?, key: 0, side, weight });
            lines.extend(own.iter().filter_map(line));
        }
    }
    sort(&mut lines, 0);
    let mut text = Vec::new();
    for same in lines.chunk_by(|one, other| one.words == other.words) {
        let mut weights = [0_u64; N];
        same.iter().for_each(|line| weights[line.side] = weights[line.side].saturating_add(line.weight));
        text.clear();
        same[0].words.iter().for_each(|&word| text.extend_from_slice(words.0[word as usize].as_bytes()));
        weights.iter().try_for_each(|weight| write!(text, " {weight}"))?;
        text.push(b'\n');
        out.write_all(&text)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn lines_of_words_sort_as_their_text(stacks in vec(vec(0..5_usize, 1..11), 0..300)) {
            let names = ["a", "a1", "a<", "", "a"].map(String::from);
            let words = Words::new(names.iter());
            let places = words.places(&names);
            let coded = Vec::from_iter(stacks.iter().map(|stack| {
                Vec::from_iter(stack.iter().zip(1..).map(|(&name, at)| places[name][usize::from(at < stack.len())]))
            }));
            let mut lines = Vec::from_iter(coded.iter().map(|words| Line { words, key: 0, side: 0, weight: 0 }));
            sort(&mut lines, 0);
            let text = |line: &Line| String::from_iter(line.words.iter().map(|&word| &*words.0[word as usize]));
            let mut expected =
                Vec::from_iter(stacks.iter().map(|stack| Vec::from_iter(stack.iter().map(|&it| &*names[it])).join(";")));
            expected.sort();
            prop_assert_eq!(Vec::from_iter(lines.iter().map(text)), expected);
        }
    }
}
