//! The terms that every event takes, whatever its PMU.

use dwell_format::{AttrFlags, BranchSampleType};

use crate::error::{Located, Problem};
use crate::pmu::parse_cpu_list;
use crate::syntax::{Term, parse_number};
use crate::{Event, Pmus};

/// The names of the terms handled here, for suggestions.
pub(crate) const NAMES: &str = "config config1 config2 config3 config4 name period freq time call-graph \
    stack-size max-stack nr inherit no-inherit overwrite no-overwrite branch_type percore metric-id cpu \
    aux-output aux-action aux-sample-size";

/// The kernel takes a stack copy's size in 16 bits, as a multiple of 8.
const MAX_STACK_SIZE: u64 = 65528;

/// A value of the `call-graph` term.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallGraph {
    /// `no`
    None,
    /// `fp`
    FramePointers,
    /// `dwarf`
    Dwarf,
    /// `lbr`
    Lbr,
    /// `unwind`
    Unwind,
}

/// One event's own settings. `None` leaves the choice to the command.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    /// `name`, which is also the event's name.
    pub name: Option<String>,
    /// `period`. The later of this and `freq` clears the other.
    pub period: Option<u64>,
    /// `freq`
    pub freq: Option<u64>,
    /// `time`: whether samples have timestamps.
    pub time: Option<bool>,
    /// `call-graph`
    pub call_graph: Option<CallGraph>,
    /// `stack-size`, rounded up to a multiple of 8.
    pub stack_size: Option<u32>,
    /// `max-stack`
    pub max_stack: Option<u16>,
    /// `nr`: stop after so many samples.
    pub max_samples: Option<u64>,
    /// `inherit` or `no-inherit`
    pub inherit: Option<bool>,
    /// `overwrite` or `no-overwrite`
    pub overwrite: Option<bool>,
    /// `branch_type`, which is empty for `no`.
    pub branch_type: Option<BranchSampleType>,
    /// `percore`: add up the threads of each core.
    pub per_core: bool,
    /// `metric-id`: the name by which a metric refers to the event.
    pub metric_id: Option<String>,
    /// `cpu`, in rising order.
    pub cpus: Option<Vec<u32>>,
    /// Terms that start with `@`, without it.
    pub driver_config: Vec<String>,
}

impl Term<'_> {
    /// A term with no value means 1.
    fn value_text(&self) -> &str {
        self.value.map_or("1", |value| value.text)
    }

    pub(crate) fn bad_value(&self, expected: impl Into<String>) -> Located {
        let value = self.value.map_or("", |value| value.text).into();
        let problem = Problem::BadValue { term: self.name.text.into(), value, expected: expected.into() };
        problem.at(self.value.unwrap_or(self.name).offset)
    }

    pub(crate) fn number(&self, least: u64, most: u64) -> Result<u64, Located> {
        let number = parse_number(self.value_text()).filter(|number| (least..=most).contains(number));
        number.ok_or_else(|| self.bad_value(format!("a number from {least} to {most}")))
    }

    fn flag(&self) -> Result<bool, Located> {
        Ok(self.number(0, 1)? == 1)
    }

    fn text(&self) -> Result<String, Located> {
        self.value.map(|value| value.text.into()).ok_or_else(|| self.bad_value("a name"))
    }

    fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, Located> {
        let chosen = choices.iter().find(|(name, _)| *name == self.value_text()).map(|&(_, value)| value);
        let names = || choices.iter().map(|&(name, _)| name).collect::<Vec<_>>().join(", ");
        chosen.ok_or_else(|| self.bad_value(format!("one of {}", names())))
    }
}

/// Applies a term to an event, and says whether it is one of those that every event takes.
pub(crate) fn apply(term: &Term<'_>, event: &mut Event, pmus: &Pmus) -> Result<bool, Located> {
    let (attr, terms) = (&mut event.attr, &mut event.terms);
    match term.name.text {
        "config" => attr.config = term.number(0, u64::MAX)?,
        "config1" => attr.config1 = term.number(0, u64::MAX)?,
        "config2" => attr.config2 = term.number(0, u64::MAX)?,
        "config3" => attr.config3 = term.number(0, u64::MAX)?,
        "config4" => attr.config4 = term.number(0, u64::MAX)?,
        "name" => terms.name = Some(term.text()?),
        "period" => (terms.period, terms.freq) = (Some(term.number(0, i64::MAX as u64)?), None),
        "freq" => (terms.period, terms.freq) = (None, Some(term.number(0, i64::MAX as u64)?)),
        "time" => terms.time = Some(term.flag()?),
        "call-graph" => {
            use CallGraph::{Dwarf, FramePointers, Lbr, Unwind};
            let modes = [
                ("fp", FramePointers),
                ("dwarf", Dwarf),
                ("lbr", Lbr),
                ("unwind", Unwind),
                ("no", CallGraph::None),
            ];
            terms.call_graph = Some(term.choice(&modes)?);
        }
        "stack-size" => terms.stack_size = Some(term.number(1, MAX_STACK_SIZE)?.next_multiple_of(8) as u32),
        "max-stack" => terms.max_stack = Some(term.number(0, u16::MAX.into())? as u16),
        "nr" => terms.max_samples = Some(term.number(0, u64::MAX)?),
        "inherit" => terms.inherit = Some(term.flag()?),
        "no-inherit" => terms.inherit = Some(!term.flag()?),
        "overwrite" => terms.overwrite = Some(term.flag()?),
        "no-overwrite" => terms.overwrite = Some(!term.flag()?),
        "branch_type" => terms.branch_type = Some(branch_type(term)?),
        "percore" => terms.per_core = term.flag()?,
        "metric-id" => terms.metric_id = Some(term.text()?),
        "cpu" => {
            let of_pmu = |name: &str| pmus.find(name).ok()??.cpus().map(<[u32]>::to_vec);
            let given =
                term.value.and_then(|value| parse_cpu_list(value.text).or_else(|| of_pmu(value.text)));
            let cpus = terms.cpus.get_or_insert_default();
            cpus.extend(
                given
                    .ok_or_else(|| term.bad_value("a CPU, a range of them, or a PMU that lists its CPUs"))?,
            );
            cpus.sort_unstable();
            cpus.dedup();
        }
        "aux-output" => attr.flags.set(AttrFlags::AUX_OUTPUT, term.flag()?),
        "aux-action" => attr.aux_action = term.choice(&[("start-paused", 1), ("pause", 2), ("resume", 4)])?,
        "aux-sample-size" => attr.aux_sample_size = term.number(0, u32::MAX.into())? as u32,
        name => {
            let Some(setting) = name.strip_prefix('@') else { return Ok(false) };
            terms
                .driver_config
                .push(term.value.map_or(setting.into(), |value| format!("{setting}={}", value.text)));
        }
    }
    Ok(true)
}

fn branch_type(term: &Term<'_>) -> Result<BranchSampleType, Located> {
    if term.value_text() == "no" {
        return Ok(BranchSampleType::empty());
    }
    branch_filter(term.value_text())
        .ok_or_else(|| term.bad_value("no, or branch filters such as any, any_call or cond"))
}

/// Parses a list such as `any_call,u`. With privilege levels alone, any branch is taken.
pub fn branch_filter(text: &str) -> Option<BranchSampleType> {
    use BranchSampleType as Branch;
    let one = |name: &str| match name {
        "u" => Some(Branch::USER),
        "k" => Some(Branch::KERNEL),
        "any_ret" => Some(Branch::ANY_RETURN),
        "ind_jmp" => Some(Branch::IND_JUMP),
        "stack" => Some(Branch::CALL_STACK),
        "save_type" => Some(Branch::TYPE_SAVE),
        "priv" => Some(Branch::PRIV_SAVE),
        "counter" => Some(Branch::COUNTERS),
        _ => Branch::from_name(&name.to_ascii_uppercase()),
    };
    let filter = text.split(',').map(one).collect::<Option<Branch>>()?;
    let levels = Branch::USER | Branch::KERNEL | Branch::HV;
    Some(if levels.contains(filter) { filter | Branch::ANY } else { filter })
}
