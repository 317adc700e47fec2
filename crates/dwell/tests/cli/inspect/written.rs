//! Recordings from dwell's writer, for what this machine can't record.

use dwell_format::{Body, BranchSampleType, ByteOrder, Kind, Lineage, Misc, Nanos, Task, WriteOptions};

use super::showcase::{SAMPLES, Showcase};
use super::{count_of, same_as_perf};
use crate::support::{MadeUp, Sandbox};

const TASK: Task = Task::new(5, 5);

#[test]
fn perf_reads_a_big_endian_file_as_its_little_endian_twin() {
    let (_, sandbox) = (need!(reference_perf), Sandbox::new());
    let showcase = Showcase::new("x86_64", BranchSampleType::ANY);
    showcase.save(&sandbox.path("little"), false, WriteOptions::default());
    showcase.save(
        &sandbox.path("big"),
        false,
        WriteOptions { order: ByteOrder::Big, ..WriteOptions::default() },
    );
    assert_eq!(sandbox.run("head -c 8 big").out, "2ELIFREP");

    let fields =
        "comm,pid,tid,cpu,time,period,event,addr,ip,dso,brstack,uregs,weight,phys_addr,data_page_size";
    let script = format!("script -G -F {fields} --show-task-events --show-mmap-events");
    // perf forgets to turn a mapping's rights and the mask of interrupt registers, and turns `precise_ip` wrongly.
    let mistakes = r"s/]: [-r][-w][-x]p /]: /; s/(sample_regs_intr|precise_ip)[ =:]+\w+//g";
    let shown = |tool: &str, command: &str, file: &str| {
        let edits = if tool == "perf" { mistakes } else { "" };
        sandbox.run(&format!("{tool} {command} -i {file} | sed -E '/^# captured/d; {edits}'")).out
    };
    for command in [script.as_str(), "report --header-only", "evlist -v", "report --stats"] {
        let expected = shown("perf", command, "little");
        assert_eq!(shown("perf", command, "big"), expected);
        assert_eq!(shown("dwell", command, "big"), shown("dwell", command, "little"));
    }
    assert_eq!(count_of("SAMPLE", &same_as_perf(&sandbox, "report --stats -i big", "")), SAMPLES);
    same_as_perf(&sandbox, "script -G -F comm,tid,cpu,time,period,ip,dso -i big", "");
}

#[test]
fn every_field_of_a_sample_is_dumped_as_by_perf() {
    let (_, sandbox) = (need!(reference_perf), Sandbox::new());
    let (any, calls) = (BranchSampleType::ANY | BranchSampleType::HW_INDEX, BranchSampleType::CALL_STACK);
    for (architecture, branches) in [("x86_64", any), ("x86_64", calls), ("aarch64", any), ("armv7l", any)] {
        Showcase::new(architecture, branches).save(
            &sandbox.path("perf.data"),
            false,
            WriteOptions::default(),
        );
        let dump = same_as_perf(&sandbox, "report -D", "");
        assert_eq!(dump.matches("... sample_read:").count() as u64, SAMPLES);
    }
}

#[test]
fn an_unknown_record_is_dumped_and_counted() {
    let sandbox = Sandbox::new();
    let unknown = Body::Other { kind: Kind(200), payload: b"tomorrow" };
    MadeUp::new().record(TASK, Misc::NONE, unknown).sample(TASK, 1).save(&sandbox.path("perf.data"));
    let dump = sandbox.run("dwell report -D").out;
    assert!(dump.contains("event: 200\n") && dump.contains("tomorrow\n"), "{dump}");
    assert_eq!((count_of("UNKNOWN(200)", &dump), count_of("SAMPLE", &dump)), (1, 1));
}

#[test]
fn a_dump_ends_with_the_bytes_of_a_damaged_record() {
    let sandbox = Sandbox::new();
    for kind in [Kind::ID_INDEX, Kind::NAMESPACES] {
        let damaged = Body::Other { kind, payload: &[0xee; 16] };
        let mut recording = MadeUp::new();
        recording
            .sample(TASK, 1)
            .record(TASK, Misc::NONE, damaged)
            .sample(TASK, 2)
            .save(&sandbox.path("perf.data"));
        for command in ["report", "script"] {
            let dump = sandbox.try_run(&format!("dwell {command} -D"));
            dump.assert_refused("damaged at byte ");
            let last = dump.out.rsplit("raw event").next().unwrap();
            assert!(last.contains(" ee ee ee "), "{}", dump.out);
        }
    }
}

#[test]
fn a_cut_file_shows_what_it_has_and_fails() {
    let sandbox = Sandbox::new();
    MadeUp::new().sample(TASK, 1).sample(TASK, 2).save(&sandbox.path("perf.data"));
    sandbox.run("truncate -s -1 perf.data");
    for (command, shown) in
        [("evlist", "cpu-clock"), ("report --header-only", "# data size"), ("report --stats", "SAMPLE")]
    {
        let finished = sandbox.try_run(&format!("dwell {command}"));
        finished.assert_refused("cut short at byte");
        assert!(finished.out.contains(shown), "{command}: {}", finished.out);
    }
}

#[test]
fn threads_that_descend_from_each_other_are_each_listed_once_and_as_text() {
    let sandbox = Sandbox::new();
    let other = Task::new(6, 6);
    let fork = |task, parent| Body::Fork(Lineage { task, parent, time: Nanos(1) });
    let mut recording = MadeUp::new();
    recording.record(TASK, Misc::NONE, Body::Comm { task: TASK, name: b"a\n\x1b[2J" });
    recording.record(TASK, Misc::NONE, fork(other, TASK)).record(other, Misc::NONE, fork(TASK, other));
    recording.save(&sandbox.path("perf.data"));
    let tree = sandbox.run("dwell report --tasks | tail -n +3 | cut -d '|' -f 2").out;
    assert_eq!(tree, " a\\x0a\\x1b[2J\n  a\\x0a\\x1b[2J\n");
    assert!(!sandbox.run("dwell report -D").out.contains('\x1b'));
}
