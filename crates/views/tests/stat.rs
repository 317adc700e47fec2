//! The three forms of `stat`, on rows that a machine without a PMU can't give.

use dwell_analysis::counts::{Aggregation, Gap, Label, Measure, Row, Scope, Sheet, TimeSplit, Value};
use dwell_format::{Nanos, Tid};
use dwell_views::stat::{Ending, Form, Printer, Style};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const SECOND: Nanos = Nanos(Nanos::PER_SECOND);

fn row(name: &str, value: Value, running: u64) -> Row {
    Row {
        scope: Scope::All,
        counters: 1,
        label: Label { name: name.into(), unit: String::new(), cgroup: None, is_whole: true },
        value,
        deviation: 0.0,
        enabled: Nanos(1000),
        running: Nanos(running),
        measures: Vec::new(),
    }
}

/// A multiplexed event with three metrics, of which one has no value, and an event that never ran.
fn multiplexed() -> Sheet {
    let measure = |name: &str, unit: &str, value| Measure { name: name.into(), unit: unit.into(), value };
    let measures = vec![
        measure("rate", "GHz", Some(3.21)),
        measure("lost", "%", None),
        measure("idle", "", Some(0.126)),
    ];
    Sheet {
        aggregation: Aggregation::Global,
        rows: vec![
            Row { measures, ..row("cycles", Value::Counted(1_234_567.0), 250) },
            row("branches", Value::NotCounted, 0),
        ],
        elapsed: vec![SECOND],
        gaps: vec![(Gap::Idle, vec!["branches".into()])],
    }
}

fn style(form: Form) -> Style {
    Style { form, groups_digits: true, ..Style::default() }
}

fn csv() -> Style {
    style(Form::Csv(",".into()))
}

fn lines(text: Vec<u8>) -> Vec<String> {
    String::from_utf8(text).unwrap().lines().map(|line| line.trim_end().into()).collect()
}

fn summary(style: Style, sheet: &Sheet) -> Vec<String> {
    let ending = Ending {
        subject: "'job'".into(),
        cpu_times: Some((Nanos(200_000_000), Nanos(5))),
        split: Some(TimeSplit::new(SECOND, Nanos(200_000_000), Nanos(100_000_000))),
        notes: Vec::new(),
    };
    let mut text = Vec::new();
    Printer::new(style).summary(&mut text, sheet, &ending);
    lines(text)
}

#[test]
fn the_human_form_ends_with_its_notes() {
    let expected = "
 Performance counter stats for 'job':

         1,234,567      cycles                           #      3.2 GHz  rate                   (25.00%)
                                                         #     0.13 idle
     <not counted>      branches                                                                (0.00%)

       1.000000000 seconds time elapsed

       0.200000000 seconds user
       0.000000005 seconds sys


 Not counted: branches (the thread or cgroup did not run).
 Of that time: 20% running, 10% waiting for a CPU, 70% blocked. `dwell why` shows what it waited for.
";
    assert_eq!(summary(style(Form::Human), &multiplexed()).join("\n"), expected);
}

#[test]
fn the_forms_for_programs_have_no_notes_and_no_grouped_digits() {
    let fields =
        ["1234567,,cycles,250,25.00,3.2,GHz  rate", ",,,,,0.13,idle", "<not counted>,,branches,0,0.00,,"];
    assert_eq!(summary(csv(), &multiplexed()), fields);
    let objects = [
        r#"{"counter-value" : "1234567.000000", "unit" : "", "event" : "cycles", "event-runtime" : 250, "pcnt-running" : 25.00, "metric-value" : "3.210000", "metric-unit" : "GHz  rate"}"#,
        r#"{"metric-value" : "0.126000", "metric-unit" : "idle"}"#,
        r#"{"counter-value" : "<not counted>", "unit" : "", "event" : "branches", "event-runtime" : 0, "pcnt-running" : 0.00}"#,
    ];
    assert_eq!(summary(style(Form::Json), &multiplexed()), objects);
}

#[test]
fn a_metric_without_a_value_keeps_its_column() {
    let only = |style| summary(Style { metrics_only: true, ..style }, &multiplexed());
    assert_eq!(only(csv()), ["GHz  rate,%  lost,idle,", "3.2,,0.13,"]);
    assert_eq!(only(style(Form::Json)), [r#"{"GHz  rate" : "3.2", "%  lost" : "none", "idle" : "0.13"}"#]);
    let human = [
        "            GHz  rate              %  lost                 idle",
        "                  3.2        <not counted>                 0.13",
    ];
    assert_eq!(only(style(Form::Human))[3..5], human);
}

#[test]
fn runs_are_listed_with_their_distance_from_the_mean() {
    let sheet = Sheet { elapsed: vec![SECOND, Nanos(1_500_000_000)], ..Sheet::default() };
    let expected = "
 Performance counter stats for 'job' (2 runs):

       # Table of individual measurements:
       1.000000000 (-0.250000000) ######
       1.500000000 (+0.250000000) ####

       # Final result:
       1.250000000 +- 0.250000000 seconds time elapsed  ( +- 20.00% )";
    assert_eq!(summary(Style { lists_runs: true, ..Style::default() }, &sheet)[..9].join("\n"), expected);
}

#[test]
fn intervals_repeat_their_heading_and_end_without_notes() {
    let after_intervals = |style| {
        let (mut printer, mut text) = (Printer::new(style), Vec::new());
        (0..26).for_each(|_| printer.interval(&mut text, &multiplexed()));
        printer.summary(&mut text, &multiplexed(), &Ending::default());
        String::from_utf8(text).unwrap()
    };
    let text = after_intervals(Style::default());
    assert_eq!(text.matches("#           time             counts unit events\n").count(), 2);
    assert!(text.ends_with("seconds time elapsed\n\n"), "{text}");
    let text = after_intervals(Style { clears: true, ..Style::default() });
    assert_eq!(text.matches("\x1b[H\x1b[2J#").count(), 26);
}

/// Reads one line of RFC 4180.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut is_quoted, mut previous) = (vec![String::new()], false, ',');
    for letter in line.chars() {
        match letter {
            '"' if !is_quoted && previous == '"' => fields.last_mut().unwrap().push('"'),
            '"' => {}
            ',' if !is_quoted => fields.push(String::new()),
            _ => fields.last_mut().unwrap().push(letter),
        }
        (is_quoted, previous) = (is_quoted ^ (letter == '"'), letter);
    }
    fields
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_name_stays_one_field_on_one_line(name in "[a,\"\\\\\n\x1b\u{9b}é ]{0,12}") {
        let mut row = row(&name, Value::Counted(1.0), 1000);
        row.scope = Scope::Thread { tid: Tid(7), name: name.clone().into() };
        row.label.cgroup = Some(name.clone());
        let sheet = Sheet { aggregation: Aggregation::Thread, rows: vec![row], ..Sheet::default() };
        let [human, csv, json] = [style(Form::Human), csv(), style(Form::Json)].map(|it| summary(it, &sheet));
        prop_assert!(![human.concat(), csv.concat(), json.concat()].concat().contains(char::is_control));
        prop_assert_eq!((csv.len(), json.len()), (1, 1));

        let shown = dwell_views::plain::Plain(&name).to_string();
        prop_assert_eq!(fields(&csv[0]), [&format!("{shown}-7"), "1", "", &shown, &shown, "1000", "100.00", "", ""]);
        let object: serde_json::Value = serde_json::from_str(&json[0]).unwrap();
        prop_assert_eq!(&object["thread"], &format!("{name}-7"));
        prop_assert_eq!([&object["event"], &object["cgroup"]], [&name; 2]);
    }
}
