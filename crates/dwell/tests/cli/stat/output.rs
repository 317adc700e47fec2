//! The three forms of output.

use super::Rows;
use crate::support::{Sandbox, eventually};

/// Text without its numbers and its padding, which differ from run to run.
fn shape(text: &str) -> Vec<String> {
    let blank = |word: &str| {
        let mut letters: Vec<_> = word.chars().map(|it| if it.is_ascii_digit() { '9' } else { it }).collect();
        letters.dedup_by(|a, b| *a == '9' && *b == '9');
        String::from_iter(letters)
    };
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    lines.map(|line| line.split_whitespace().map(blank).collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn every_form_has_perfs_shape() {
    need!(root);
    need!(reference_perf);
    let sandbox = Sandbox::new();
    let splits =
        ["", "-A", "--per-core", "--per-die", "--per-socket", "--per-node", "--per-cache", "--per-cluster"];
    for form in ["", "-x,", "-j"] {
        let lines = splits.map(|split| format!("-a {split} -e cpu-clock,cs")).into_iter();
        for flags in
            lines.chain(["-a -M cs_per_second".into(), "-a -A -e cpu-clock -I 10 --interval-count 1".into()])
        {
            let command = if flags.contains("-I") { "" } else { "true" };
            let [ours, theirs] = ["dwell", "perf"]
                .map(|tool| shape(&sandbox.run(&format!("{tool} stat {form} {flags} {command}")).err));
            assert_eq!(ours, theirs, "{form} {flags}");
        }
    }
}

#[test]
fn the_default_metrics_follow_from_the_counts() {
    let rows = Rows::parse(&Sandbox::new().run("dwell stat -j true").err);
    let metric =
        |event| rows.of(event).next().unwrap()["metric-value"].as_str().unwrap().parse::<f64>().unwrap();
    let rate = rows.sum("page-faults") * 1e9 / rows.sum("task-clock");
    assert!(rate > 0.0 && (metric("page-faults") / rate - 1.0).abs() < 1e-3, "{rows:?}");
    assert!((0.0..1.5).contains(&metric("task-clock")), "{rows:?}");
    assert_eq!(rows.of("duration_time").count(), 0);
}

#[test]
fn notes_follow_the_footer_and_only_people_get_them() {
    let sandbox = Sandbox::new();
    // No kernel has this software event.
    let stat =
        |flags: &str| sandbox.run(&format!("dwell stat -e task-clock,software/config=999/ {flags}")).err;
    let text = stat("sleep 0.5");
    let (counts, footer) = text.split_once("seconds time elapsed").unwrap();
    assert!(
        counts.contains("<not supported>") && footer.contains("Not supported: software/config=999/"),
        "{text}"
    );
    assert!(footer.contains("% waiting for a CPU") && footer.contains("dwell why"), "{text}");
    for flags in ["-x, true", "-j true", "-I 1000 true"] {
        let text = stat(flags);
        assert!(text.contains("<not supported>"), "{text}");
        assert!(!text.contains("Not supported") && !text.contains("blocked"), "{text}");
    }
}

#[test]
fn any_thread_name_stays_one_field() {
    let sandbox = Sandbox::new();
    sandbox.build("stat/burn.c", "");
    let server = sandbox.start("./burn 1 0 $'a) b,\"c\\nd'");
    eventually("the server", || server.out().contains("ready").then_some(()));
    let stat = |form| {
        sandbox.run(&format!("dwell stat {form} --per-thread -e user_time -p {} true", server.pid())).err
    };
    let rows = Rows::parse(&stat("-j"));
    assert!(rows.0.iter().any(|row| row["thread"].as_str().unwrap().starts_with("a) b,\"c\nd-")), "{rows:?}");
    let fields = stat("-x,");
    assert_eq!(fields.lines().count(), 2, "{fields}");
    assert!(fields.lines().any(|line| line.starts_with(r#""a) b,""c\x0ad-"#)), "{fields}");
}

#[test]
fn the_locale_changes_only_the_human_form() {
    let sandbox = Sandbox::new();
    sandbox.run("mkdir locales && localedef -i de_DE -f UTF-8 locales/de_DE.UTF-8");
    let german = "env LOCPATH=locales LC_ALL=de_DE.UTF-8";
    assert_eq!(sandbox.run(&format!("{german} locale decimal_point")).out, ",\n");
    let stat = |locale, form| {
        sandbox.run(&format!("{locale} dwell stat {form} -e task-clock,duration_time true")).err
    };
    for form in ["-x,", "-j"] {
        assert_eq!(shape(&stat(german, form)), shape(&stat("", form)));
    }
    let has_commas =
        |text: String| text.lines().any(|line| line.contains("duration_time") && line.contains(','));
    assert!(
        has_commas(stat(german, ""))
            && !has_commas(stat(german, "--no-big-num"))
            && !has_commas(stat("", ""))
    );
}

#[test]
fn counts_go_to_a_file_or_a_descriptor() {
    let sandbox = Sandbox::new();
    let stat = "dwell stat -x, -e duration_time";
    let line = format!(
        "{stat} -o log true; {stat} -o log true; {stat} -o log --append true; {stat} --log-fd 5 true 5>>log"
    );
    assert_eq!(sandbox.run(&line).err, "");
    let log = sandbox.run("cat log").out;
    assert_eq!((log.matches("# started on ").count(), log.matches("duration_time").count()), (2, 3), "{log}");
}
