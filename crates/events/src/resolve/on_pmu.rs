//! Builds an event on a given PMU from its terms.

use dwell_format::Attr;
use dwell_format::attr::kind;

use crate::error::{Located, Problem};
use crate::syntax::{EventSyntax, Term, parse_number, parse_raw, parse_terms};
use crate::{Alias, Encoding, Event, Pmu, Pmus, TermFormat, terms};

/// `alias` is the event named before the slashes, if one was. A named event's own terms are applied
/// first, so that the user's override them wherever they stand.
pub(super) fn event(
    syntax: &EventSyntax<'_>,
    pmu: &dyn Pmu,
    mut alias: Option<Alias>,
    pmus: &Pmus,
) -> Result<Event, Located> {
    let here = |problem: Problem| problem.at(syntax.whole.offset);
    let is_fixed = matches!(alias, Some(Alias { encoding: Encoding::Fixed { .. }, .. }));
    let formats =
        if is_fixed && syntax.terms.is_empty() { Vec::new() } else { pmu.term_formats().map_err(here)? };
    let mut event = Event::new(syntax.whole.text.into(), pmu.name(), pmu.class(), Attr::new(pmu.kind(), 0));
    event.cpus = pmu.cpus().map(<[u32]>::to_vec);
    let mut builder = Builder { event, pmu, formats, pmus };

    let mut settings = Vec::new();
    for term in &syntax.terms {
        match (builder.named_by(term).map_err(here)?, &alias) {
            (None, _) => settings.push(term),
            (Some(second), Some(first)) => {
                return Err(Problem::Conflict(first.name.clone(), second.name).at(term.name.offset));
            }
            (named, None) => alias = named,
        }
    }
    if let Some(alias) = alias {
        builder.apply_alias(alias, &settings).map_err(here)?;
    }
    settings.into_iter().try_for_each(|term| builder.apply(term))?;

    let mut event = builder.event;
    let unknown = || here(Problem::unknown("event", syntax.whole.text, []));
    event.source = pmu.source(event.attr.config).ok_or_else(unknown)?;
    Ok(event)
}

struct Builder<'a> {
    event: Event,
    pmu: &'a dyn Pmu,
    formats: Vec<TermFormat>,
    pmus: &'a Pmus,
}

impl Builder<'_> {
    /// The event that a term names, as `cycles` and `event=cycles` do.
    fn named_by(&self, term: &Term<'_>) -> Result<Option<Alias>, Problem> {
        let name = term.name.text;
        let mut settings =
            self.formats.iter().map(|format| &*format.name).chain(terms::NAMES.split_whitespace());
        match term.value {
            Some(value) if name == "event" && parse_number(value.text).is_none() => {
                self.pmu.alias(value.text)
            }
            None if !settings.any(|setting| setting == name) => self.pmu.alias(name),
            _ => Ok(None),
        }
    }

    fn apply_alias(&mut self, alias: Alias, settings: &[&Term<'_>]) -> Result<(), Problem> {
        match &alias.encoding {
            &Encoding::Fixed { kind, mut config } => {
                // Where cores differ, a generic event's high half says which PMU is meant.
                if matches!(kind, kind::HARDWARE | kind::CACHE)
                    && config >> 32 == 0
                    && self.pmus.core()?.len() > 1
                {
                    config |= u64::from(self.pmu.kind()) << 32;
                }
                self.event.attr = Attr::new(kind, config);
            }
            Encoding::Terms(text) => {
                let unusable =
                    |error: Located| Problem::BadAlias { event: alias.name.clone(), cause: error.problem };
                for term in parse_terms(text).map_err(unusable)? {
                    if term.value.is_none_or(|value| value.text != "?") {
                        self.apply(&term).map_err(unusable)?;
                    } else if settings.iter().all(|given| given.name.text != term.name.text) {
                        return Err(Problem::MissingParameter {
                            event: alias.name,
                            term: term.name.text.into(),
                        });
                    }
                }
            }
        }
        let event = &mut self.event;
        // A period in a definition is advice, which the command's options override.
        event.default_period = event.terms.period.take().or(alias.period).or(event.default_period);
        (event.unit, event.scale) = (alias.unit, alias.scale);
        (event.per_package, event.snapshot) = (alias.per_package, alias.snapshot);
        Ok(())
    }

    fn apply(&mut self, term: &Term<'_>) -> Result<(), Located> {
        let name = term.name.text;
        if let Some(format) = self.formats.iter().find(|format| format.name == name) {
            // Only a flag may go without a value.
            if term.value.is_none() && format.max() > 1 {
                return Err(term.bad_value("'=' and a number"));
            }
            format.set(&mut self.event.attr, term.number(0, format.max())?);
        } else if let Some(config) = parse_raw(name).filter(|_| term.value.is_none()) {
            self.event.attr.config = config;
        } else if !terms::apply(term, &mut self.event, self.pmus)? {
            let formats = self.formats.iter().map(|format| format.name.clone());
            let aliases = self.pmu.aliases().unwrap_or_default().into_iter().map(|alias| alias.name);
            let known = formats.chain(aliases).chain(terms::NAMES.split_whitespace().map(String::from));
            let what = if term.value.is_some() { "term" } else { "event or term" };
            return Err(Problem::unknown(what, name, known).at(term.name.offset));
        }
        Ok(())
    }
}
