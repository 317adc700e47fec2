//! What `list` shows: every event and metric that has a name, narrowed by its filters.

use std::collections::{BTreeMap, HashSet};

use dwell_format::attr::kind;
use glob::{MatchOptions, Pattern};

use crate::metrics::Metric;
use crate::pmu::family;
use crate::{Alias, Class, Encoding, Pmu, Pmus, Problem, legacy};

/// What kind of thing an entry is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Category {
    /// A generic hardware event.
    Hardware,
    /// A generic cache event.
    Cache,
    /// Any other event that a PMU has a name for.
    #[default]
    Pmu,
    /// A tracepoint.
    Tracepoint,
    /// Not an event, but the form in which to write a PMU's.
    RawForm,
    /// The form in which to write a breakpoint.
    BreakpointForm,
}

/// One event. A text that it lacks is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    /// As `-e` takes it.
    pub name: String,
    /// Another way to write it, which names its PMU.
    pub alias: String,
    /// What it is.
    pub category: Category,
    /// The PMU that counts it.
    pub pmu: String,
    /// The heading that it goes under.
    pub topic: String,
    /// One line.
    pub description: String,
    /// The vendor's full text, or a tracepoint's format.
    pub long_description: String,
    /// The terms that it stands for.
    pub encoding: String,
    /// What to multiply a count by, and the unit of the result.
    pub scale_unit: Option<(f64, String)>,
    /// Whether the vendor advises against it.
    pub deprecated: bool,
}

/// One argument of `list`.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Filter {
    Everything,
    Hardware,
    Cache,
    /// The `software` and `tool` PMUs' events.
    Software,
    Tracepoints,
    /// The named events that are not the kernel's generic ones, nor tracepoints.
    Pmu,
    Metrics,
    MetricGroups,
    Matching(Pattern),
}

impl Filter {
    /// A word that is no keyword is a glob. Without a colon it may match any part of a name.
    pub fn parse(word: &str) -> Result<Self, glob::PatternError> {
        Ok(match word {
            "hw" | "hardware" => Self::Hardware,
            "cache" | "hwcache" => Self::Cache,
            "sw" | "software" => Self::Software,
            "tracepoint" => Self::Tracepoints,
            "pmu" => Self::Pmu,
            "metric" | "metrics" => Self::Metrics,
            "metricgroup" | "metricgroups" => Self::MetricGroups,
            _ => {
                let mut glob: Vec<char> = match word.contains(':') {
                    true => word.chars().collect(),
                    false => format!("*{word}*").chars().collect(),
                };
                // Two stars in a row mean something else to the matcher.
                glob.dedup_by(|a, b| (*a, *b) == ('*', '*'));
                Self::Matching(Pattern::new(&String::from_iter(glob))?)
            }
        })
    }

    fn takes(&self, entry: &Entry) -> bool {
        match self {
            Self::Everything => true,
            Self::Hardware => entry.category == Category::Hardware,
            Self::Cache => entry.category == Category::Cache,
            Self::Software => matches!(entry.pmu.as_str(), "software" | "tool"),
            Self::Tracepoints => entry.category == Category::Tracepoint,
            Self::Pmu => entry.category == Category::Pmu && entry.pmu != "software",
            Self::Metrics | Self::MetricGroups => false,
            Self::Matching(_) => [&entry.name, &entry.alias, &entry.topic].iter().any(|it| self.matches(it)),
        }
    }

    fn matches(&self, name: &str) -> bool {
        let options = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
        match self {
            Self::Matching(pattern) => !name.is_empty() && pattern.matches_with(name, options),
            other => *other == Self::Everything,
        }
    }
}

/// How much to list.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// A glob for the PMUs whose events and metrics to keep.
    pub unit: Option<Pattern>,
    /// Whether to keep deprecated events.
    pub deprecated: bool,
    /// Whether each numbered unit of an uncore PMU has its own entries.
    pub every_unit: bool,
    /// Whether to read each tracepoint's id and format, which takes time.
    pub tracepoint_details: bool,
}

impl Scope {
    fn has(&self, pmu: &str) -> bool {
        self.unit.as_ref().is_none_or(|unit| unit.matches(pmu) || unit.matches(family(pmu)))
    }
}

/// What one filter selects.
#[derive(Debug, Default)]
pub struct Listing {
    /// By topic, then PMU, then name.
    pub events: Vec<Entry>,
    /// Metric groups by name, with those of their metrics that are to be shown.
    pub groups: BTreeMap<String, Vec<Metric>>,
    /// Metrics to show outside any group.
    pub metrics: Vec<Metric>,
    /// Why tracepoints that might have been selected are left out.
    pub no_tracepoints: Option<dwell_tracepoint::Error>,
}

impl Listing {
    /// Lists what a filter selects on a machine.
    pub fn new(pmus: &Pmus, filter: &Filter, scope: &Scope) -> Result<Self, Problem> {
        let mut listing = Self { events: named_events(pmus, scope)?, ..Self::default() };
        listing.events.retain(|entry| filter.takes(entry));
        if matches!(filter, Filter::Everything | Filter::Tracepoints | Filter::Matching(_))
            && scope.has("tracepoint")
        {
            match tracepoints(pmus, filter, scope) {
                Ok(entries) => listing.events.extend(entries),
                Err(error) => listing.no_tracepoints = Some(error),
            }
        }
        listing.events.sort_by(|a, b| (&a.topic, &a.pmu).cmp(&(&b.topic, &b.pmu)));
        if *filter == Filter::Everything && scope.unit.is_none() {
            listing.events.extend(forms(pmus)?);
        }
        let core = pmus.core()?;
        for metric in pmus.metrics()?.all() {
            let is_core = || core.iter().any(|pmu| scope.has(pmu.name()));
            if metric.pmu.as_deref().map_or_else(is_core, |pmu| scope.has(pmu)) {
                listing.add_metric(metric, filter);
            }
        }
        listing.metrics.sort_by(|a, b| a.groups.first().cmp(&b.groups.first()));
        Ok(listing)
    }

    fn add_metric(&mut self, metric: &Metric, filter: &Filter) {
        let is_named = filter.matches(&metric.name);
        if *filter == Filter::Metrics || is_named && metric.groups.is_empty() {
            self.metrics.push(metric.clone());
        }
        for group in &metric.groups {
            if *filter == Filter::MetricGroups {
                self.groups.entry(group.clone()).or_default();
            } else if is_named || filter.matches(group) {
                self.groups.entry(group.clone()).or_default().push(metric.clone());
            }
        }
    }
}

/// The PMUs to list, each with the name to show for it.
fn shown_pmus(pmus: &Pmus, every_unit: bool) -> Result<Vec<(&dyn Pmu, &str)>, Problem> {
    let mut all = pmus.all()?;
    all.retain(|pmu| !pmu.is_stand_in());
    let merges = |pmu: &dyn Pmu| {
        let is_sibling =
            |other: &&dyn Pmu| other.name() != pmu.name() && family(other.name()) == family(pmu.name());
        !every_unit && pmu.class() == Class::Uncore && all.iter().any(is_sibling)
    };
    let named = all.iter().map(|&pmu| (pmu, if merges(pmu) { family(pmu.name()) } else { pmu.name() }));
    Ok(named.collect())
}

fn named_events(pmus: &Pmus, scope: &Scope) -> Result<Vec<Entry>, Problem> {
    let (mut entries, mut seen) = (Vec::new(), HashSet::new());
    for (pmu, shown) in shown_pmus(pmus, scope.every_unit)? {
        if !scope.has(pmu.name()) {
            continue;
        }
        let mut aliases = pmu.aliases()?;
        aliases.retain(|it| (scope.deprecated || !it.deprecated) && seen.insert((shown, it.name.clone())));
        aliases.sort_by(|a, b| a.name.cmp(&b.name));
        entries.extend(aliases.into_iter().map(|alias| entry(pmu, shown, alias)));
    }
    Ok(entries)
}

fn entry(pmu: &dyn Pmu, shown: &str, alias: Alias) -> Entry {
    let generic = legacy::core_alias(&alias.name).filter(|_| pmu.class() == Class::Core);
    let (category, topic) = match (generic.map(|alias| alias.encoding), pmu.class()) {
        (Some(Encoding::Fixed { kind: kind::CACHE, .. }), _) => (Category::Cache, "legacy cache"),
        (Some(_), _) => (Category::Hardware, "legacy hardware"),
        (None, Class::Hwmon) => (Category::Pmu, "hwmon"),
        (None, _) if matches!(shown, "software" | "tool") => (Category::Pmu, shown),
        (None, _) => (Category::Pmu, alias.topic.as_str()),
    };
    let terms = match (&alias.encoding, category) {
        (Encoding::Terms(terms), _) => terms.clone(),
        (Encoding::Fixed { .. }, Category::Hardware | Category::Cache) => alias.name.clone(),
        (Encoding::Fixed { config: config @ ..10, .. }, _) => format!("config={config}"),
        (Encoding::Fixed { config, .. }, _) => format!("config={config:#x}"),
    };
    let blanks = terms.split(',').filter(|term| term.ends_with("=?")).map(|term| format!(",{term}"));
    let qualified = format!("{shown}/{}{}/", alias.name, String::from_iter(blanks));
    let (name, other_name) = match (topic.is_empty(), pmu.class()) {
        (false, _) => (alias.name, String::new()),
        (true, Class::Core) => (alias.name, qualified),
        (true, _) => (qualified, String::new()),
    };
    Entry {
        name,
        alias: other_name,
        category,
        pmu: shown.into(),
        topic: topic.into(),
        description: alias.description,
        long_description: alias.long_description,
        encoding: format!("{shown}/{terms}/"),
        scale_unit: (alias.scale != 1.0).then_some((alias.scale, alias.unit)),
        deprecated: alias.deprecated,
    }
}

fn tracepoints(pmus: &Pmus, filter: &Filter, scope: &Scope) -> Result<Vec<Entry>, dwell_tracepoint::Error> {
    let tracefs = pmus.tracefs()?;
    let mut entries = Vec::new();
    for point in tracefs.list()? {
        let name = format!("{}:{}", point.system, point.name);
        let mut entry =
            Entry { name, category: Category::Tracepoint, pmu: "tracepoint".into(), ..Entry::default() };
        if !filter.takes(&entry) {
            continue;
        }
        if scope.tracepoint_details {
            entry.encoding = format!("tracepoint/config={:#x}/", tracefs.id(&point.system, &point.name)?);
            entry.long_description = tracefs.format_text(&point.system, &point.name)?.replace('\t', " ");
        }
        entries.push(entry);
    }
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(entries)
}

/// How to write the events that have no names.
fn forms(pmus: &Pmus) -> Result<Vec<Entry>, Problem> {
    let form = |name: String, category| Entry { name, category, ..Entry::default() };
    let mut forms = vec![form("rNNN".into(), Category::RawForm)];
    for (pmu, shown) in shown_pmus(pmus, false)? {
        let formats = pmu.term_formats()?;
        let terms = formats.iter().map(|format| match format.max() {
            1 => format.name.clone(),
            max @ ..1024 => format!("{}=0..{max}", format.name),
            max => format!("{}=0..{max:#x}", format.name),
        });
        if !formats.is_empty() {
            forms.push(form(
                format!("{shown}/{}/modifier", Vec::from_iter(terms).join(",")),
                Category::RawForm,
            ));
        }
    }
    forms.dedup();
    forms.push(form("mem:<addr>[/len][:access]".into(), Category::BreakpointForm));
    Ok(forms)
}
