//! Writing the notes that explain waits. A site is written once, and then goes by its number.

use dwell_format::wait_notes::{Call, EVENT, Note, SiteNumber, Wait, WaitFlags};
use dwell_format::{Body, Event, Misc, Nanos, Pid, Sample, SampleId, SampleType, Task, Tid, Words};
use dwell_replay::Machine;
use dwell_sys::procfs;
use hashbrown::{HashMap, HashSet};

use super::call::Waiting;
use super::ledger::AccountId;
use super::message::{Detail, Losses, Message};
use crate::source::source_event;

/// How many sites are remembered before all are forgotten, those of dead processes among them.
const MAX_SITES: usize = 50_000;

pub fn event(id: u64) -> Event {
    source_event(EVENT, id, SampleType::CALLCHAIN | SampleType::RAW)
}

#[derive(PartialEq, Eq, Hash)]
struct Site {
    /// The version of the address space.
    space: u32,
    chain: Vec<u64>,
    call: Call,
}

/// What has come ahead of a thread's wait. Each part has the reading of the clock at which its wait begins.
#[derive(Default)]
struct Ahead {
    call: Option<(u64, Waiting)>,
    waker_site: Option<(u64, SiteNumber)>,
}

pub struct Notes {
    event: Event,
    /// The first note, until it has been written.
    run: Option<Note>,
    sites: HashMap<Site, SiteNumber>,
    last_site: SiteNumber,
    ahead: HashMap<AccountId, Ahead>,
    /// The wakers outside the recording that have been looked up.
    strangers: HashSet<Tid>,
    latest: (Task, Nanos),
}

impl Notes {
    pub fn new(event: Event, command: Option<u32>, sees_wakeups: bool) -> Self {
        let run = Some(Note::Run { command: command.map(|pid| Pid(pid.cast_signed())), sees_wakeups });
        let (sites, last_site, ahead, strangers) = Default::default();
        Self { event, run, sites, last_site, ahead, strangers, latest: (Task::NONE, Nanos(0)) }
    }

    /// Appends what a message tells. `machine` must be as it was at the message's time.
    pub fn take(
        &mut self,
        message: Message,
        chain: &[u64],
        is_cut: bool,
        machine: &Machine,
        out: &mut Vec<u8>,
    ) {
        let Message { entry, task, time, detail, .. } = message;
        // A message that was slow to arrive must not go back before the notes that it refers to.
        self.latest = (task, time.max(self.latest.1));
        let site = |call| Site { space: machine.space(task.pid).version(), chain: chain.to_vec(), call };
        match detail {
            Detail::Call(call) => {
                self.ahead.entry(entry.account).or_default().call = Some((entry.before, *call))
            }
            Detail::Waker => {
                let number = self.number(site(Call::default()), is_cut, out);
                self.ahead.entry(entry.account).or_default().waker_site = Some((entry.before, number));
            }
            Detail::Pause(_) => {}
            Detail::Totals { account, .. } => {
                self.ahead.remove(&entry.account);
                self.write(&Note::Account(account), &[], out);
            }
            Detail::Wait(mut wait) => {
                let Ahead { call, waker_site } = self.ahead.remove(&entry.account).unwrap_or_default();
                let waiting = call.filter(|&(before, _)| before == entry.before).unwrap_or_default().1;
                let waker_site =
                    waker_site.filter(|&(before, _)| before == entry.before).unwrap_or_default().1;
                if wait.blocked.0 > 0 && (!chain.is_empty() || waiting.call != Call::default()) {
                    wait.site = self.number(site(waiting.call), is_cut, out);
                }
                wait.flags.set(WaitFlags::HAS_TIMEOUT, waiting.has_timeout);
                wait.waker.inspect(|&waker| self.introduce(waker, machine, out));
                self.write(&Note::Wait(Wait { holder: waiting.holder, waker_site, ..wait }), &[], out);
            }
        }
    }

    pub fn finish(&mut self, Losses { stacks, waits, threads, .. }: Losses, out: &mut Vec<u8>) {
        self.write(&Note::Shortfall { stacks, waits, threads }, &[], out);
    }

    fn number(&mut self, site: Site, is_cut: bool, out: &mut Vec<u8>) -> SiteNumber {
        if let Some(&number) = self.sites.get(&site) {
            return number;
        }
        if self.sites.len() == MAX_SITES {
            self.sites.clear();
        }
        self.last_site.0 += 1;
        self.write(&Note::Site { number: self.last_site, is_cut, call: site.call.clone() }, &site.chain, out);
        self.sites.insert(site, self.last_site);
        self.last_site
    }

    /// Names a waker that is not being recorded.
    fn introduce(&mut self, tid: Tid, machine: &Machine, out: &mut Vec<u8>) {
        let id = tid.0.cast_unsigned();
        if machine.thread(tid).is_none()
            && self.strangers.insert(tid)
            && let (Ok(pid), Ok(stat)) = (procfs::process_of(id), procfs::Stat::of_thread(id))
        {
            let task = Task::new(pid.cast_signed(), tid.0);
            let place = SampleId { task, time: self.latest.1, id: self.event.ids[0], ..SampleId::default() };
            self.event.write_record(&Body::Comm { task, name: &stat.comm }, Misc::NONE, &place, out);
        }
    }

    fn write(&mut self, note: &Note, chain: &[u64], out: &mut Vec<u8>) {
        if let Some(run) = self.run.take() {
            self.write(&run, &[], out);
        }
        let (mut payload, words, (task, time)) =
            (Vec::new(), Words::pack(chain.iter().copied()), self.latest);
        note.write(&mut payload);
        let sample = Sample { misc: Misc::USER, id: self.event.ids[0], task, time, ..Sample::default() };
        self.event.write_sample(&Sample { callchain: Words(&words), raw: &payload, ..sample }, out);
    }
}
