//! Each thread's last switch out.
//!
//! Payloads name a thread by the kernel's own id, and all else by its id in the recorder's pid
//! namespace. A switch's sample has both.

use dwell_format::{Nanos, Record, Task, Tid};
use hashbrown::HashMap;

use super::State;

/// When a thread left its CPU.
pub(super) enum Began {
    /// At the switch that this sample is of.
    At(Vec<u8>),
    /// Before the recording.
    Earlier { task: Task, name: Vec<u8> },
}

struct Absence {
    began: Began,
    /// Zero for [`Began::Earlier`].
    time: Nanos,
    /// Whether it is a sleep that no switch or wakeup has ended.
    is_open: bool,
    /// Whether the kernel has told its length. It tells that of a wait for I/O twice.
    is_measured: bool,
}

#[derive(Default)]
pub(super) struct Threads {
    /// By the kernel's id.
    absences: HashMap<Tid, Absence>,
    kernel_ids: HashMap<Tid, Tid>,
    /// How many threads have not been seen since they were announced.
    unseen: usize,
    /// The sleeps whose threads were next seen running.
    pub unended: u64,
}

impl Threads {
    /// Notes a thread that was there before the recording. It is asleep until it is seen.
    pub fn announce(&mut self, task: Task, name: &[u8]) {
        let began = Began::Earlier { task, name: name.to_vec() };
        if task.tid.0 > 0 && self.kernel_ids.try_insert(task.tid, task.tid).is_ok() {
            self.absences
                .insert(task.tid, Absence { began, time: Nanos(0), is_open: true, is_measured: false });
            self.unseen += 1;
        }
    }

    /// Only for announced threads does this mean anything: others still have records after their switch.
    pub fn saw_running(&mut self, tid: Tid) {
        if self.unseen > 0 && matches!(self.began(tid), Some(Began::Earlier { .. })) {
            self.absences.remove(&tid);
            self.unseen -= 1;
        }
    }

    pub fn switch_out(&mut self, kernel_id: Tid, tid: Tid, state: State, time: Nanos, sample: Record) {
        if self.unseen > 0 && tid.0 > 0 && tid != kernel_id {
            // The announced ids are a namespace's, so a payload that has one means another thread.
            self.absences.retain(|_, absence| matches!(absence.began, Began::At(_)));
            self.kernel_ids.retain(|_, kernel_id| self.absences.contains_key(kernel_id));
            self.unseen = 0;
        }
        let mut bytes = self.remove(kernel_id).unwrap_or_default();
        // The idle threads share an id, and never sleep.
        if state == State::Gone || kernel_id.0 == 0 {
            self.kernel_ids.remove(&tid);
            return;
        }
        sample.bytes().clone_into(&mut bytes);
        let is_open = state == State::Asleep;
        self.absences
            .insert(kernel_id, Absence { began: Began::At(bytes), time, is_open, is_measured: false });
        if tid.0 > 0 {
            self.kernel_ids.insert(tid, kernel_id);
        }
    }

    /// Ends a thread's sleep, if it is in one, and returns when that began.
    pub fn wake(&mut self, kernel_id: Tid) -> Option<Nanos> {
        let absence = self.absences.get_mut(&kernel_id)?;
        std::mem::take(&mut absence.is_open).then_some(absence.time)
    }

    /// Whether a length that the kernel tells is news, of a thread whose switch out is known.
    pub fn measure(&mut self, kernel_id: Tid, is_sleep: bool) -> bool {
        let absence = self.absences.get_mut(&kernel_id);
        absence.is_some_and(|absence| !is_sleep || !std::mem::replace(&mut absence.is_measured, true))
    }

    pub fn began(&self, kernel_id: Tid) -> Option<&Began> {
        self.absences.get(&kernel_id).map(|absence| &absence.began)
    }

    pub fn kernel_id(&self, tid: Tid) -> Option<Tid> {
        self.kernel_ids.get(&tid).copied()
    }

    /// For a thread that has exited, or whose id a new one has taken.
    pub fn forget(&mut self, tid: Tid) {
        if let Some(kernel_id) = self.kernel_ids.remove(&tid) {
            self.remove(kernel_id);
        }
    }

    /// For when records were lost, among which any sleep may have ended.
    pub fn clear(&mut self) {
        *self = Self { unended: self.unended, ..Self::default() };
    }

    /// Returns the absence's buffer, to use again.
    fn remove(&mut self, kernel_id: Tid) -> Option<Vec<u8>> {
        let absence = self.absences.remove(&kernel_id)?;
        let Began::At(bytes) = absence.began else {
            self.unseen = self.unseen.saturating_sub(1);
            return None;
        };
        self.unended += u64::from(absence.is_open);
        Some(bytes)
    }
}
