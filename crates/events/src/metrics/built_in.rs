//! The metrics that need only generic events, and so exist on every machine.

use super::{DEFAULT_GROUPS, Metric};

/// Nanoseconds on a CPU, whether CPUs or tasks are counted.
const CPU_TIME: &str =
    r"(software@cpu\-clock\,name\=cpu\-clock@ if #target_cpu else software@task\-clock\,name\=task\-clock@)";
const CYCLES: &str = r"cpu\-cycles";
const FRONT: &str = r"stalled\-cycles\-frontend";
const BACK: &str = r"stalled\-cycles\-backend";

/// The `-d` level, the name, the misses, the accesses, and what is accessed.
const MISS_RATES: [(usize, &str, &str, &str, &str); 7] = [
    (0, "branch_miss_rate", "branch-misses", "branches", "branch predictions"),
    (1, "l1d_miss_rate", "L1-dcache-load-misses", "L1-dcache-loads", "loads from the level 1 data cache"),
    (1, "llc_miss_rate", "LLC-load-misses", "LLC-loads", "loads from the last-level cache"),
    (2, "dtlb_miss_rate", "dTLB-load-misses", "dTLB-loads", "lookups in the data TLB"),
    (2, "itlb_miss_rate", "iTLB-load-misses", "iTLB-loads", "lookups in the instruction TLB"),
    (2, "l1i_miss_rate", "L1-icache-load-misses", "L1-icache-loads", "level 1 instruction fetches"),
    (3, "l1_prefetch_miss_rate", "L1-dcache-prefetch-misses", "L1-dcache-prefetches", "level 1 prefetches"),
];

/// The name, the software event, the unit, and what happens.
const RATES: [(&str, &str, &str, &str); 3] = [
    ("cs_per_second", "context-switches", "1cs/sec", "a CPU changes task"),
    ("migrations_per_second", "cpu-migrations", "1migrations/sec", "a task moves to another CPU"),
    ("page_faults_per_second", "page-faults", "1faults/sec", "a page fault is taken"),
];

pub(super) fn metrics() -> Vec<Metric> {
    let mut all = vec![
        metric("CPUs_utilized", format!("{CPU_TIME} / (duration_time * 1e9)"), "1CPUs")
            .about("How many CPUs were busy, on average"),
        metric("branch_frequency", format!("branches / {CPU_TIME}"), "1000M/sec")
            .about("Millions of branches in a second of CPU time"),
        metric("cycles_frequency", format!("{CYCLES} / {CPU_TIME}"), "1GHz")
            .about("The clock rate while on a CPU"),
        metric("insn_per_cycle", format!("instructions / {CYCLES}"), "1instructions")
            .about("How many instructions finish in a cycle")
            .notable("< 1"),
        metric("frontend_cycles_idle", stalled_share(FRONT), "")
            .about("The share of cycles spent waiting for instructions")
            .notable("> 0.1"),
        metric("backend_cycles_idle", stalled_share(BACK), "")
            .about("The share of cycles spent waiting for data or an execution unit")
            .notable("> 0.2"),
        metric("stalled_cycles_per_instruction", stalls_per_instruction(), "")
            .about("Cycles lost for each instruction, at whichever end of the pipeline loses more"),
    ];
    all.extend(RATES.map(|(name, event, unit, what)| {
        let event = escape(event);
        metric(name, format!(r"software@{event}\,name\={event}@ * 1e9 / {CPU_TIME}"), unit)
            .about(&format!("How often {what} in a second of CPU time"))
    }));
    all.extend(MISS_RATES.map(|(level, name, misses, accesses, what)| {
        Metric {
            groups: vec![DEFAULT_GROUPS[level].into()],
            ..metric(name, format!("{} / {}", escape(misses), escape(accesses)), "100%")
                .about(&format!("The share of {what} that miss"))
                .notable("> 0.05")
        }
    }));
    all
}

fn escape(event: &str) -> String {
    event.replace('-', r"\-")
}

fn stalled_share(stalls: &str) -> String {
    format!("({stalls} / {CYCLES} if has_event({stalls}) else 0)")
}

fn stalls_per_instruction() -> String {
    let either = |stalls: &str, otherwise: &str| {
        format!("({stalls} / instructions if has_event({stalls}) else {otherwise})")
    };
    let one = either(FRONT, &either(BACK, "0"));
    format!("(max({FRONT}, {BACK}) / instructions if has_event({FRONT}) & has_event({BACK}) else {one})")
}

fn metric(name: &str, expression: String, scale_unit: &str) -> Metric {
    Metric {
        name: name.into(),
        groups: vec![DEFAULT_GROUPS[0].into()],
        expression,
        scale_unit: scale_unit.into(),
        ..Metric::default()
    }
}

impl Metric {
    fn about(self, description: &str) -> Self {
        Self { description: description.into(), ..self }
    }

    fn notable(self, comparison: &str) -> Self {
        Self { threshold: format!("{} {comparison}", self.name), ..self }
    }
}
