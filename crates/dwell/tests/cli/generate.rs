//! The man pages under `man`, and the completions under their shells.

use crate::support::{Sandbox, eventually};

/// A line so far, and a word that must be offered for it.
const OFFERS: [(&str, &str); 5] = [
    ("dwell recor", "record"),
    ("dwell record -g --off-cpu-t", "--off-cpu-thresh"),
    ("dwell data rep", "repair"),
    ("dwell data convert --to-j", "--to-json"),
    ("dwell --no-pager stat --hide-z", "--hide-zero-events"),
];

#[test]
fn each_page_renders_with_all_the_flags_of_its_help() {
    let sandbox = Sandbox::new();
    let pages = sandbox.run("dwell generate man pages && ls pages").out;
    assert!(["dwell.1", "dwell-why.1", "dwell-data-repair.1"].iter().all(|it| pages.contains(it)), "{pages}");
    for page in pages.lines() {
        let shown = sandbox.run(&format!("MANWIDTH=400 man --warnings -l pages/{page}"));
        let command = page.trim_end_matches(".1").replace('-', " ").replace("buildid ", "buildid-");
        let help = sandbox.run(&format!("{command} --help")).out;
        let mut words = help.split_once("Flags:").unwrap().1.split_whitespace();
        assert_eq!((words.find(|word| !shown.out.contains(word)), &*shown.err), (None, ""), "{page}");
    }
    assert!(sandbox.run("man -l pages/dwell-report.1").out.contains("report.children"));
    sandbox.try_run("dwell generate csh").assert_refused("expected man DIR, bash, zsh or fish");
}

#[test]
fn fish_offers_commands_and_flags() {
    let sandbox = Sandbox::new();
    for (line, word) in OFFERS {
        let offered = sandbox.run(&format!("fish -c 'dwell generate fish | source; complete -C \"{line}\"'"));
        assert!(
            offered.out.starts_with(&format!("{word}\t")) && offered.err.is_empty(),
            "{line}: {offered:?}"
        );
    }
}

#[test]
fn bash_and_zsh_complete_at_a_tab() {
    let sandbox = Sandbox::new();
    sandbox.run(
        "dwell generate bash >.bashrc && dwell generate zsh >_dwell \
         && echo 'fpath=(~ $fpath); autoload compinit; compinit -u' >.zshrc",
    );
    let _server = sandbox.start("exec tmux -S socket -f /dev/null -D");
    eventually("tmux", || sandbox.path("socket").exists().then_some(()));
    for shell in ["bash", "zsh"] {
        let tmux = |words: &str| sandbox.run(&format!("tmux -S socket {words}")).out;
        let shows = |text: &str| {
            eventually(text, || tmux(&format!("capture-pane -pt {shell}")).contains(text).then_some(()))
        };
        tmux(&format!("new-session -d -x 200 -s {shell} env PATH=\"$PATH\" {shell} -i"));
        tmux(&format!("send-keys -t {shell} 'echo $((6 * 7))nd' Enter"));
        shows("42nd");
        for (line, word) in OFFERS {
            tmux(&format!("send-keys -t {shell} C-u '{line}' Tab"));
            shows(&format!("{} {word}", line.rsplit_once(' ').unwrap().0));
        }
    }
    sandbox.run("tmux -S socket kill-server");
}
