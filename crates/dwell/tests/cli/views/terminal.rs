//! The browser of `report`, `annotate` and `top`, under tmux.

use super::*;
use crate::support::eventually;

/// A terminal in which a command line runs, and after it the checks that it was given back.
struct Terminal<'a>(&'a Sandbox);

const TMUX: &str = "tmux -S tmux -f /dev/null -u";

impl<'a> Terminal<'a> {
    fn run(sandbox: &'a Sandbox, line: &str) -> Self {
        let script = format!(
            "stty -g >before; sh -c 'echo $$ >pid; exec {line}'; echo $? >status; stty -g >after; echo ended; exec sleep 600"
        );
        std::fs::write(sandbox.path("script"), script).unwrap();
        sandbox.run(&format!("rm -f tmux pid status; {TMUX} new -d -x 120 -y 30 bash script"));
        Self(sandbox)
    }

    fn screen(&self) -> String {
        let text = self.0.run(&format!("{TMUX} capture-pane -p")).out;
        Vec::from_iter(text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" "))).join("\n")
    }

    /// Types keys, and waits for a screen that has all of `shown` and none of `hidden`.
    #[track_caller]
    fn expect(&self, keys: &str, shown: &[&str], hidden: &[&str]) {
        // One at a time, or an Escape would join the next key.
        assert!(!keys.contains("Escape "));
        self.0.run(&format!("[ -z '{keys}' ] || {TMUX} send {keys}"));
        let mut last = String::new();
        eventually(&format!("{shown:?} without {hidden:?}"), || {
            let screen = self.screen();
            (screen != last).then(|| println!("{screen}"));
            last = screen;
            (shown.iter().all(|it| last.contains(it)) && !hidden.iter().any(|it| last.contains(it)))
                .then_some(())
        });
    }

    #[track_caller]
    fn assert_given_back(&self, keys: &str, status: u8) {
        self.expect(keys, &["ended"], &[]);
        let modes = format!(
            "cmp before after && {TMUX} display -p '#{{alternate_on}} #{{cursor_flag}}' && cat status"
        );
        assert_eq!(self.0.run(&modes).out, format!("0 1\n{status}\n"));
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.0.try_run(&format!("{TMUX} kill-server"));
    }
}

const REPORT: &str = "dwell report --kallsyms kallsyms";

#[test]
fn rows_open_zoom_and_are_searched_and_drawn_as_flames() {
    let sandbox = Sketch::plain().saved();
    let text = sandbox.run(&format!("{REPORT} -q -g none | grep . | tr -s ' '")).out;
    let terminal = Terminal::run(&sandbox, REPORT);
    terminal.expect("", &Vec::from_iter(text.lines().chain(["Event count (approx.): 1000"])), &["Callers"]);
    terminal.expect("/ p a r Enter", &["70.00% 55.00% server"], &["worker", "main"]);
    terminal.expect("Enter", &["- Callers\n- 70.00% serve\nmain\n- Callees\n30.00% parse\n15.00% copy"], &[]);
    terminal.expect("C", &["+ 70.00%"], &["Callers"]);
    terminal.expect("Escape", &["worker", "server"], &[]);
    terminal.expect(
        "/ w o r k Enter t Left",
        &["Thread: worker (11)", "20.00% 20.00% worker"],
        &["server", "/work"],
    );
    terminal.expect("g Down Down", &["66.67% copy"], &["parse"]);
    terminal.expect("q Left E", &["server", "Callees"], &["Thread:"]);
    terminal.expect("g Down Down Enter", &["70.00% serve\nall\nmain\nserve\nparse\nparse copy"], &[]);
    terminal.expect("q a", &["--vmlinux"], &[]);
    terminal.expect("h", &["Zoom to the row's thread"], &[]);
    terminal.assert_given_back("q q", 0);
    drop(terminal);

    let terminal = Terminal::run(&sandbox, &format!("{REPORT} -H -s comm,sym --no-children -n"));
    terminal.expect("", &["+ 70.00% 3 server\n+ 30.00% 2 worker"], &[]);
    terminal.expect("Down Enter", &["- 30.00% 2 worker\n+ 20.00% 1 [k] copy"], &["parse"]);
    drop(terminal);
    let terminal = Terminal::run(&sandbox, &format!("{REPORT} --stdio -g none"));
    terminal.expect("", &["# Children"], &[]);
    terminal.assert_given_back("", 0);
}

#[test]
fn the_terminal_is_given_back_on_any_exit_and_names_cannot_drive_it() {
    let sandbox = Sketch::hostile().saved();
    let names = [r#"a;b<i>\x1b[2J&"\x0a"#, r"[u8;4]\x1b]0;x\x07"];
    for (signal, status) in [("INT", 130), ("TERM", 143), ("HUP", 129), ("USR1", 138), ("", 0)] {
        let terminal = Terminal::run(&sandbox, REPORT);
        terminal.expect("", &names, &[]);
        terminal.expect("g", &["100.00% all"], &[]);
        sandbox.run(&format!("sync; {TMUX} resize-window -x 9 -y 2; {TMUX} resize-window -x 120 -y 30"));
        sandbox.run(&format!("[ -z '{signal}' ] || kill -{signal} $(cat pid)"));
        terminal.assert_given_back(if signal.is_empty() { "C-c" } else { "" }, status);
    }
    let terminal = Terminal::run(&sandbox, REPORT);
    terminal.expect("", &names, &[]);
    terminal.expect("C-z", &[], &names);
    let state = || sandbox.try_run("sed -n 's/^State:.\\(.\\).*/\\1/p' /proc/$(cat pid)/status").out;
    eventually("it to stop", || (state() == "T\n").then_some(()));
    sandbox.run("kill -CONT $(cat pid)");
    terminal.expect("", &names, &[]);
    drop(terminal);
    eventually("it to end with its terminal", || ["", "Z\n"].contains(&&state()[..]).then_some(()));
}

#[test]
fn events_are_chosen_and_code_is_annotated() {
    let sandbox = with_phases();
    sandbox.run("dwell record -o perf.data -e page-faults:u,cpu-clock:u ./phases");
    let text =
        sandbox.run("dwell annotate tuned | grep -o '^ *[0-9.]* :' | sort -rn | head -1 | tr -d ' :'").out;
    let hottest = format!("{} |", text.trim());
    let terminal = Terminal::run(&sandbox, "dwell report");
    terminal.expect("", &["event 'page-faults:u'"], &[]);
    terminal.expect(
        "Tab / t u n e d Enter d Left",
        &["event 'cpu-clock:u'", "DSO: phases", "steady"],
        &["libc"],
    );
    terminal.expect("/ t u n e d Enter a", &["Percent | tuned", "sink = sink / (i | 1)", &hottest], &[]);
    terminal.expect("s t t", &["Samples | tuned", "div"], &["(i | 1)"]);
    terminal.assert_given_back("q q", 0);
    drop(terminal);
    sandbox.run("dwell record -o perf.data -e cpu-clock:u ./phases");
    Terminal::run(&sandbox, "dwell annotate steady").expect("", &["Percent | steady", "sink += i"], &[]);
}

#[test]
fn top_shows_running_and_waiting_as_they_go() {
    need!(root);
    let sandbox = Sandbox::new();
    sandbox.build("record/steps.c", "-g");
    let workload = sandbox.start("./steps wait go spin 600000");
    eventually("the workload", || workload.out().contains("waiting").then_some(()));
    let top = format!("dwell top -d 0.2 -z -e cpu-clock -p {}", workload.pid());
    let terminal = Terminal::run(&sandbox, &format!("{top} --off-cpu --call-graph unwind"));
    terminal.expect("", &["samples/s"], &[]);
    eventually("the waits", || {
        terminal.expect("Tab", &[], &[]);
        terminal.screen().contains("'offcpu-time'").then_some(())
    });
    drop(terminal);

    let text = sandbox.start(&format!("{top} --off-cpu -E 1"));
    eventually("a sleep", || text.out().split("--- offcpu-time").nth(1)?.contains("usleep").then_some(()));
    sandbox.run("touch go");
    let latest = || text.out().rsplit("PerfTop").nth(1).unwrap_or_default().to_owned();
    eventually("the sleep to give way", || {
        (latest().contains("[.] spin") && !latest().contains("usleep")).then_some(())
    });
    text.signal(rustix::process::Signal::INT);
    text.wait().succeeded();

    let terminal = Terminal::run(&sandbox, &format!("{top} -g --no-children -K"));
    terminal.expect("", &["steps [.] spin"], &["[k]"]);
    terminal.expect("f", &["Frozen"], &[]);
    terminal.expect("f / s p i n Enter a", &["Percent | spin", "volatile int i"], &[]);
    terminal.assert_given_back("q q", 0);
    drop(terminal);
    let terminal = Terminal::run(&sandbox, &top);
    terminal.expect("", &["samples/s"], &[]);
    sandbox.run("kill $(cat pid)");
    terminal.assert_given_back("", 0);
    for (flags, cause) in [("-e user_time", "sampled"), ("-d 0", "from 0.1"), ("--tui", "needs a terminal")] {
        sandbox.try_run(&format!("dwell top {flags}")).assert_refused(cause);
    }
}
