//! Formatting on every thread, and writing in order.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// How many items a thread formats before it writes. Their text should fit the processor's cache.
const RUN: usize = 128;

/// A buffer for each thread, kept from one batch to the next.
pub(super) struct Buffers(Vec<Buffer>);

/// Its length changes with every word, so it must not share a line of the processor's cache with another.
#[derive(Default)]
#[repr(align(128))]
struct Buffer(Mutex<Vec<u8>>);

impl Default for Buffers {
    fn default() -> Self {
        Self((0..rayon::current_num_threads()).map(|_| Buffer::default()).collect())
    }
}

impl Buffers {
    /// Writes the text of each item. A thread writes its own run when those before it are out, so one
    /// thread's writing overlaps the others' formatting and no text waits in a queue.
    pub fn write<T: Sync>(
        &self,
        items: &[T],
        format: impl Fn(&T, &mut Vec<u8>) + Sync,
        out: impl Write + Send,
    ) -> io::Result<()> {
        let (taken, turn_changed) = (AtomicUsize::new(0), Condvar::new());
        let output = Mutex::new(Output { out, turn: 0, result: Ok(()) });
        let work = |Buffer(buffer): &Buffer| {
            let mut text = lock(buffer);
            loop {
                let turn = Turn {
                    number: taken.fetch_add(1, Ordering::Relaxed),
                    output: &output,
                    turn_changed: &turn_changed,
                };
                let Some(run) = items.chunks(RUN).nth(turn.number) else { return };
                text.clear();
                run.iter().for_each(|item| format(item, &mut text));
                if !turn.write(&text) {
                    return;
                }
            }
        };
        if items.len() <= RUN {
            work(&self.0[0]);
        } else {
            rayon::broadcast(|thread| work(&self.0[thread.index()]));
        }
        let Output { mut out, result, .. } = output.into_inner().unwrap_or_else(PoisonError::into_inner);
        result.and_then(|()| out.flush())
    }
}

struct Output<W> {
    out: W,
    /// The run that is to be written next.
    turn: usize,
    result: io::Result<()>,
}

/// One run's place in the order.
struct Turn<'a, W> {
    number: usize,
    output: &'a Mutex<Output<W>>,
    turn_changed: &'a Condvar,
}

impl<W: Write> Turn<'_, W> {
    /// Waits for the turn and writes `text`. Tells whether all has gone well so far.
    fn write(&self, text: &[u8]) -> bool {
        let is_early = |output: &mut Output<W>| output.turn != self.number && output.result.is_ok();
        let mut output =
            self.turn_changed.wait_while(lock(self.output), is_early).unwrap_or_else(PoisonError::into_inner);
        if output.result.is_ok() {
            output.result = output.out.write_all(text);
            output.turn += 1;
        }
        output.result.is_ok()
    }
}

impl<W> Drop for Turn<'_, W> {
    fn drop(&mut self) {
        // Those who come later must not wait for ever for a thread that has died.
        if std::thread::panicking() {
            lock(self.output).result = Err(io::ErrorKind::Other.into());
        }
        self.turn_changed.notify_all();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digits(number: &usize, text: &mut Vec<u8>) {
        writeln!(text, "{number}").unwrap();
    }

    #[test]
    fn the_order_is_kept_on_any_number_of_threads() {
        for (threads, count) in [(1, 1000), (2, 0), (2, RUN), (3, RUN + 1), (8, 40 * RUN)] {
            let (items, mut out): (Vec<_>, _) = ((0..count).collect(), Vec::new());
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| Buffers::default().write(&items, digits, &mut out)).unwrap();
            assert_eq!(out, items.iter().map(|it| format!("{it}\n")).collect::<String>().into_bytes());
        }
    }

    #[test]
    fn a_failed_write_stops_every_thread() {
        let (items, mut room): (Vec<_>, _) = ((0..40 * RUN).collect(), [0; 5000]);
        let error = Buffers::default().write(&items, digits, &mut room[..]).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::WriteZero);
    }
}
