//! The manual: its examples run, and its links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

use crate::support::Sandbox;

/// Each page with its text.
fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let all = [root.join("docs"), root].into_iter().flat_map(|directory| directory.read_dir().unwrap());
    let paths =
        all.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "md"));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn blocks<'a>(text: &'a str, language: &str) -> impl Iterator<Item = &'a str> {
    text.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// A line of the manual as a test can run it: sooner over, and with a live process.
fn runnable(line: &str) -> String {
    let line = line.replace("sleep 10", "sleep 0.3");
    let goes_on = [" -a ", " -A ", " top "].iter().any(|it| line.contains(it)) && !line.contains(" -- ");
    match line {
        _ if line.contains("1234") => format!("ROUNDS=150 ./program & {}\n", line.replace("1234", "$!")),
        _ if goes_on => {
            format!("timeout --preserve-status -s INT 3 {line}\nstatus=$?; ((status == 0 || status == 130))")
        }
        _ => line,
    }
}

#[test]
fn every_example_runs() {
    need!(root);
    let sandbox = Sandbox::alone();
    sandbox.build("manual/program.c", "-g");
    sandbox.run(
        "for name in server server-test bench bin/make; do cp program $name; done \
         && echo 'for (let i = 0; i < 1e8; i++);' >app.js && echo 'create table if not exists t(a);' >commits.sql \
         && dwell record --off-cpu -g -o before.data ./program && cp before.data after.data",
    );
    let mut count = 0;
    for (path, text) in pages() {
        sandbox.run("rm -f perf.data*");
        blocks(&text, "python").for_each(|script| fs::write(sandbox.path("pauses.py"), script).unwrap());
        for line in blocks(&text, "sh").flat_map(str::lines) {
            let line = line.replace("cargo run --release -- ", "dwell ");
            if line.starts_with("dwell ") {
                sandbox.run("test -e perf.data || cp before.data perf.data");
                let run = sandbox.try_run(&runnable(&line));
                assert!(
                    run.status.success(),
                    "{}: `{line}` ended with {}:\n{}",
                    path.display(),
                    run.status,
                    run.err
                );
                count += 1;
            }
        }
    }
    assert!(count > 50, "only {count} examples were found");
}

#[test]
fn every_link_leads_to_a_page_and_a_heading() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |heading: &str| {
        heading
            .to_lowercase()
            .replace(' ', "-")
            .replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    };
    for (path, text) in pages() {
        for found in link.captures_iter(&text) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            let page = fs::read(&target)
                .unwrap_or_else(|error| panic!("{} in {}: {error}", &found[0], path.display()));
            let page = String::from_utf8_lossy(&page);
            let mut headings =
                page.lines().filter(|it| it.starts_with('#')).filter_map(|it| it.split_once(' '));
            let is_there =
                found.get(2).is_none_or(|wanted| headings.any(|(_, it)| anchor(it) == wanted.as_str()));
            assert!(is_there, "{} in {}", &found[0], path.display());
        }
    }
}
