//! What samples hold, and the records between them.

use super::*;

/// What `evlist -v` says of the first event, less what names it or follows from the writer's version.
fn attr(sandbox: &Sandbox, recorder: &str, flags: &str) -> Vec<String> {
    sandbox.run(&format!("{recorder} record -q -B -N --no-bpf-event -e cpu-clock {flags} true"));
    let out = sandbox.run("perf evlist -v").out;
    let settings = out.lines().next().unwrap().split(", ").skip(2);
    settings.filter(|it| !it.starts_with("build_id")).map(str::to_owned).collect()
}

#[test]
fn flags_ask_the_kernel_for_what_perfs_do() {
    need!(root);
    need!(reference_perf);
    let sandbox = Sandbox::new();
    for flags in [
        "-F 99 -T --sample-cpu -i --no-buffering",
        "-c 100000 -P -R -s -k raw --all-user",
        "-c 100000 -d -W --phys-data --data-page-size --code-page-size --transaction --all-kernel",
        "--no-timestamp --no-period --sample-identifier --sample-mem-info --data-mmap",
        "--switch-events --namespaces --all-cgroups --running-time -g --user-callchains",
        "--user-regs -Iax,R15 --call-graph fp,20 --kernel-callchains",
        "--call-graph dwarf,4001 -I",
    ] {
        assert_eq!(attr(&sandbox, "dwell", flags), attr(&sandbox, "perf", flags), "{flags}");
    }
}

#[test]
fn data_addresses_are_the_pages_that_were_touched() {
    need!(reference_perf);
    let sandbox = with_steps();
    sandbox.run(&format!("{FAULTS} -d ./steps touch 100"));
    let rows = rows(&sandbox, "perf script -F addr,ip,sym");
    let in_touch = rows.iter().filter(|row| row.last().unwrap() == "touch");
    let addresses: Vec<_> = in_touch.map(|row| u64::from_str_radix(&row[0], 16).unwrap()).collect();
    let page = dwell_sys::limits::page_size() as u64;
    assert!(addresses.windows(2).filter(|pair| pair[1] == pair[0] + page).count() > 90, "{addresses:x?}");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn registers_hold_the_sampled_address_even_after_unwinding() {
    need!(reference_perf);
    let sandbox = with_steps();
    for (flags, field) in
        [("--user-regs=ip", "uregs"), ("-Iip", "iregs"), ("--user-regs --call-graph unwind", "uregs")]
    {
        sandbox.run(&format!("{FAULTS} {flags} ./steps touch 20"));
        let rows = rows(&sandbox, &format!("perf script -G -F ip,{field}"));
        assert!(rows.len() > 20);
        assert!(rows.iter().all(|row| row.contains(&format!("IP:0x{}", row[0]))), "{flags}: {:?}", rows[0]);
    }
}

#[test]
fn times_come_from_the_chosen_clock() {
    need!(reference_perf);
    let sandbox = with_steps();
    let now = || dwell_sys::Clock::Realtime.now() as f64 / 1e9;
    let before = now();
    sandbox.run(&format!("{FAULTS} -k realtime ./steps touch 1"));
    let time: f64 = rows(&sandbox, "perf script -F time")[0][0].trim_end_matches(':').parse().unwrap();
    assert!((before..now()).contains(&time));
    assert!(sandbox.run("perf report --header-only").out.contains("clockid: realtime"));
}

#[test]
fn each_sleep_is_a_switch_out() {
    need!(reference_perf);
    let sandbox = with_steps();
    sandbox.run("dwell record -e dummy --switch-events ./steps nap 20");
    let out = sandbox.run("perf script --show-switch-events").out;
    // A sleep can be over before the thread gets to block.
    assert!(out.matches("SWITCH OUT").count() >= 10, "{out}");
}

#[test]
fn stat_gives_an_inherited_count() {
    need!(reference_perf);
    let sandbox = with_steps();
    sandbox.run("dwell record -s -c 100 -e page-faults:u ./steps fork touch 1000");
    // One of the two reports. The kernel may swap their counters, so they do the same work.
    let rows = rows(&sandbox, "perf report -T --stdio | sed -n '/PID *TID/,$p'");
    let counts = rows[1..].iter().filter_map(|row| row.get(2)?.parse::<u64>().ok());
    assert!((1000..1500).contains(&counts.sum::<u64>()), "{rows:?}");
}

#[test]
fn a_child_that_takes_turns_with_its_parent_keeps_its_own_count() {
    let sandbox = with_steps();
    let last_cpu = "taskset -c $(taskset -pc $$ | grep -o '[0-9]*$')";
    let record = "dwell record -s -c 100 -e page-faults:u,minor-faults:u";
    for _ in 0..10 {
        sandbox.run(&format!("{last_cpu} {record} ./steps fork $(yes touch 100 nap 1 | head -n 10)"));
        let rows = rows(&sandbox, "dwell report -T --stdio | sed -n '/PID *TID/,$p'");
        assert_eq!((rows.len(), rows[1].len()), (2, 4), "{rows:?}");
        assert!(rows[1][2..].iter().all(|it| (1000..1100).contains(&it.parse::<u64>().unwrap())), "{rows:?}");
    }
}

#[test]
fn namespaces_are_recorded_for_existing_threads_and_as_they_change() {
    need!(root);
    need!(reference_perf);
    let sandbox = Sandbox::new();
    let inode = "stat -L -c %i /proc/self/ns/uts";
    let out = sandbox.run(&format!("{inode}; dwell record -e dummy --namespaces unshare -u {inode}")).out;
    let records = sandbox.run("perf script --show-namespace-events").out;
    let places = out.lines().map(|inode| records.find(&format!("/{:#x},", inode.parse::<u64>().unwrap())));
    let places: Vec<_> = places.collect();
    assert!(places[0].is_some() && places[0] < places[1], "{out}{records}");
}

#[test]
fn samples_name_the_same_control_group_as_perfs() {
    need!(root);
    need!(reference_perf);
    let sandbox = with_steps();
    let [ours, theirs] = ["dwell", "perf"].map(|recorder| {
        let flags = "-B -N --no-bpf-event -e page-faults:u -c 1 --all-cgroups";
        sandbox.run(&format!("{recorder} record {flags} ./steps touch 10"));
        rows(&sandbox, "perf report --stdio -q --sort cgroup")
    });
    assert!(ours[0][1].starts_with('/'), "{ours:?}");
    assert_eq!(ours, theirs);
}

#[test]
fn verbose_shows_the_events_as_they_were_opened() {
    let sandbox = Sandbox::new();
    let err = sandbox.run("dwell record -v -F 99 -e cycles:u,cs:u true").err;
    let names = sandbox.run("dwell evlist").out;
    assert!(names.lines().count() >= 2);
    for (name, line) in names.lines().zip(err.lines()) {
        assert!(line.starts_with(&format!("{name}: type: ")) && line.contains("sample_freq }: 99,"), "{err}");
    }
}

#[test]
fn branches_need_hardware() {
    let sandbox = Sandbox::new();
    for flags in ["-b", "-j any_call,u"] {
        sandbox
            .try_run(&format!("dwell record -e cpu-clock:u {flags} true"))
            .assert_refused("cannot record branches");
    }
}
