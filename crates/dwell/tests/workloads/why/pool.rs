//! A scoped thread that is slow, beside a pool that shares the receiver of a channel and gets no work.

use std::sync::{Mutex, mpsc};
use std::thread::{self, Builder};
use std::time::Duration;

#[inline(never)]
fn slow_step() {
    (0..30).for_each(|_| thread::sleep(Duration::from_millis(30)));
}

fn main() {
    let (jobs, receiver) = mpsc::channel::<()>();
    let receiver = Mutex::new(receiver);
    thread::scope(|scope| {
        for _ in 0..4 {
            let serve = || while receiver.lock().unwrap().recv().is_ok() {};
            Builder::new().name("spare".into()).spawn_scoped(scope, serve).unwrap();
        }
        thread::scope(|scope| drop(Builder::new().name("busy".into()).spawn_scoped(scope, slow_step)));
        drop(jobs);
    });
}
