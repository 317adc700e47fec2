//! Fetching from debuginfod servers: Debian's, and ones that misbehave.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use dwell_symbols::{Finder, Missing, Search, build_id_hex, build_id_of};

use crate::support::{Dir, available, cached_in, has_work, have, wanted};

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn on_servers(dir: &Dir, ports: &[u16]) -> Search {
    Search {
        debuginfod_urls: ports.iter().map(|port| format!("http://127.0.0.1:{port}/")).collect(),
        ..cached_in(dir)
    }
}

/// Debian's server can only listen on every interface, so the test runs itself again in a network that
/// has nothing but loopback. Returns whether this is that second run.
fn is_in_private_network(test: &str) -> bool {
    const MARK: &str = "DWELL_TEST_PRIVATE_NETWORK";
    if env::var_os(MARK).is_some() {
        return true;
    }
    let dir = Dir::new();
    if available("network namespaces", dir.run("unshare -rn echo yes || true") == "yes\n") {
        let again =
            format!("{MARK}=1 \"{}\" --exact {test} --nocapture", env::current_exe().unwrap().display());
        assert!(dir.run(&format!("unshare -rn sh -ec 'ip link set lo up; {again}'")).contains(" 1 passed"));
    }
    false
}

/// Serves `dir/served`, and returns once the server has indexed each of `paths`.
fn start_debuginfod(dir: &Dir, port: u16, paths: &[String]) -> Server {
    let mut command = Command::new("debuginfod");
    command.args(["-F", "-d", "index.sqlite", "-t", "1", "-p", &port.to_string(), "served"]);
    let command = command.current_dir(dir.path("")).env_remove("DEBUGINFOD_URLS");
    let mut server = Server(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    let has = |path: &String| -> io::Result<bool> {
        let mut connection = TcpStream::connect(("127.0.0.1", port))?;
        write!(connection, "GET /buildid/{path} HTTP/1.0\r\n\r\n")?;
        Ok(BufReader::new(connection).lines().next().transpose()?.is_some_and(|it| it.contains(" 200 ")))
    };
    let patience = Instant::now() + Duration::from_secs(180);
    while !paths.iter().all(|path| has(path).unwrap_or(false)) {
        assert!(server.0.try_wait().unwrap().is_none() && Instant::now() < patience, "no server");
        thread::sleep(Duration::from_millis(20));
    }
    server
}

#[test]
fn debians_server_supplies_binaries_and_debug_files() {
    if !have(&["gcc", "debuginfod", "unshare", "ip"])
        || !is_in_private_network("debuginfod::debians_server_supplies_binaries_and_debug_files")
    {
        return;
    }
    let dir = Dir::new();
    dir.run(
        "gcc -O2 -g program.c -o whole; mkdir served
         objcopy --only-keep-debug whole served/a.debug; objcopy -S whole a; cp a served/a",
    );
    let (id, work) = (build_id_of(&dir.path("a")).unwrap(), dir.functions("whole")["work"].0);
    let paths = ["executable", "debuginfo"].map(|kind| format!("{}/{kind}", build_id_hex(&id)));
    let (dead, port) = (8001, 8002);
    let server = start_debuginfod(&dir, port, &paths);
    let find = |finder: &Finder, name| finder.binary(&wanted(&dir.path(name), Some(&id)));
    let check = |finder: &Finder| {
        for name in ["a", "gone"] {
            let binary = find(finder, name).unwrap();
            assert!(has_work(&binary) && binary.bytes_at(0, 4).is_some(), "{name}");
            assert_eq!(binary.source_at(work), dir.open("whole").source_at(work));
        }
    };
    assert!(!has_work(&find(&Finder::new(cached_in(&dir)), "a").unwrap()));

    let finder = Finder::new(on_servers(&dir, &[dead, port]));
    assert_eq!(finder.binary(&wanted(&dir.path("gone"), Some(&[1; 20]))).unwrap_err(), Missing::NotFound);
    check(&finder);
    assert_eq!(Vec::from_iter(finder.unreachable_servers()), [format!("http://127.0.0.1:{dead}")]);

    // Downloads are kept.
    drop(server);
    check(&Finder::new(on_servers(&dir, &[port])));
}

#[test]
fn a_server_that_stalls_or_lies_costs_one_wait_and_gives_no_names() {
    if !have(&["gcc"]) {
        return;
    }
    let dir = Dir::new();
    dir.run("gcc program.c -o a");
    let gone = dir.path("gone");
    let listen = || TcpListener::bind("127.0.0.1:0").unwrap();

    // The kernel accepts connections for a listener that never answers.
    let silent = listen();
    let search = on_servers(&dir, &[silent.local_addr().unwrap().port()]);
    let finder = Finder::new(Search { debuginfod_time_limit: Some(Duration::from_millis(200)), ..search });
    for id in [[1; 20], [2; 20]] {
        assert_eq!(finder.binary(&wanted(&gone, Some(&id))).unwrap_err(), Missing::NotFound);
    }
    assert_eq!(finder.unreachable_servers().count(), 1);
    silent.set_nonblocking(true).unwrap();
    assert!(silent.incoming().map_while(Result::ok).count() <= 1);

    let (liar, body) = (listen(), fs::read(dir.path("a")).unwrap());
    let finder = Finder::new(on_servers(&dir, &[liar.local_addr().unwrap().port()]));
    thread::spawn(move || {
        for mut client in liar.incoming().map_while(Result::ok) {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len())
                .unwrap();
            client.write_all(&body).unwrap();
        }
    });
    assert_eq!(finder.binary(&wanted(&gone, Some(&[1; 20]))).unwrap_err(), Missing::NotFound);
    assert_eq!(dir.run("find cache ! -type d"), "");
    assert!(has_work(&finder.binary(&wanted(&gone, build_id_of(&dir.path("a")).as_deref())).unwrap()));
}
