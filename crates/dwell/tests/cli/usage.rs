//! What every command shares: help, and mistakes on the command line.

use crate::support::Sandbox;

#[test]
fn every_listed_command_describes_its_flags() {
    let sandbox = Sandbox::new();
    let overview = sandbox.run("dwell --help").out;
    let rows = overview.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = rows.map_while(|row| row.split_whitespace().next()).collect();
    assert!(commands.contains(&"version"), "{overview}");
    for command in commands.into_iter().filter(|command| *command != "help") {
        let help = sandbox.run(&format!("dwell help {command}")).out;
        assert!(help.starts_with(&format!("Usage: dwell {command}")), "{help}");
        sandbox
            .try_run(&format!("dwell {command} --no-such-flag"))
            .assert_refused("unknown flag '--no-such-flag'");
    }
}

#[test]
fn an_unknown_command_suggests_the_nearest() {
    let sandbox = Sandbox::new();
    sandbox.try_run("dwell versoin").assert_refused("did you mean 'version'?");
    sandbox.try_run("dwell kvm").assert_refused("perf has the command 'kvm', but dwell does not");
}
