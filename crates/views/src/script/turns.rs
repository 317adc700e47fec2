//! Formatting on every thread, and writing in order.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// How many items are formatted as one run. Their text should fit the processor's cache.
const RUN: usize = 128;

/// With this many runs waiting the output is slow, and the thread that writes can do the rest alone.
const MOST_WAITING: usize = 16;

/// Room for runs, kept from one batch to the next.
#[derive(Default)]
pub(super) struct Buffers(Mutex<Vec<Vec<u8>>>);

/// The runs that are formatted, and wait for their turn.
struct Queue<W> {
    texts: BTreeMap<usize, Vec<u8>>,
    turn: usize,
    /// Absent while a thread is writing, and after a failure.
    out: Option<W>,
    failure: Option<io::Error>,
}

impl Buffers {
    /// Writes the text of each run of items. No thread waits for another: one that finishes a run early leaves it to be
    /// written by the thread that has the run before.
    pub fn write<T: Sync>(
        &self,
        items: &[T],
        format: impl Fn(&[T], &mut Vec<u8>) + Sync,
        out: impl Write + Send,
    ) -> io::Result<()> {
        let (runs, taken) = (items.chunks(RUN), AtomicUsize::new(0));
        let queue = Mutex::new(Queue { texts: BTreeMap::new(), turn: 0, out: Some(out), failure: None });
        let work = || {
            let numbers = std::iter::repeat_with(|| taken.fetch_add(1, Ordering::Relaxed));
            for (number, run) in numbers.map_while(|number| Some((number, runs.clone().nth(number)?))) {
                let mut text = lock(&self.0).pop().unwrap_or_default();
                text.clear();
                format(run, &mut text);
                if !self.hand_in(number, text, &queue) {
                    return;
                }
            }
        };
        rayon::in_place_scope(|scope| {
            (1..runs.len().min(rayon::current_num_threads())).for_each(|_| scope.spawn(|_| work()));
            work();
        });
        let Queue { out, failure, .. } = queue.into_inner().unwrap_or_else(PoisonError::into_inner);
        failure.map_or_else(|| out.map_or(Ok(()), |mut out| out.flush()), Err)
    }

    /// Queues a run, and writes those whose turn has come unless another thread is at it.
    /// Tells whether to go on.
    fn hand_in<W: Write>(&self, number: usize, text: Vec<u8>, shared: &Mutex<Queue<W>>) -> bool {
        let mut queue = lock(shared);
        queue.texts.insert(number, text);
        while let Queue { texts, turn, out: out @ Some(_), .. } = &mut *queue
            && let Some((text, mut out)) = texts.remove(turn).and_then(|text| Some((text, out.take()?)))
        {
            *turn += 1;
            drop(queue);
            let written = out.write_all(&text);
            lock(&self.0).push(text);
            queue = lock(shared);
            (queue.out, queue.failure) = (written.is_ok().then_some(out), written.err());
        }
        queue.failure.is_none() && (queue.out.is_some() || queue.texts.len() < MOST_WAITING)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digits(numbers: &[usize], text: &mut Vec<u8>) {
        numbers.iter().for_each(|number| writeln!(text, "{number}").unwrap());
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
