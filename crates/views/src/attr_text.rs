//! An event's attributes, as `evlist -v` and the header show them.

use dwell_format::attr::kind;
use dwell_format::features::PmuMappings;
use dwell_format::{Attr, AttrFlags, Event, Feature, Features, SampleType};
use dwell_tracepoint::{Format, TracingData};

use crate::plain::{Hex, Plain, joined};

const HARDWARE: &str = "CPU_CYCLES INSTRUCTIONS CACHE_REFERENCES CACHE_MISSES BRANCH_INSTRUCTIONS \
    BRANCH_MISSES BUS_CYCLES STALLED_CYCLES_FRONTEND STALLED_CYCLES_BACKEND REF_CPU_CYCLES";
const SOFTWARE: &str = "CPU_CLOCK TASK_CLOCK PAGE_FAULTS CONTEXT_SWITCHES CPU_MIGRATIONS PAGE_FAULTS_MIN \
    PAGE_FAULTS_MAJ ALIGNMENT_FAULTS EMULATION_FAULTS DUMMY BPF_OUTPUT CGROUP_SWITCHES";
/// The fields of a sample, in the order in which perf lists them.
const SAMPLE_FIELDS: &str = "IP TID TIME ADDR READ CALLCHAIN ID CPU PERIOD STREAM_ID RAW BRANCH_STACK \
    REGS_USER STACK_USER IDENTIFIER REGS_INTR DATA_SRC WEIGHT PHYS_ADDR AUX CGROUP DATA_PAGE_SIZE \
    CODE_PAGE_SIZE WEIGHT_STRUCT TRANSACTION";

/// What a recording says that the numbers in its attrs stand for.
///
/// perf asks the machine that it runs on, which may number its PMUs and tracepoints otherwise.
#[derive(Default)]
pub struct Names {
    pmus: PmuMappings,
    tracing: Option<TracingData>,
}

impl Names {
    /// A section that is damaged gives no names.
    pub fn new(features: &Features) -> Self {
        Self {
            pmus: features.get().ok().flatten().unwrap_or_default(),
            tracing: features.bytes(Feature::TRACING_DATA).and_then(|bytes| TracingData::parse(bytes).ok()),
        }
    }

    /// The format of an event that is a tracepoint.
    pub fn format(&self, attr: &Attr) -> Option<&Format> {
        self.tracing.as_ref().filter(|_| attr.kind == kind::TRACEPOINT)?.format(attr.config)
    }

    /// An event's name, which is made from its attr if the recording gives it none.
    pub fn of(&self, event: &Event) -> String {
        match self.format(&event.attr) {
            _ if !event.name.is_empty() => event.name.clone(),
            Some(format) => format!("{}:{}", format.system, format.name),
            None => dwell_events::name_of(&event.attr),
        }
    }

    /// The fields that are set, with `equals` between each one's name and value.
    pub fn describe(&self, attr: &Attr, equals: &str) -> String {
        let glossed = |number: String, meaning: Option<String>| match meaning {
            Some(meaning) => format!("{number} ({})", Plain(meaning)),
            None => number,
        };
        let mut fields = vec![("type".to_owned(), glossed(attr.kind.to_string(), self.kind(attr.kind)))];
        let mut add = |name: &str, value: String| {
            if !value.is_empty() {
                fields.push((name.to_lowercase(), value));
            }
        };
        let decimal = |value: u64| if value == 0 { String::new() } else { value.to_string() };
        let hex = |value: u64| if value == 0 { String::new() } else { format!("{value:#x}") };

        add("size", decimal(attr.size.into()));
        add("config", glossed(Hex(attr.config).to_string(), self.config(attr)));
        add("{ sample_period, sample_freq }", decimal(attr.sample_period));
        let is_sampled =
            |name: &&str| SampleType::from_name(name).is_some_and(|it| attr.sample_type.contains(it));
        add("sample_type", joined(SAMPLE_FIELDS.split(' ').filter(is_sampled), "|"));
        add("read_format", joined(attr.read_format.iter_names().map(|it| it.0), "|"));
        for (name, flag) in AttrFlags::all().iter_names() {
            add(name, decimal(attr.flags.contains(flag).into()));
            if flag == AttrFlags::WATERMARK {
                add("precise_ip", decimal(attr.precise_ip.into()));
            }
        }
        add("{ wakeup_events, wakeup_watermark }", decimal(attr.wakeup.into()));
        add("bp_type", decimal(attr.bp_type.into()));
        add("{ bp_addr, config1 }", hex(attr.config1));
        add("{ bp_len, config2 }", hex(attr.config2));
        add("branch_sample_type", joined(attr.branch_sample_type.iter_names().map(|it| it.0), "|"));
        add("sample_regs_user", hex(attr.sample_regs_user));
        add("sample_stack_user", decimal(attr.sample_stack_user.into()));
        add("clockid", if attr.clockid == 0 { String::new() } else { attr.clockid.to_string() });
        add("sample_regs_intr", hex(attr.sample_regs_intr));
        add("aux_watermark", decimal(attr.aux_watermark.into()));
        add("sample_max_stack", decimal(attr.sample_max_stack.into()));
        add("aux_sample_size", decimal(attr.aux_sample_size.into()));
        add("sig_data", decimal(attr.sig_data));
        for (bit, name) in ["aux_start_paused", "aux_pause", "aux_resume"].into_iter().enumerate() {
            add(name, decimal((attr.aux_action >> bit & 1).into()));
        }
        add("config3", hex(attr.config3));
        add("config4", hex(attr.config4));
        joined(fields.iter().map(|(name, value)| format!("{name}{equals}{value}")), ", ")
    }

    fn kind(&self, number: u32) -> Option<String> {
        let fixed = word("HARDWARE SOFTWARE TRACEPOINT HW_CACHE RAW BREAKPOINT", number.into());
        let fixed = fixed.map(|name| format!("PERF_TYPE_{name}"));
        let pmu = self.pmus.name_of(number).map(String::from);
        if number == kind::RAW { pmu.or(fixed) } else { fixed.or(pmu) }
    }

    fn config(&self, attr: &Attr) -> Option<String> {
        let [cache, operation, result, ..] = attr.config.to_le_bytes().map(u64::from);
        let generic = match attr.kind {
            kind::SOFTWARE => return Some(format!("PERF_COUNT_SW_{}", word(SOFTWARE, attr.config)?)),
            kind::TRACEPOINT => return self.format(attr).map(|it| format!("{}:{}", it.system, it.name)),
            kind::HARDWARE => format!("PERF_COUNT_HW_{}", word(HARDWARE, attr.config & 0xffff_ffff)?),
            kind::CACHE => format!(
                "PERF_COUNT_HW_CACHE_RESULT_{} | PERF_COUNT_HW_CACHE_OP_{} | PERF_COUNT_HW_CACHE_{}",
                word("ACCESS MISS", result)?,
                word("READ WRITE PREFETCH", operation)?,
                word("L1D L1I LL DTLB ITLB BPU NODE", cache)?,
            ),
            _ => return None,
        };
        // The high half names the PMU on a hybrid machine.
        let pmu =
            Some((attr.config >> 32) as u32).filter(|&pmu| pmu != 0).and_then(|pmu| self.pmus.name_of(pmu));
        Some(pmu.map(|pmu| format!("{pmu}/{generic}/")).unwrap_or(generic))
    }
}

/// The word at `index` of a list with spaces.
pub(crate) fn word(list: &'static str, index: u64) -> Option<&'static str> {
    list.split(' ').nth(usize::try_from(index).ok()?)
}
