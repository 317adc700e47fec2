//! `trace`, and `trace record`.

mod live;
mod recordings;
mod summaries;

use regex_lite::Regex;

use crate::support::Sandbox;

fn with_known(sandbox: Sandbox, flags: &str) -> Sandbox {
    sandbox.build("trace/known.c", &format!("-w {flags}"));
    sandbox
}

/// The line of a call. Times are in milliseconds.
#[derive(Debug, PartialEq)]
struct Line {
    time: Option<f64>,
    duration: Option<f64>,
    comm: String,
    tid: u32,
    name: String,
    arguments: String,
    end: String,
}

/// Every line must be a call's.
#[track_caller]
fn calls(text: &str) -> Vec<Line> {
    let layout = r"^ *([\d.]+|\?) \( *(?:([\d.]+) ms)?\): (.+?)/(\d+) (?: \.\.\. \[continued\]: )?(\w+)\((.*)\) +(= .*|\.\.\.)$";
    let layout = Regex::new(layout).unwrap();
    let parse = |line| {
        let parts = layout.captures(line).unwrap_or_else(|| panic!("{line:?} is no call, in\n{text}"));
        Line {
            time: parts[1].parse().ok(),
            duration: parts.get(2).map(|it| it.as_str().parse().unwrap()),
            comm: parts[3].into(),
            tid: parts[4].parse().unwrap(),
            name: parts[5].into(),
            arguments: parts[6].into(),
            end: parts[7].into(),
        }
    };
    text.lines().map(parse).collect()
}

fn names(text: &str) -> Vec<String> {
    calls(text).into_iter().map(|line| line.name).collect()
}

#[track_caller]
fn assert_has(text: &str, pattern: &str) {
    assert!(Regex::new(&format!("(?m){pattern}")).unwrap().is_match(text), "no {pattern} in\n{text}");
}
