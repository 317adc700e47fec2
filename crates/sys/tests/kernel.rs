//! The wrappers against the running kernel.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;

use dwell_sys::{Counter, Ring, Scope, Workload, WorkloadOutput};

fn spawn(words: &[&str]) -> Workload {
    Workload::spawn(&words.iter().map(OsString::from).collect::<Vec<_>>(), WorkloadOutput::Inherit).unwrap()
}

#[test]
fn a_workload_runs_only_once_released() {
    let directory = tempfile::tempdir().unwrap();
    let (held, released) = (directory.path().join("held"), directory.path().join("released"));
    drop(spawn(&["touch", held.to_str().unwrap()]));
    let mut workload = spawn(&["touch", released.to_str().unwrap()]);
    workload.release().unwrap();
    assert!(workload.wait().unwrap().status.success());
    assert!(released.exists() && !held.exists());
}

#[test]
fn a_failed_exec_names_the_program() {
    let error = spawn(&["/no/such/program"]).release().unwrap_err();
    assert_eq!(error.program, "/no/such/program");
    assert_eq!(error.cause.kind(), std::io::ErrorKind::NotFound);
}

#[test]
fn a_workload_does_not_inherit_our_ignored_sigpipe() {
    let mut workload = spawn(&["sh", "-c", "kill -PIPE $$"]);
    workload.release().unwrap();
    assert_eq!(workload.wait().unwrap().status.signal(), Some(libc::SIGPIPE));
}

#[test]
fn a_dropped_workload_is_gone() {
    let mut workload = spawn(&["sleep", "1000"]);
    workload.release().unwrap();
    let pid = workload.pid();
    drop(workload);
    assert!(dwell_sys::procfs::Stat::of_process(pid).is_err());
}

#[test]
fn records_survive_the_wrap_of_a_ring() {
    // User page faults, each sampled with its IP and address: 24 bytes, which no ring size divides.
    const EXCLUDE_KERNEL_AND_HV: u64 = 0b11 << 5;
    let mut words = [0u64; 16];
    words[..6].copy_from_slice(&[1 | 128 << 32, 2, 1, 0b1001, 0, EXCLUDE_KERNEL_AND_HV]);
    let attr: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let counter = match Counter::open(&attr, Scope { tid: Some(0), cpu: None }, None) {
        Err(error) if dwell_sys::limits::paranoid_level().is_none_or(|level| level > 2) => {
            return eprintln!("skipped: perf events need root here: {error}");
        }
        opened => opened.unwrap(),
    };
    let mut ring = Ring::map(&counter, 1).unwrap();
    let mut records = Vec::new();
    let mut touched = Vec::new();
    while records.len() < 5 * ring.capacity() {
        let mut page = memmap2::MmapMut::map_anon(1).unwrap();
        *std::hint::black_box(&mut page[0]) = 1;
        touched.push(page);
        ring.drain(&mut records);
    }
    let (samples, rest) = records.as_chunks::<24>();
    assert!(rest.is_empty() && samples.iter().all(|sample| sample[0] == 9 && sample[6] == 24));
    let mut addresses = samples.iter().map(|sample| u64::from_le_bytes(sample[16..].try_into().unwrap()));
    assert!(touched.iter().all(|page| addresses.any(|address| address == page.as_ptr() as u64)));
    assert!(counter.read(&mut [0; 4]).unwrap()[0] >= touched.len() as u64);
}
