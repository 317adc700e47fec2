//! The timeline of a recording that `dwell why` made.

use dwell_format::wait_notes::{self, Call, Note, SiteNumber, WaitFlags};
use dwell_format::{Malformed, Nanos};
use dwell_replay::{Batch, Hit, StackId, Tables};
use hashbrown::HashMap;

use super::Method;
use super::stacks::variable_at;
use super::timeline::{SiteId, Timeline, Wait};

struct Noted {
    stack: StackId,
    is_cut: bool,
    call: Call,
    /// Its site for waits that signals can end, and for those that they can't.
    sites: [Option<SiteId>; 2],
}

#[derive(Default)]
pub(super) struct FromNotes {
    noted: HashMap<SiteNumber, Noted>,
}

impl FromNotes {
    pub fn take(
        &mut self,
        batch: &Batch,
        hit: &Hit,
        tables: &Tables,
        timeline: &mut Timeline,
    ) -> Result<(), Malformed> {
        match Note::parse(batch.sample(hit).raw)? {
            Some(Note::Run { command, sees_wakeups }) => {
                timeline.command = command;
                timeline.quality.method = if sees_wakeups { Method::Bpf } else { Method::Proc };
                timeline.quality.has_wakers = sees_wakeups;
            }
            Some(Note::Site { number, is_cut, mut call }) => {
                if call.address != 0 {
                    call.object = variable_at(call.address, batch.space(hit), tables);
                }
                self.noted.insert(number, Noted { stack: hit.stack, is_cut, call, sites: [None; 2] });
            }
            Some(Note::Wait(wait)) => {
                let (wait, thread) = (self.wait(&wait, tables, timeline), timeline.thread(hit.task));
                timeline[thread].waits.push(wait);
            }
            Some(Note::Account(account)) => {
                let thread = timeline.thread(hit.task);
                let accounts = &mut timeline[thread].accounts;
                accounts.pop_if(|earlier| earlier.start == account.start);
                accounts.push(account);
            }
            Some(Note::Shortfall { stacks, waits, threads }) => {
                timeline.quality.lost_waits = stacks.saturating_add(waits);
                timeline.quality.lost_threads = threads;
            }
            None => {}
        }
        Ok(())
    }

    fn wait(&mut self, noted: &wait_notes::Wait, tables: &Tables, timeline: &mut Timeline) -> Wait {
        let wait_notes::Wait { start, blocked, queued, flags, holder, sampled, .. } = *noted;
        let is_uninterruptible = flags.contains(WaitFlags::UNINTERRUPTIBLE);
        let site = self.noted.get_mut(&noted.site).map(|Noted { stack, is_cut, call, sites }| {
            timeline.quality.cut += u64::from(*is_cut);
            let find = || timeline.site(*stack, call.clone(), is_uninterruptible, tables);
            *sites[usize::from(is_uninterruptible)].get_or_insert_with(find)
        });
        let weight = Nanos(sampled.map_or(0, |sampled| sampled.weight.into()));
        timeline.quality.sampling = timeline.quality.sampling.max(weight);
        let woken = start.0.saturating_add(blocked.0);
        Wait {
            start: start.0,
            woken,
            end: woken.saturating_add(queued.0),
            site: site.unwrap_or_default(),
            flags,
            waker: noted.waker.map(|tid| timeline.thread_of(tid)),
            waker_stack: self.noted.get(&noted.waker_site).map_or(StackId::EMPTY, |site| site.stack),
            holder,
            cause: None,
            sampled,
        }
    }
}
