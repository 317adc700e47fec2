//! Finds the events that one written event stands for.

mod on_pmu;

use dwell_format::Attr;
use dwell_format::attr::kind;
use glob::Pattern;

use crate::error::{Located, Problem};
use crate::pmu::family;
use crate::pmus::BUILT_IN;
use crate::syntax::{EventSyntax, Head, Term, Word, parse_number, parse_raw};
use crate::{Alias, Class, Encoding, Event, Pmu, Pmus, legacy, modifiers, terms};

pub(crate) fn events(syntax: &EventSyntax<'_>, pmus: &Pmus) -> Result<Vec<Event>, Located> {
    let (mut events, letters) = match syntax.head {
        Head::Name(name) => (named(name, syntax, syntax.modifiers, pmus)?, syntax.modifiers),
        Head::Pair(first, second) => pair(first, second, syntax, pmus)?,
        Head::Breakpoint { address, length, access } => {
            let attr = breakpoint(address, length, access)?;
            let name = syntax.whole.text.into();
            (vec![without_pmu_terms(name, "breakpoint", attr, syntax, pmus)?], syntax.modifiers)
        }
    };
    for event in &mut events {
        event.modifiers.add(letters)?;
        event.modifiers.apply(&mut event.attr);
        if let Some(name) = &event.terms.name {
            event.name.clone_from(name);
        }
        if event.terms.cpus.is_some() {
            event.cpus.clone_from(&event.terms.cpus);
        }
    }
    Ok(events)
}

/// `a:b` is an event with modifiers, a type with a config, or a tracepoint. Gives the modifiers too.
fn pair<'a>(
    first: Word<'a>,
    second: Word<'a>,
    syntax: &EventSyntax<'a>,
    pmus: &Pmus,
) -> Result<(Vec<Event>, Word<'a>), Located> {
    let kind = parse_number(first.text).and_then(|kind| u32::try_from(kind).ok());
    if let Some((kind, config)) = kind.zip(parse_number(second.text)) {
        let all = pmus.all().map_err(|problem| problem.at(first.offset))?;
        let generic = matches!(kind, kind::HARDWARE | kind::CACHE);
        let owns = |pmu: &&dyn Pmu| pmu.kind() == kind || generic && pmu.class() == Class::Core;
        let alias = Alias::new("", Encoding::Fixed { kind, config }, "");
        let event = match all.into_iter().find(owns) {
            Some(pmu) => on_pmu::event(syntax, pmu, Some(alias), pmus)?,
            None => return Err(Problem::unknown("PMU", first.text, []).at(first.offset)),
        };
        return Ok((vec![event], syntax.modifiers));
    }

    let ends_there = second.offset + second.text.len() == syntax.whole.offset + syntax.whole.text.len();
    let with_modifiers = || named(first, syntax, second, pmus).map(|events| (events, second));
    let as_tracepoints = || tracepoints(first, second, syntax, pmus).map(|events| (events, syntax.modifiers));
    if !ends_there {
        as_tracepoints()
    } else if second.text.chars().all(|letter| modifiers::LETTERS.contains(letter)) {
        with_modifiers().or_else(|error| as_tracepoints().map_err(|_| error))
    } else {
        // If `first` is an event, the caller finds the letter that is no modifier.
        as_tracepoints().or_else(|error| with_modifiers().map_err(|_| error))
    }
}

/// A word alone is an event; before slashes it is a PMU, or failing that an event.
fn named(
    name: Word<'_>,
    syntax: &EventSyntax<'_>,
    letters: Word<'_>,
    pmus: &Pmus,
) -> Result<Vec<Event>, Located> {
    let here = |problem: Problem| problem.at(name.offset);
    let is_built_in = BUILT_IN.iter().any(|pmu| matches!(pmu.alias(name.text), Ok(Some(_))));
    let by_pmu = syntax.terms_text.is_some() && !is_built_in;
    let chosen = if by_pmu { matching_pmus(name.text, pmus).map_err(here)? } else { Vec::new() };
    let owners = match chosen.is_empty() {
        true => owners(name.text, pmus).map_err(here)?,
        false => chosen.into_iter().map(|pmu| (pmu, None)).collect(),
    };
    if owners.is_empty() {
        return Err(here(unknown_name(name.text, by_pmu, pmus).unwrap_or_else(|problem| problem)));
    }

    let is_hybrid =
        owners.iter().any(|(pmu, _)| pmu.class() == Class::Core) && pmus.core().map_err(here)?.len() > 1;
    let (mut events, mut first_error) = (Vec::new(), None);
    for (pmu, alias) in owners {
        let inside =
            [alias.is_some().then_some(name.text), syntax.terms_text.filter(|text| !text.is_empty())];
        let inside = inside.into_iter().flatten().collect::<Vec<_>>().join(",");
        match on_pmu::event(syntax, pmu, alias, pmus) {
            Ok(mut event) => {
                event.unique_name = format!("{}/{inside}/{}", pmu.name(), letters.text);
                if is_hybrid && pmu.class() == Class::Core {
                    event.name.clone_from(&event.unique_name);
                }
                events.push(event);
            }
            // Of the PMUs that a pattern matches, only some may know the event.
            Err(error) if matches!(*error.problem, Problem::Unknown { .. }) => {
                first_error = first_error.or(Some(error))
            }
            Err(error) => return Err(error),
        }
    }
    first_error.filter(|_| events.is_empty()).map_or(Ok(events), Err)
}

/// The PMUs that a name means: itself, or all that it matches without their `uncore_` and their number.
fn matching_pmus<'p>(name: &str, pmus: &'p Pmus) -> Result<Vec<&'p dyn Pmu>, Problem> {
    let mut all = pmus.all()?;
    if all.iter().any(|pmu| pmu.name() == name) {
        all.retain(|pmu| pmu.name() == name);
        return Ok(all);
    }
    let Ok(pattern) = Pattern::new(name) else { return Ok(Vec::new()) };
    all.retain(|pmu| {
        let forms = [pmu.name(), family(pmu.name())];
        forms.iter().any(|form| pattern.matches(form) || pattern.matches(form.trim_start_matches("uncore_")))
    });
    Ok(all)
}

/// A PMU, with the event that was named outside the slashes.
type Owner<'p> = (&'p dyn Pmu, Option<Alias>);

/// The PMUs that have an event of this name. The common names are settled with the least reading.
fn owners<'p>(name: &str, pmus: &'p Pmus) -> Result<Vec<Owner<'p>>, Problem> {
    let among = |candidates: Vec<&'p dyn Pmu>| -> Result<Vec<Owner<'p>>, Problem> {
        let owner = |pmu: &'p dyn Pmu| pmu.alias(name).map(|alias| alias.map(|alias| (pmu, Some(alias))));
        candidates.into_iter().filter_map(|pmu| owner(pmu).transpose()).collect()
    };
    if let Some(config) = parse_raw(name) {
        let raw = |pmu: &dyn Pmu| Alias::new(name, Encoding::Fixed { kind: pmu.kind(), config }, "");
        return Ok(pmus.core()?.into_iter().map(|pmu| (pmu, Some(raw(pmu)))).collect());
    }
    match among(BUILT_IN.to_vec())? {
        found if !found.is_empty() => Ok(found),
        _ if legacy::core_alias(name).is_some() => among(pmus.core()?),
        _ => among(pmus.all()?),
    }
}

fn unknown_name(name: &str, may_be_pmu: bool, pmus: &Pmus) -> Result<Problem, Problem> {
    let mut known = Vec::new();
    for pmu in pmus.all()? {
        known.extend(may_be_pmu.then(|| pmu.name().to_owned()));
        known.extend(pmu.aliases()?.into_iter().map(|alias| alias.name));
    }
    let mut problem = Problem::unknown(if may_be_pmu { "PMU or event" } else { "event" }, name, known);
    // A tracepoint is often written without its system.
    if let Problem::Unknown { nearest: nearest @ None, .. } = &mut problem {
        let found = pmus.tracefs().and_then(|tracefs| tracefs.glob("*", name));
        *nearest = found.unwrap_or_default().first().map(ToString::to_string);
    }
    Ok(problem)
}

fn tracepoints(
    system: Word<'_>,
    name: Word<'_>,
    syntax: &EventSyntax<'_>,
    pmus: &Pmus,
) -> Result<Vec<Event>, Located> {
    let here = |error: dwell_tracepoint::Error| Problem::from(error).at(system.offset);
    let tracefs = pmus.tracefs().map_err(here)?;
    let found = tracefs.glob(system.text, name.text).map_err(here)?;
    if found.is_empty() {
        let siblings = tracefs.glob(system.text, "*").map_err(here)?;
        let (known, offset) = if siblings.is_empty() {
            (tracefs.list().map_err(here)?, system.offset)
        } else {
            (siblings, name.offset)
        };
        let written = format!("{}:{}", system.text, name.text);
        return Err(
            Problem::unknown("tracepoint", &written, known.iter().map(ToString::to_string)).at(offset)
        );
    }
    let event = |tracepoint: &dwell_tracepoint::Tracepoint| {
        let attr =
            Attr::new(kind::TRACEPOINT, tracefs.id(&tracepoint.system, &tracepoint.name).map_err(here)?);
        without_pmu_terms(tracepoint.to_string(), "tracepoint", attr, syntax, pmus)
    };
    found.iter().map(event).collect()
}

/// An event that takes only the terms that all events do.
fn without_pmu_terms(
    name: String,
    pmu: &str,
    attr: Attr,
    syntax: &EventSyntax<'_>,
    pmus: &Pmus,
) -> Result<Event, Located> {
    let mut event = Event::new(name, pmu, Class::Software, attr);
    for term in &syntax.terms {
        if !terms::apply(term, &mut event, pmus)? {
            let known = terms::NAMES.split_whitespace().map(String::from);
            return Err(Problem::unknown("term", term.name.text, known).at(term.name.offset));
        }
    }
    Ok(event)
}

fn breakpoint(
    address: Word<'_>,
    length: Option<Word<'_>>,
    access: Option<Word<'_>>,
) -> Result<Attr, Located> {
    const READ: u32 = 1;
    const WRITE: u32 = 2;
    const EXECUTE: u32 = 4;
    let part = |name: &'static str, value| Term { name: Word { text: name, offset: 0 }, value: Some(value) };
    let bp_type = access.map_or(Ok(READ | WRITE), |access| {
        let add = |all: u32, letter: char| {
            Some(1 << "rwx".find(letter)?).filter(|bit| all & bit == 0).map(|bit| all | bit)
        };
        let bits = access.text.chars().try_fold(0, add).filter(|&bits| bits <= EXECUTE);
        bits.ok_or_else(|| part("access", access).bad_value("r, w, rw or x"))
    })?;
    // x86 wants an instruction breakpoint to be as long as a `long`; arm64, as an instruction.
    let usual =
        if bp_type == EXECUTE && !cfg!(target_arch = "aarch64") { size_of::<usize>() as u64 } else { 4 };
    Ok(Attr {
        bp_type,
        config1: part("address", address).number(0, u64::MAX)?,
        config2: length.map_or(Ok(usual), |length| part("length", length).number(1, u64::MAX))?,
        ..Attr::new(kind::BREAKPOINT, 0)
    })
}
