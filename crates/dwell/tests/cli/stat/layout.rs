//! What `stat` prints, beside what perf does.

use crate::support::Sandbox;

const FORMS: [&str; 3] = ["", "-x,", "-j"];

/// The lines down to the elapsed time, without what differs from run to run. A number and the spaces
/// before it become as many `9`s in aligned columns, where its width is fixed, and one elsewhere.
fn layout(text: &str, is_aligned: bool) -> Vec<String> {
    let mask = |line: &str| {
        // Two runs can count the same by chance, and then no deviation is shown.
        let line = line.split("  ( +-").next().unwrap().trim_end();
        let mut masked: Vec<_> = line.chars().map(|it| if it.is_ascii_digit() { '9' } else { it }).collect();
        for at in (1..masked.len()).rev() {
            if is_aligned && masked[at] == '9' && masked[at - 1] == ' ' {
                masked[at - 1] = '9';
            }
        }
        masked.dedup_by(|next, last| !is_aligned && (*next, *last) == ('9', '9'));
        String::from_iter(masked)
    };
    let end = text.find("time elapsed").unwrap_or(text.len());
    text[..end].lines().map(mask).collect()
}

#[track_caller]
fn assert_like_perf(sandbox: &Sandbox, forms: &[&str], flags: &str) {
    for form in forms {
        let of =
            |tool| layout(&sandbox.run(&format!("LC_ALL=C {tool} stat {form} {flags}")).err, form.is_empty());
        let ours = of("dwell");
        assert!(!ours.is_empty(), "stat {form} {flags} printed nothing");
        assert_eq!(ours, of("perf"), "stat {form} {flags}");
    }
}

#[test]
fn every_aggregation_has_perfs_layout() {
    need!(root);
    need!(reference_perf);
    let sandbox = Sandbox::new();
    let sets =
        ["core", "cluster", "cache", "cache=L1", "die", "socket", "node"].map(|it| format!("--per-{it}"));
    for aggregation in ["", "-A", "--no-merge"].into_iter().chain(sets.iter().map(String::as_str)) {
        let events = format!("-a {aggregation} -e cpu-clock,cs");
        assert_like_perf(&sandbox, &FORMS, &format!("{events} true"));
        assert_like_perf(&sandbox, &FORMS, &format!("{events} -I 10 --interval-count 2"));
    }
}

#[test]
fn commands_repeats_and_summaries_have_perfs_layout() {
    need!(root);
    need!(reference_perf);
    let sandbox = Sandbox::new();
    assert_like_perf(&sandbox, &FORMS, "-e task-clock,faults true");
    assert_like_perf(&sandbox, &FORMS, "-r 3 -e task-clock,faults true");
    assert_like_perf(&sandbox, &FORMS, "-e faults,emulation-faults --hide-zero-events true");
    assert_like_perf(&sandbox, &FORMS, "-a -e cpu-clock -I 10 --interval-count 1 --summary");
    assert_like_perf(
        &sandbox,
        &["-x,"],
        "-a -e cpu-clock -I 10 --interval-count 1 --summary --no-csv-summary",
    );
    assert_like_perf(&sandbox, &["-x,"], "-e faults --summary true");
    assert_like_perf(&sandbox, &["-x,", "-j"], "-M page_faults_per_second true");
    assert_like_perf(&sandbox, &["-x,", "-j"], "-a --per-core --metric-only -M page_faults_per_second true");
}

#[test]
fn details_are_shown_or_a_note_says_why_not() {
    need!(root);
    let text = Sandbox::new().run("dwell stat -d -e cs true").err;
    assert!(text.contains("L1-dcache-load") && !text.contains("nan"), "{text}");
}

#[test]
fn a_commands_thread_has_the_commands_name() {
    need!(root);
    let text = Sandbox::new().run("dwell stat -x, --per-thread -e faults /bin/true").err;
    assert!(text.starts_with("true-"), "{text}");
}

#[test]
fn metrics_alone_follow_from_the_named_events_and_keep_their_zeros() {
    need!(root);
    let line = "dwell stat -x, --metric-only --hide-zero-events -e migrations,task-clock true";
    let text = Sandbox::new().run(line).err;
    let (heading, values) = text.split_once('\n').unwrap();
    assert_eq!(heading, "migrations/sec  migrations_per_second,CPUs  CPUs_utilized,");
    assert_eq!(values.split(',').filter(|value| value.parse::<f64>().is_ok()).count(), 2, "{text}");
}

#[test]
fn a_flag_that_would_change_nothing_is_refused() {
    let sandbox = Sandbox::new();
    for (flags, cause) in [
        ("-x, -j", "-x and -j"),
        ("-j -B", "-B"),
        ("-x, -r 2 --table", "--table"),
        ("-j -I 10 --interval-clear", "--interval-clear"),
        ("-e user_time --metric-only", "--metric-only needs"),
        ("--per-cache=big", "such as L2"),
    ] {
        sandbox.try_run(&format!("dwell stat {flags} true")).assert_refused(cause);
    }
}
