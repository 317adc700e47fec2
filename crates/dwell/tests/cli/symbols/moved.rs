//! Binaries that are no longer where, or what, they were when recorded.

use std::net::TcpListener;

use super::{RECORD, Stacks};
use crate::support::Sandbox;

fn recorded(link_flags: &str, record_flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.build("symbols/inlined.c", link_flags).run(&format!("{RECORD} {record_flags} ./inlined"));
    sandbox
}

/// The same code at the same addresses, under another name.
fn rebuild(sandbox: &Sandbox, link_flags: &str) {
    sandbox.build("symbols/inlined.c", &format!("{link_flags} -DWORK=impostor_work"));
}

#[test]
fn a_rebuilt_binary_keeps_its_old_names_through_the_cache() {
    need!(root);
    // Symbol names reach the build id only through debug information.
    for flags in ["", "--no-buildid-mmap"] {
        let sandbox = recorded("-g", flags);
        rebuild(&sandbox, "-g");
        Stacks::read(&sandbox, "").assert_mostly("original_work");

        sandbox.run("rm -r .debug");
        let stacks = Stacks::read(&sandbox, "");
        stacks.assert_never("_work");
        stacks.assert_warned("its build id is");
        let report = sandbox.run("dwell report --stdio");
        assert!(!report.out.contains("_work") && report.err.contains("its build id is"), "{report:?}");
    }
}

#[test]
fn a_rebuilt_binary_without_a_build_id_gives_a_warning_and_no_names() {
    need!(root);
    let flags = "-Wl,--build-id=none";
    for replace in ["mv inlined old; mv new inlined", "cat new > inlined"] {
        let sandbox = Sandbox::new();
        rebuild(&sandbox, flags);
        sandbox.run("mv inlined new");
        sandbox.build("symbols/inlined.c", flags).run(&format!("{RECORD} ./inlined"));
        Stacks::read(&sandbox, "").assert_mostly("original_work");

        sandbox.run(replace);
        let stacks = Stacks::read(&sandbox, "");
        stacks.assert_never("_work");
        stacks.assert_warned("changed since the recording");
    }
}

#[test]
fn symfs_supplies_the_recorded_build_and_no_other() {
    need!(root);
    let sandbox = recorded("-g", "-N");
    sandbox.run(r#"mkdir -p "right$(pwd -P)" "wrong$(pwd -P)"; mv inlined "right$(pwd -P)""#);
    rebuild(&sandbox, "-g");
    sandbox.run(r#"mv inlined "wrong$(pwd -P)""#);

    Stacks::read(&sandbox, "").assert_warned("not found. Give the file with --symfs");
    Stacks::read(&sandbox, "--symfs right").assert_mostly("original_work");
    assert!(sandbox.run("dwell report --stdio --symfs right").out.contains("original_work"));
    let stacks = Stacks::read(&sandbox, "--symfs wrong");
    stacks.assert_never("_work");
    stacks.assert_warned("its build id is");
    sandbox.try_run("dwell script --symfs absent").assert_refused("not a directory");
}

/// Debian's server can only listen on every interface, so it gets a network with nothing but loopback.
/// Each `dwell script` leaves its output in a file.
const WITH_A_SERVER: &str = r#"
ip link set lo up
debuginfod -F -d index.sqlite -t 1 -p 8002 served 2> server.log &
trap "kill -KILL $!" EXIT
url=http://127.0.0.1:8002
id=$(readelf -n served/inlined | awk '/Build ID/ { print $3 }')
answers() { exec 3<> /dev/tcp/127.0.0.1/8002 && printf 'GET /buildid/%s/%s HTTP/1.0\r\n\r\n' $id $1 >&3 && grep -qa ' 200 ' <&3; }
until (answers debuginfo) && (answers executable); do kill -0 $!; sleep 0.05; done

(unset DEBUGINFOD_URLS; dwell script -F ip,sym > unset)
DEBUGINFOD_URLS= dwell script -F ip,sym > empty
DEBUGINFOD_URLS=$url dwell script -F ip,sym > stripped
rm inlined
DEBUGINFOD_URLS=$url dwell script -F ip,sym > gone
dwell script -F ip,sym > unset_again
"#;

#[test]
fn debuginfod_is_asked_only_when_named() {
    need!(root);
    let sandbox = Sandbox::new();
    sandbox.build("symbols/inlined.c", "-g").run(&format!(
        "mkdir served; objcopy --only-keep-debug inlined served/inlined.debug; strip inlined
         cp inlined served; {RECORD} -N ./inlined"
    ));
    std::fs::write(sandbox.path("session"), WITH_A_SERVER).unwrap();
    sandbox.run("unshare --net bash -e session");
    let is_named = |file| std::fs::read_to_string(sandbox.path(file)).unwrap().contains("original_work");
    assert_eq!(["unset", "empty", "unset_again"].map(is_named), [false; 3]);
    assert_eq!(["stripped", "gone"].map(is_named), [true; 2]);
}

#[test]
fn a_silent_server_is_given_up_with_a_warning() {
    need!(root);
    let sandbox = recorded("-s", "-N");
    // The kernel accepts connections for a listener that never answers.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let stacks = Stacks::of(&sandbox, &format!("DEBUGINFOD_URLS={url} DEBUGINFOD_TIMEOUT=1 dwell script"));
    stacks.assert_warned(&format!("the debuginfod server {url} "));
    silent.set_nonblocking(true).unwrap();
    assert!(silent.incoming().map_while(Result::ok).count() <= 1);
}
