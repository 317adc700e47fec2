//! Each sample is named from the mappings of its moment, however its process came to be.

use std::os::unix::ffi::OsStrExt;

use dwell_format::{
    Attr, AttrFlags, Body, Event, Header, Lineage, Misc, Mmap, Nanos, ReadFormat, Reading, Sample, SampleId,
    SampleType, Task, Words, WriteOptions, Writer,
};

use crate::support::{MadeUp, Sandbox, eventually};

/// Builds `./first` and `./second`, which spin in `in_first` and `in_second` at the same address.
fn twins() -> Sandbox {
    let sandbox = Sandbox::new();
    for name in ["first", "second"] {
        sandbox.build("lifecycle/lives.c", &format!("-no-pie -DNAME=in_{name} -o {name}"));
    }
    assert_eq!(address_of(&sandbox, "first"), address_of(&sandbox, "second"));
    sandbox
}

fn address_of(sandbox: &Sandbox, program: &str) -> u64 {
    let line = sandbox.run(&format!("nm {program} | grep ' in_{program}$'")).out;
    u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap()
}

/// Each sample's thread name and function.
fn samples(sandbox: &Sandbox, flags: &str) -> Vec<(String, String)> {
    let text = sandbox.run(&format!("dwell script -F comm,ip,sym {flags}")).out;
    let words = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    words.map(|words| (words[0].to_owned(), words[words.len() - 1].to_owned())).collect()
}

#[track_caller]
fn assert_mostly_in(samples: &[(String, String)], comm: &str, function: &str) {
    let functions: Vec<_> = samples.iter().filter(|it| it.0 == comm).map(|it| it.1.as_str()).collect();
    let there = functions.iter().filter(|&&it| it == function).count();
    assert!(there >= 20 && there * 2 > functions.len(), "{comm} ran in {functions:?}");
}

#[test]
fn a_child_that_never_execs_has_its_parents_mappings() {
    let sandbox = twins();
    sandbox.run("dwell record -e cpu-clock:u ./first fork");
    assert_mostly_in(&samples(&sandbox, ""), "first", "in_first");
}

#[test]
fn an_exec_at_the_same_addresses_changes_the_names() {
    let sandbox = twins();
    sandbox.run("dwell record -e cpu-clock:u ./first exec ./second");
    let samples = samples(&sandbox, "");
    assert_mostly_in(&samples, "first", "in_first");
    assert_mostly_in(&samples, "second", "in_second");
}

#[test]
fn mappings_outlive_the_main_thread() {
    let sandbox = twins();
    sandbox.run("dwell record -e cpu-clock:u ./first orphan");
    assert_mostly_in(&samples(&sandbox, ""), "first", "in_first");
}

#[test]
fn a_process_that_ran_before_a_system_wide_recording_keeps_its_mappings() {
    need!(root);
    need!(reference_perf);
    let sandbox = twins();
    let running = sandbox.start("./first forever");
    eventually("the workload", || running.out().contains("running").then_some(()));
    for tool in ["dwell", "perf"] {
        // The recording lasts until the workload has had 30 more clock ticks of CPU time.
        let ticks = format!("$(cut -d' ' -f14 /proc/{}/stat)", running.pid());
        std::fs::write(
            sandbox.path("wait"),
            format!("t={ticks}; until (({ticks} > t + 30)); do sleep 0.1; done"),
        )
        .unwrap();
        sandbox.run(&format!("{tool} record -a -e cpu-clock:u -F 1000 bash wait"));
        assert_mostly_in(&samples(&sandbox, &format!("--pid {}", running.pid())), "first", "in_first");
    }
}

fn exec(recording: &mut MadeUp, sandbox: &Sandbox, task: Task, program: &str) {
    let path = sandbox.path(program);
    let path = path.as_os_str().as_bytes();
    let mmap = Mmap { task, start: 0x40_0000, length: 0x4000, path, ..Mmap::default() };
    recording.record(task, Misc::COMM_EXEC, Body::Comm { task, name: program.as_bytes() });
    recording.record(task, Misc::USER, Body::Mmap(mmap));
}

fn pairs(expected: &[(&str, &str)]) -> Vec<(String, String)> {
    expected.iter().map(|&(comm, function)| (comm.to_owned(), function.to_owned())).collect()
}

#[test]
fn a_reused_pid_has_the_mappings_of_its_new_parent() {
    let sandbox = twins();
    let ip = address_of(&sandbox, "first");
    let (task, parent) = (Task::new(20, 20), Task::new(10, 10));
    for exit_is_recorded in [true, false] {
        let mut recording = MadeUp::new();
        exec(&mut recording, &sandbox, parent, "second");
        exec(&mut recording, &sandbox, task, "first");
        recording.sample(task, ip);
        let lineage = Lineage { task, parent, time: recording.now };
        if exit_is_recorded {
            recording.record(task, Misc::NONE, Body::Exit(lineage));
        }
        recording.record(parent, Misc::NONE, Body::Fork(lineage)).sample(task, ip);
        recording.save(&sandbox.path("perf.data"));
        assert_eq!(samples(&sandbox, ""), pairs(&[("first", "in_first"), ("second", "in_second")]));
    }
}

#[test]
fn a_fork_at_time_zero_leaves_a_running_process_its_mappings() {
    let sandbox = twins();
    let (task, parent) = (Task::new(20, 20), Task::new(10, 10));
    let mut recording = MadeUp::new();
    exec(&mut recording, &sandbox, parent, "second");
    exec(&mut recording, &sandbox, task, "first");
    recording.record(task, Misc::NONE, Body::Fork(Lineage { task, parent, time: Nanos(0) }));
    recording.record(task, Misc::NONE, Body::Comm { task, name: b"first" });
    recording.sample(task, address_of(&sandbox, "first")).save(&sandbox.path("perf.data"));
    assert_eq!(samples(&sandbox, ""), pairs(&[("first", "in_first")]));
}

#[test]
fn a_thread_that_reuses_an_id_counts_from_zero() {
    let (sample_type, read_format) =
        (SampleType::IP | SampleType::TID | SampleType::PERIOD | SampleType::READ, ReadFormat::ID);
    let event = Event::new(
        "clock",
        Attr { sample_type, read_format, flags: AttrFlags::INHERIT, ..Attr::new(1, 0) },
        vec![1],
    );
    let (task, mut records) = (Task::new(7, 7), Vec::new());
    for count in [500, 20] {
        let birth = Body::Fork(Lineage { task, parent: Task::new(1, 1), time: Nanos(0) });
        event.write_record(&birth, Misc::NONE, &SampleId::default(), &mut records);
        let words = Words::pack([count, 1]);
        let reading = Reading { format: read_format, words: Words(&words) };
        event.write_sample(&Sample { task, reading, ..Sample::default() }, &mut records);
    }
    let (sandbox, header) = (Sandbox::new(), Header::new([event]));
    let file = std::fs::File::create(sandbox.path("perf.data")).unwrap();
    let mut writer = Writer::file(file, &header, WriteOptions::default()).unwrap();
    writer.write(&records).and_then(|()| writer.finish(&header)).unwrap();
    assert_eq!(Vec::from_iter(sandbox.run("dwell script -F period").out.split_whitespace()), ["500", "20"]);
}
