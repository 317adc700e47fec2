//! What `-e` asks for.

use anyhow::{Result, bail, ensure};
use dwell_analysis::syscalls::{Choice, Name};
use dwell_tracepoint::Format;
use glob::Pattern;

use super::Options;
use crate::live::Named;

/// The calls and tracepoints to trace.
#[derive(Debug)]
pub struct Wanted {
    /// `None` if no calls are.
    pub calls: Option<Choice>,
    /// One name or glob in each.
    pub tracepoints: Vec<Named>,
}

impl Wanted {
    pub fn new(options: &Options) -> Result<Self> {
        let (mut choice, mut tracepoints) = (Choice::default(), Vec::new());
        for named in &options.events {
            let own = read_list(&named.events, &mut choice)?;
            ensure!(
                named.filters.is_empty() || !own.is_empty(),
                "--filter must follow an -e that names tracepoints"
            );
            tracepoints
                .extend(own.into_iter().map(|events| Named { events, filters: named.filters.clone() }));
        }
        let has_calls = options.syscalls.unwrap_or(tracepoints.is_empty() || !choice.is_everything());
        ensure!(
            has_calls || !tracepoints.is_empty(),
            "--no-syscalls leaves nothing to trace: name tracepoints with -e"
        );
        ensure!(
            has_calls || (options.longer_than.is_none() && !options.failures_only),
            "--duration and --failure choose among calls, and -e names none"
        );
        ensure!(has_calls || !options.summary.is_wanted(), "a summary is of calls, and -e names none");
        ensure!(
            tracepoints.is_empty() || options.shows_lines(),
            "-s sums only calls: leave the tracepoints out, or use -S"
        );
        Ok(Self { calls: has_calls.then_some(choice), tracepoints })
    }

    /// Whether a call is named.
    pub fn admits(&self, name: Name) -> bool {
        self.calls.as_ref().is_some_and(|choice| choice.admits(name.known()))
    }

    /// Whether a recording's tracepoint is named.
    pub fn names(&self, format: &Format) -> bool {
        self.tracepoints.iter().any(|named| matches(named, format))
    }

    /// Fails if a tracepoint is named that is not among a recording's.
    pub fn check_recorded(&self, formats: &[Option<&Format>]) -> Result<()> {
        for named in &self.tracepoints {
            let is_recorded = formats.iter().flatten().any(|format| matches(named, format));
            ensure!(is_recorded, "the recording has no event '{}'", named.events);
        }
        Ok(())
    }
}

fn matches(named: &Named, format: &Format) -> bool {
    Pattern::new(&named.events).is_ok_and(|glob| glob.matches(&format!("{}:{}", format.system, format.name)))
}

/// Adds a list's calls to `choice`, and returns its tracepoints. A `!` holds to the end of the list.
fn read_list(list: &str, choice: &mut Choice) -> Result<Vec<String>> {
    let (mut tracepoints, mut is_negated) = (Vec::new(), false);
    for item in items(list) {
        let name = item.trim_start_matches('!');
        is_negated |= name != item;
        match (name.contains(':'), is_negated) {
            (true, _) if name != item => bail!("-e '{item}': only calls can be negated"),
            (true, _) => tracepoints.push(name.to_owned()),
            (false, false) => choice.include(name)?,
            (false, true) => choice.exclude(name)?,
        }
    }
    Ok(tracepoints)
}

/// Splits at the commas that are not among an event's terms.
fn items(list: &str) -> impl Iterator<Item = &str> {
    let mut in_terms = false;
    let is_separator = move |letter| {
        in_terms ^= letter == '/';
        letter == ',' && !in_terms
    };
    list.split(is_separator).map(str::trim)
}

#[cfg(test)]
mod tests {
    use dwell_tracepoint::syscalls::Abi;
    use proptest::prelude::*;
    use proptest::sample::subsequence;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn names() -> Vec<&'static str> {
        Abi::X86_64.all().map(|(_, name)| name).take(12).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_list_admits_what_it_names_before_its_negation_and_not_after(
            included in subsequence(names(), 0..4),
            excluded in subsequence(names(), 1..4),
        ) {
            let list = [&included[..], &["a:b/x=1,y=2/", &format!("!{}", excluded.join(","))]].concat().join(",");
            let mut choice = Choice::default();
            prop_assert_eq!(read_list(&list, &mut choice).unwrap(), ["a:b/x=1,y=2/"]);
            for name in names() {
                let is_wanted = (included.is_empty() || included.contains(&name)) && !excluded.contains(&name);
                prop_assert_eq!(choice.admits(Some(name)), is_wanted);
            }
        }
    }
}
