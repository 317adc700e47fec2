//! Four workers that hold a mutex across I/O, beside a pool of eight with nothing to do.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Condvar, Mutex};
use std::thread::{self, Builder};
use std::time::{Duration, Instant};

static JOURNAL: Mutex<Option<File>> = Mutex::new(None);
static IS_OVER: Mutex<bool> = Mutex::new(false);
static HAS_WORK: Condvar = Condvar::new();

#[inline(never)]
fn write_journal(journal: &File) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(10) {
        journal.write_all_at(&[1; 1 << 16], 0).unwrap();
        journal.sync_all().unwrap();
    }
}

#[inline(never)]
fn commit() {
    write_journal(JOURNAL.lock().unwrap().as_ref().unwrap());
    thread::sleep(Duration::from_micros(200));
}

fn main() {
    *JOURNAL.lock().unwrap() = Some(File::create("journal.dat").unwrap());
    let start = |name: String, work: fn()| Builder::new().name(name).spawn(work).unwrap();
    let idle = || drop(HAS_WORK.wait_while(IS_OVER.lock().unwrap(), |is_over| !*is_over));
    let pool: Vec<_> = (0..8).map(|number| start(format!("pool-{number}"), idle)).collect();
    let work = || (0..15).for_each(|_| commit());
    let workers: Vec<_> = (0..4).map(|number| start(format!("worker-{number}"), work)).collect();
    workers.into_iter().for_each(|worker| worker.join().unwrap());
    *IS_OVER.lock().unwrap() = true;
    HAS_WORK.notify_all();
    pool.into_iter().for_each(|thread| thread.join().unwrap());
}
