//! What each thread did when, for a viewer with a timeline.

use std::ops::Range;

use dwell_format::Nanos;
use dwell_replay::Tables;
use hashbrown::HashMap;

use super::timeline::{Site, ThreadId, Timeline, Wait};
use super::{Kind, Stack, Who};

/// The lives of the recorded threads.
#[derive(Debug, Default)]
pub struct History {
    /// Each thread with the time in which it was watched, and its pauses in order. It ran between those.
    pub threads: Vec<(Who, Range<Nanos>, Vec<Pause>)>,
    /// Where they paused.
    pub sites: Vec<PauseSite>,
}

/// A time off the CPU: blocked from `start` until `woken`, and then waiting for a CPU. Either part may be empty.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Pause {
    pub start: Nanos,
    pub woken: Nanos,
    pub end: Nanos,
    /// An index in [`History::sites`].
    pub site: usize,
    /// An index in [`History::threads`].
    pub waker: Option<usize>,
}

/// A place where threads wait, and what for.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct PauseSite {
    pub kind: Kind,
    pub call: Vec<u8>,
    pub object: Vec<u8>,
    pub stack: Stack,
}

impl History {
    pub(super) fn of(timeline: &Timeline, tables: &Tables) -> Self {
        let places: HashMap<ThreadId, usize> =
            timeline.watched().map(|(thread, _)| thread).zip(0..).collect();
        let (mut history, mut sites) = (Self::default(), HashMap::new());
        for (_, life) in timeline.watched() {
            let pause = |wait: &Wait| Pause {
                start: Nanos(wait.start),
                woken: Nanos(wait.woken),
                end: Nanos(wait.end),
                site: *sites.entry(wait.site).or_insert_with(|| {
                    let Site { kind, call, object, stack, .. } = timeline[wait.site].clone();
                    history.sites.push(PauseSite { kind, call, object, stack });
                    history.sites.len() - 1
                }),
                waker: wait.waker.or(wait.cause).and_then(|waker| places.get(&waker).copied()),
            };
            let pauses = life.waits.iter().map(pause).collect();
            history.threads.push((life.who(tables), Nanos(life.span.start)..Nanos(life.span.end), pauses));
        }
        history
    }
}
