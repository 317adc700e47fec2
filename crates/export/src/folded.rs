//! Folded stacks: `THREAD;CALLER;CALLEE WEIGHT`, a line for each, in the order of their text.

use std::io::{self, Write};

use dwell_analysis::profile::Profile;

use crate::text::text;

/// A `;` in a name becomes `:`, and a blank in a thread's name `_`, as is the custom.
pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    lines(&[profile], |stack, [weight]| writeln!(out, "{stack} {weight}"))
}

/// With two weights on each line, the baseline's first.
pub fn write_differential(out: &mut dyn Write, baseline: &Profile, profile: &Profile) -> io::Result<()> {
    lines(&[baseline, profile], |stack, [before, after]| writeln!(out, "{stack} {before} {after}"))
}

fn lines<const N: usize>(
    profiles: &[&Profile; N],
    mut write: impl FnMut(&str, [u64; N]) -> io::Result<()>,
) -> io::Result<()> {
    let mut stacks = Vec::new();
    for (side, profile) in profiles.iter().enumerate() {
        let step = |name: &[u8]| text(name).replace(';', ":");
        let functions =
            Vec::from_iter(profile.names.functions().iter().map(|it| format!(";{}", step(&it.name))));
        let threads = Vec::from_iter(profile.threads.iter().map(|it| step(&it.comm).replace(' ', "_")));
        for entry in &profile.entries {
            let mut stack = threads[entry.thread as usize].clone();
            stack.extend(profile.functions(entry.path).map(|it| functions[it.0 as usize].as_str()));
            stacks.push((stack, side, entry.weight.period));
        }
    }
    stacks.sort_unstable();
    for same in stacks.chunk_by(|one, other| one.0 == other.0) {
        let mut weights = [0_u64; N];
        same.iter().for_each(|&(_, side, weight)| weights[side] = weights[side].saturating_add(weight));
        write(&same[0].0, weights)?;
    }
    Ok(())
}
