//! What parsed events hold beyond their attrs.

use dwell_events::{CallGraph, Class, Pmus, Sensor, Source, Terms, ToolEvent, name_of};
use dwell_format::{Attr, AttrFlags, BranchSampleType};

use crate::machines::{Machine, event, events};

fn groups(pmus: &Pmus, text: &str) -> Vec<String> {
    let names = |events: Vec<dwell_events::Event>| {
        events.into_iter().map(|event| event.unique_name).collect::<Vec<_>>()
    };
    pmus.parse(text).unwrap().into_iter().map(|group| names(group.events).join(" ")).collect()
}

#[test]
fn terms_stay_with_their_event() {
    let machine = Machine::intel_hybrid();
    let text = "cs/freq=9,period=0x10,call-graph=dwarf,stack-size=100,max-stack=3,time=0,no-inherit,overwrite,nr=2,\
        branch_type=any_call,percore,cpu=cpu_atom,cpu=4-5,@sink=etr,name='a,b/c:d'/S,faults";
    let [first, second] = events(&machine.pmus(), text).try_into().unwrap();
    let expected = Terms {
        name: Some("a,b/c:d".into()),
        period: Some(16),
        time: Some(false),
        call_graph: Some(CallGraph::Dwarf),
        stack_size: Some(104),
        max_stack: Some(3),
        max_samples: Some(2),
        inherit: Some(false),
        overwrite: Some(true),
        branch_type: Some(BranchSampleType::ANY_CALL),
        per_core: true,
        cpus: Some(vec![1, 4, 5]),
        driver_config: vec!["sink=etr".into()],
        ..Terms::default()
    };
    assert_eq!((first.name.as_str(), &first.terms, &first.cpus), ("a,b/c:d", &expected, &expected.cpus));
    assert!(first.modifiers.sample_read && !second.modifiers.sample_read);
    assert_eq!(second.terms, Terms::default());
}

#[test]
fn a_term_replaces_the_named_events_own() {
    let machine = Machine::intel_hybrid();
    assert_eq!(event(&machine.pmus(), "cpu_core/ldlat=30,mem-loads/").attr.config1, 30);
}

#[test]
fn groups_split_by_pmu() {
    let machine = Machine::intel_hybrid();
    let pmus = machine.pmus();
    assert_eq!(
        groups(&pmus, "{cycles,cs,instructions}"),
        ["cpu_atom/cycles/ software/cs/ cpu_atom/instructions/", "cpu_core/cycles/ cpu_core/instructions/"]
    );
    assert_eq!(groups(&pmus, "{cycles:X}"), ["cpu_atom/cycles/X cpu_core/cycles/X"]);
    assert_eq!(groups(&pmus, "{topdown-retiring,slots}"), ["cpu_core/slots/ cpu_core/topdown-retiring/"]);
    assert_eq!(groups(&pmus, "r3c"), ["cpu_atom/r3c/", "cpu_core/r3c/"]);
    for group in pmus.parse("named{cycles,instructions}:DW").unwrap() {
        assert_eq!(group.name.as_deref(), Some("named"));
        let pinned: Vec<_> =
            group.events.iter().map(|event| event.attr.flags.contains(AttrFlags::PINNED)).collect();
        assert_eq!(pinned, [true, false]);
        assert!(group.events.iter().all(|event| event.modifiers.weak));
    }
}

#[test]
fn generic_events_name_their_pmu_on_a_hybrid_machine() {
    let machine = Machine::intel_hybrid();
    let found = events(&machine.pmus(), "branch-misses,cpu_core/LLC-loads/");
    let summary: Vec<_> = found.into_iter().map(|event| (event.attr.config, event.cpus.unwrap())).collect();
    assert_eq!(summary, [(10 << 32 | 5, vec![1]), (4 << 32 | 5, vec![0]), (4 << 32 | 2, vec![0])]);
}

#[test]
fn uncore_events_have_units_and_cpus() {
    let machine = Machine::intel_hybrid();
    let both = events(&machine.pmus(), "imc/cas/");
    assert_eq!(both.iter().map(|event| &event.pmu).collect::<Vec<_>>(), ["uncore_imc_0", "uncore_imc_1"]);
    for event in both {
        assert_eq!((event.name.as_str(), event.unit.as_str(), event.scale), ("imc/cas/", "MiB", 6.25e-5));
        assert_eq!((event.class, event.cpus), (Class::Uncore, Some(vec![0])));
    }
}

#[test]
fn tracepoints_take_globs_terms_and_modifiers() {
    let machine = Machine::bare();
    let pmus = machine.pmus();
    let found = events(&pmus, "s*:sched_*/max-stack=4/k, irq:hup:u ,irq:hup");
    let summary: Vec<_> =
        found.iter().map(|it| (it.name.as_str(), it.attr.config, it.terms.max_stack)).collect();
    let expected = [
        ("sched:sched_switch", 300, Some(4)),
        ("sched:sched_wakeup", 301, Some(4)),
        ("irq:hup", 302, None),
        ("irq:hup", 302, None),
    ];
    assert_eq!(summary, expected);
    assert!(found.iter().all(|event| event.has_payload() && event.default_period == Some(1)));
    assert_eq!(
        found.iter().map(|event| event.modifiers.has_privilege_level()).collect::<Vec<_>>(),
        [true, true, true, false]
    );
}

#[test]
fn tool_and_hwmon_events_cannot_be_sampled() {
    let machine = Machine::intel_hybrid();
    let pmus = machine.pmus();
    for text in ["user_time", "tool/user_time/", "tool/config=2/"] {
        assert_eq!(event(&pmus, text).source, Source::Tool(ToolEvent::UserTime));
    }
    let input = machine.root().join("class/hwmon/hwmon3/temp1_input");
    for text in ["temp1", "temp_package_id_0", "hwmon_coretemp/temp1/"] {
        let sensor = event(&pmus, text);
        assert_eq!((&sensor.source, sensor.scale), (&Source::Sensor(Sensor { input: input.clone() }), 1e-3));
    }
    let mixed = events(&pmus, "{cs,duration_time,temp1}");
    assert_eq!(mixed.iter().map(|event| event.can_sample()).collect::<Vec<_>>(), [true, false, false]);
}

#[test]
fn hardware_names_parse_where_there_is_no_pmu() {
    let machine = Machine::bare();
    let cycles = event(&machine.pmus(), "cycles:P");
    assert_eq!((cycles.name.as_str(), cycles.attr.kind, cycles.modifiers.precise_max), ("cycles:P", 0, true));
}

#[test]
fn software_events_read_nothing() {
    let machine = Machine::bare();
    machine.pmu("cpu", &[("type", "junk")]);
    assert_eq!(events(&machine.pmus(), "cs:u,task-clock/period=5/,duration_time").len(), 3);
    assert!(machine.pmus().parse("cycles").unwrap_err().to_string().contains("cpu/type: expected a number"));
}

#[test]
fn every_listed_event_parses() {
    let machine = Machine::intel_hybrid();
    let pmus = machine.pmus();
    let mut count = 0;
    for pmu in pmus.all().unwrap() {
        for alias in pmu.aliases().unwrap() {
            let parsed = event(&pmus, &format!("{}/{}/", pmu.name(), alias.name));
            assert_eq!((parsed.pmu.as_str(), parsed.unit), (pmu.name(), alias.unit));
            count += 1;
        }
    }
    assert!(count > 100);
}

#[test]
fn attrs_that_perf_cannot_name_have_names() {
    let attrs = [Attr::new(1, 10), Attr::new(1, 11), Attr::new(0, 10 << 32 | 1)];
    assert_eq!(attrs.each_ref().map(name_of), ["bpf-output", "cgroup-switches", "instructions"]);
}
