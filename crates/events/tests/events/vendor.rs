//! Vendor events in perf's JSON format.

use dwell_events::Pmus;

use crate::machines::{Machine, event, events};

const PIPELINE: &str = r#"[
  {"EventName": "UOPS.STALLS", "EventCode": "0xae", "UMask": "0x1", "CounterMask": "1", "Invert": "1",
   "SampleAfterValue": "2000003", "BriefDescription": "Stalled cycles", "Unit": "cpu_core"},
  {"EventName": "LOADS.SLOW", "EventCode": "0xcd, 0xce", "MSRIndex": "0x3F6", "MSRValue": "0x80", "Unit": "cpu_core"},
  {"EventName": "INST_RETIRED.ANY", "UMask": "0x1"},
  {"EventName": "UNC_M.READS", "EventCode": "0x22", "Unit": "iMC", "PerPkg": "1", "ScaleUnit": "64Bytes"},
  {"ArchStdEvent": "COMMON", "BriefDescription": "Refined"},
  {"MetricName": "ipc", "MetricExpr": "instructions / cycles"}
]"#;

fn with_events(machine: &Machine, cpu_id: &str) -> Pmus {
    machine.write(
        "json/mapfile.csv",
        "Family-model,Version,Filename,EventType\nMaker-6-(97|9[[:xdigit:]]),v1,lake,core",
    );
    machine.write(
        "json/common.json",
        r#"[{"EventName": "COMMON", "EventCode": "0x11", "BriefDescription": "Plain"}]"#,
    );
    machine.write("json/lake/pipeline.json", PIPELINE);
    machine.pmus().with_vendor_events(machine.root().join("json"), Some(cpu_id.into()))
}

#[test]
fn events_reach_their_pmus() {
    let machine = Machine::intel_hybrid();
    let pmus = with_events(&machine, "Maker-6-9A-3");
    let stalls = event(&pmus, "UOPS.STALLS:u");
    assert_eq!((stalls.attr.kind, stalls.attr.config), (4, 0x0180_01ae));
    assert_eq!((stalls.default_period, stalls.terms.period), (Some(2000003), None));
    let slow = event(&pmus, "cpu_core/loads.slow/").attr;
    assert_eq!((slow.config, slow.config1), (0xcd, 0x80));

    let encodings =
        |text| events(&pmus, text).iter().map(|it| (it.attr.kind, it.attr.config)).collect::<Vec<_>>();
    assert_eq!(encodings("inst_retired.any,common"), [(10, 0xc0), (4, 0xc0), (10, 0x11), (4, 0x11)]);
    assert_eq!(encodings("unc_m.reads"), [(20, 0x22), (21, 0x22)]);
    let reads = event(&pmus, "uncore_imc_1/unc_m.reads/");
    assert_eq!((reads.scale, reads.unit.as_str(), reads.per_package), (64.0, "Bytes", true));

    let common = pmus.find("cpu_atom").unwrap().unwrap().alias("common").unwrap().unwrap();
    assert_eq!((common.description.as_str(), common.topic.as_str()), ("Refined", "pipeline"));
}

#[test]
fn another_cpus_events_are_unknown() {
    let machine = Machine::intel_hybrid();
    let error = with_events(&machine, "Maker-6-9A7-3").parse("uops.stalls").unwrap_err();
    assert!(error.to_string().starts_with("unknown event"), "{error}");
}

#[test]
fn a_damaged_file_is_named_when_it_is_needed() {
    let machine = Machine::intel_hybrid();
    let pmus = with_events(&machine, "Maker-6-97");
    for (text, cause) in [("[{", "line 2"), (r#"[{"EventName": "X", "UMask": "many"}]"#, "X has a bad UMask")]
    {
        machine.write("json/lake/cache.json", text);
        assert!(pmus.parse("cycles,cs,r1a8").is_ok());
        let error = pmus.parse("uops.stalls").unwrap_err().to_string();
        assert!(error.contains("cache.json") && error.contains(cause), "{error}");
    }
}
