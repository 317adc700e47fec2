//! `inject -t`.

use std::collections::BTreeMap;

use crate::support::Sandbox;

const PERF_RECORD: &str = "perf record -q -o perf.data -m 8M -e raw_syscalls:sys_enter,raw_syscalls:sys_exit";
const MERGE: &str = "dwell inject -t -i perf.data -o merged";

/// One line of `script`.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct End {
    time: u64,
    tid: u32,
    period: u64,
    is_enter: bool,
    payload: String,
}

fn ends(sandbox: &Sandbox, tool: &str, file: &str, period: &str) -> Vec<End> {
    let run = sandbox.run(&format!("{tool} script -i {file} --ns -G -F tid,time,event,trace{period}"));
    assert!(!run.err.contains("out of order"), "{}", run.err);
    let parse = |line: &str| {
        let (head, tail) = line.split_once("raw_syscalls:sys_").unwrap();
        let numbers: Vec<u64> =
            head.replace(['.', ':'], "").split_whitespace().map(|it| it.parse().unwrap()).collect();
        let (edge, payload) = tail.split_once(": ").unwrap();
        let period = numbers.get(2).copied().unwrap_or(0);
        End {
            tid: numbers[0] as u32,
            time: numbers[1],
            period,
            is_enter: edge == "enter",
            payload: payload.into(),
        }
    };
    run.out.lines().map(parse).collect()
}

/// The calls that perf's `script` shows in the input: each enter that its thread's next end closes.
fn expected_calls(sandbox: &Sandbox) -> Vec<End> {
    let (mut open, mut calls) = (BTreeMap::new(), Vec::new());
    for end in ends(sandbox, "perf", "perf.data", "") {
        if end.is_enter {
            open.insert(end.tid, end);
        } else if let Some(enter) = open.remove(&end.tid) {
            calls.push(End { period: end.time - enter.time, ..enter });
        }
    }
    calls.sort();
    calls
}

#[track_caller]
fn assert_merged_exactly(sandbox: &Sandbox) {
    let expected = expected_calls(sandbox);
    assert!(expected.len() > 10);
    for tool in ["dwell", "perf"] {
        let mut found = ends(sandbox, tool, "merged", ",period");
        assert!(found.is_sorted_by_key(|end| end.time), "{tool}");
        found.sort();
        assert!(found == expected, "{tool} shows {} of {} calls", found.len(), expected.len());
    }
}

/// The number of merged calls of each name.
fn counts(sandbox: &Sandbox) -> BTreeMap<String, u64> {
    let text = sandbox.run("dwell report -i merged --stdio -q -F sample,syscall -g none --no-children").out;
    let rows = text.lines().filter_map(|line| line.trim().split_once(' '));
    rows.map(|(count, name)| (name.trim().to_owned(), count.parse().unwrap())).collect()
}

/// The samples under the branches that name `function`. A row's only branch shows no count, and has the row's.
fn calls_from(report: &str, function: &str) -> u64 {
    let (mut of_row, mut sum) = (0, 0);
    for line in report.lines().filter(|line| !line.starts_with('#')) {
        if line.contains('%') {
            of_row = line.split_whitespace().nth(2).unwrap().parse().unwrap();
        } else if line.contains(function) {
            sum +=
                line.trim_start_matches([' ', '|', '-']).split('-').next().unwrap().parse().unwrap_or(of_row);
        }
    }
    sum
}

#[test]
fn three_sleeps_become_their_time_under_nanosleep() {
    need!(root);
    need!(reference_perf);
    let sandbox = Sandbox::new();
    sandbox.build("inject/sleeps.c", "");
    let slept = sandbox.run("dwell trace record -o perf.data --call-graph dwarf ./sleeps").out;
    let slept: u64 = slept.trim().parse().unwrap();
    sandbox.run(MERGE);
    assert_merged_exactly(&sandbox);
    let all: u64 = expected_calls(&sandbox).iter().map(|call| call.period).sum();
    for tool in ["dwell", "perf"] {
        let report = |flags: &str| {
            sandbox.run(&format!("{tool} report -i merged --stdio --sort sym --max-stack 1 {flags}")).out
        };
        let by_time = report("--show-total-period --no-children");
        assert!(by_time.contains(&format!("Event count (approx.): {all}\n")), "{by_time}");
        // The first user frame stands under the kernel's function, with its share of all the time.
        let branch =
            by_time.lines().find(|line| line.contains("nanosleep")).unwrap_or_else(|| panic!("{by_time}"));
        let share: f64 =
            branch.split('%').next().unwrap().trim_start_matches([' ', '|', '-']).parse().unwrap();
        // The short sleeps are in another row if a second tracer comes or goes, which changes the kernel's function.
        let is_split = by_time.matches("[k] ").count() > 1;
        let shares = [if is_split { 1_000_000_000 } else { 1_001_001_000 }, slept]
            .map(|time| 100.0 * time as f64 / all as f64);
        assert!((shares[0] - 0.01..=shares[1] + 0.01).contains(&share), "{shares:?}: {by_time}");
        assert!(report("--no-children -g graph,0").contains("mmap"));

        let by_count = report("--show-nr-samples -g graph,0,caller,function,count");
        assert_eq!(calls_from(&by_count, "nanosleep"), 3, "{by_count}");
    }
    let named = sandbox.run("dwell report -i merged --stdio -q --no-children -g none --sort syscall,sym").out;
    assert_eq!(named.split_whitespace().nth(1), Some("clock_nanosleep"), "{named}");
}

#[test]
fn perfs_recordings_merge_in_every_form() {
    need!(root);
    need!(reference_perf);
    let sandbox = Sandbox::new();
    // Threads that migrate and sleep across rounds. All their records fit in the ring, so none is lost.
    let work = "sh -c 'sleep 0.3 & for _ in 1 2 3; do dd if=/dev/zero bs=1 count=300 status=none | wc -c; done; wait'";
    for flags in ["", "--no-period -c 1", "-z -g", "-c 1 --no-period --call-graph dwarf,512"] {
        sandbox.run(&format!("{PERF_RECORD} {flags} {work} && {MERGE}"));
        assert_merged_exactly(&sandbox);
    }
    sandbox.run(&format!("{PERF_RECORD} -o - {work} | tee perf.data | dwell inject -t | cat >merged"));
    assert_merged_exactly(&sandbox);
}

#[test]
fn counts_equal_straces_for_both_word_sizes() {
    need!(root);
    let sandbox = Sandbox::new();
    for flags in ["", "-m32"] {
        sandbox.build("stat/exact.c", flags);
        let merged = sandbox.run(&format!("dwell trace record -q -o perf.data ./exact && {MERGE}"));
        // The recording begins inside `execve`, and `exit_group` never returns.
        assert!(merged.err.contains("Unpaired: 1 enters, 1 exits."), "{}", merged.err);
        let table = sandbox.run("strace -c -U name,calls ./exact 2>&1").out;
        let rows = table.lines().filter_map(|line| line.split_once(' '));
        let rows = rows.filter_map(|(name, calls)| Some((name.to_owned(), calls.trim().parse().ok()?)));
        let expected: BTreeMap<_, u64> =
            rows.filter(|(name, _)| name != "total" && name != "execve").collect();
        assert_eq!((counts(&sandbox), expected["getppid"]), (expected.clone(), 1234), "{flags}");
    }
}

#[test]
fn an_exec_from_a_second_thread_is_one_call() {
    need!(root);
    let sandbox = Sandbox::new();
    sandbox.build("inject/odd_calls.c", "").build("stat/exact.c", "-m32");
    for program in ["/bin/true", "./exact"] {
        sandbox.run(&format!("dwell trace record -q -o perf.data ./odd_calls {program} && {MERGE}"));
        let (input, merged) =
            (ends(&sandbox, "dwell", "perf.data", ""), ends(&sandbox, "dwell", "merged", ",period"));
        let is_exec = |end: &&End| end.is_enter && end.payload.starts_with("NR 59 ");
        let enter = input.iter().find(is_exec).unwrap();
        // A 32-bit program returns under its own number for `execve`.
        let is_return =
            |end: &&End| end.time > enter.time && ["NR 59 = 0", "NR 11 = 0"].contains(&&*end.payload);
        let exit = input.iter().find(is_return).unwrap();
        assert_ne!(enter.tid, exit.tid);
        let calls: Vec<_> =
            merged.iter().filter(is_exec).map(|call| (call.tid, call.time, call.period)).collect();
        assert_eq!(calls, [(enter.tid, enter.time, exit.time - enter.time)]);
    }
}

#[test]
fn a_restarted_call_and_a_signals_return_keep_their_own_times() {
    need!(root);
    need!(reference_perf);
    let sandbox = Sandbox::new();
    sandbox.build("inject/odd_calls.c", "");
    sandbox.run(&format!("dwell trace record -q -o perf.data ./odd_calls && {MERGE}"));
    assert_merged_exactly(&sandbox);
    let counts = counts(&sandbox);
    assert_eq!((counts["getppid"], counts["rt_sigreturn"]), (77, 1));
}

#[test]
fn lost_records_invent_no_duration() {
    need!(root);
    let sandbox = Sandbox::new();
    sandbox.build("inject/overflow.c", "");
    let pause = sandbox.run("dwell trace record -q -o perf.data -m 8 ./overflow").out;
    let merged = sandbox.run(MERGE).err;
    assert!(merged.contains("records were lost"), "{merged}");
    // Each call's fourth argument is its number, and the workload timed each one from outside.
    let bounds: Vec<u64> = pause.lines().map(|line| line.parse().unwrap()).collect();
    let calls = ends(&sandbox, "dwell", "merged", ",period");
    let own = calls.iter().filter_map(|call| Some((call.period, call.payload.strip_prefix("NR 203 (")?)));
    let mut seen = 0;
    for (period, arguments) in own {
        let bound = bounds[usize::from_str_radix(arguments.split(", ").nth(3).unwrap(), 16).unwrap()];
        // The two clocks may differ a little in their rates.
        assert!(period <= bound + bound / 100 + 1000, "{period} ns for a call of at most {bound}");
        seen += 1;
    }
    assert!((1..bounds.len()).contains(&seen), "{seen}");
}

#[test]
fn unfit_recordings_are_refused_with_what_to_record() {
    need!(root);
    need!(reference_perf);
    let sandbox = Sandbox::new();
    let both = "-e raw_syscalls:sys_enter,raw_syscalls:sys_exit";
    let cases = [
        ("-e cpu-clock".to_owned(), "dwell trace record"),
        ("-e raw_syscalls:sys_enter".into(), "lacks the event raw_syscalls:sys_exit"),
        (format!("{both} -F 100"), "without -F"),
    ];
    for (flags, cause) in cases {
        sandbox.run(&format!("perf record -q -o perf.data {flags} true"));
        sandbox.try_run(MERGE).assert_refused(cause);
    }
    sandbox.run(&format!("{PERF_RECORD} true && {MERGE}"));
    sandbox.try_run("dwell inject -t -i merged -o again").assert_refused("merged already");
    sandbox.try_run("dwell trace -s -i merged").assert_refused("report --sort syscall");

    // No recorder leaves out thread ids, so the attrs are changed afterwards.
    let reader = dwell_format::Reader::open(&sandbox.path("perf.data")).unwrap();
    let mut header = dwell_format::Header::clone(reader.header());
    let mut events = header.events.to_vec();
    events.iter_mut().for_each(|event| event.attr.sample_type -= dwell_format::SampleType::TID);
    header.events = events.into_iter().collect();
    let file = std::fs::File::create(sandbox.path("anonymous")).unwrap();
    dwell_format::Writer::pipe(file, &header, Default::default()).unwrap().finish(&header).unwrap();
    sandbox.try_run("dwell inject -t -i anonymous -o again").assert_refused("thread ids");
    assert!(!sandbox.path("again").exists());
}
