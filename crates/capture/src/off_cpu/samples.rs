//! Off-CPU samples as perf records: the timed ones at once, and the sums at the end.

use std::collections::BTreeMap;

use dwell_format::{Body, Event, Misc, Nanos, Sample, SampleId, SampleType, Task, Words, context};
use dwell_replay::{CommId, Machine, Mapping, OFF_CPU_EVENT};
use hashbrown::HashMap;

use super::chains::mappings_under;
use super::ledger::{AccountId, Ledger, Posting};
use super::message::{Detail, Message};
use crate::source::source_event;

/// Where a thread waited, with all that a reader needs to name it after the thread has gone.
#[derive(Default, PartialEq, Eq, Hash)]
struct Site {
    comm: Option<CommId>,
    cpu: Option<u32>,
    chain: Vec<u64>,
    mappings: Vec<Mapping>,
}

/// A site's number, counting from 1. The default stands for an unknown site.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct SiteId(usize);

/// The thread behind an account, as it last was.
struct Owner {
    task: Task,
    comm: Option<CommId>,
    cpu: Option<u32>,
    sites: HashMap<Site, SiteId>,
    /// How many checkpoints there have been since its account was closed.
    closed_for: Option<u8>,
}

/// The `offcpu-time` event. Unlike perf's it has no raw payload, so that every version of perf reads its
/// samples as it reads any other.
pub fn event(id: u64, records_cpu: bool) -> Event {
    let mut fields = SampleType::IP | SampleType::PERIOD | SampleType::CALLCHAIN;
    fields.set(SampleType::CPU, records_cpu);
    source_event(OFF_CPU_EVENT, id, fields)
}

/// Takes in messages and gives out records.
pub struct Samples {
    event: Event,
    ledger: Ledger<SiteId>,
    owners: BTreeMap<AccountId, Owner>,
    /// The time of the last summed record that has been given out for good.
    time: Nanos,
}

impl Samples {
    pub fn new(event: Event, threshold: u64) -> Self {
        Self { event, ledger: Ledger::new(threshold), owners: BTreeMap::new(), time: Nanos::SUMMED }
    }

    /// Accounts for a message, and appends its sample if it is timed. `machine` must be as it was at the
    /// message's time.
    pub fn take(
        &mut self,
        message: &Message,
        chain: &[u64],
        machine: &Machine,
        out: &mut Vec<u8>,
    ) -> Posting {
        let (&Message { entry, task, time, .. }, id) = (message, self.event.ids[0]);
        let cpu = self.event.attr.sample_type.contains(SampleType::CPU).then_some(message.cpu);
        let owner = owner_of(&mut self.owners, message, cpu, machine);
        let posting = self.ledger.post(&entry, || {
            let site = Site {
                comm: owner.comm,
                cpu,
                chain: chain.to_vec(),
                mappings: mappings_under(chain, message, machine),
            };
            let next = SiteId(owner.sites.len() + 1);
            *owner.sites.entry(site).or_insert(next)
        });
        if let Posting::Timed(length) = posting {
            write_sample(
                &self.event,
                &SampleId { task, time, cpu, id, ..SampleId::default() },
                length,
                chain,
                out,
            );
        }
        posting
    }

    /// Follows a thread's clock through a message whose time doesn't count.
    pub fn skip(&mut self, message: &Message, machine: &Machine) {
        let cpu = self.event.attr.sample_type.contains(SampleType::CPU).then_some(message.cpu);
        owner_of(&mut self.owners, message, cpu, machine);
        self.ledger.skip(&message.entry);
    }

    /// Appends to `settled` the sums of the threads that had ended by the last checkpoint, of which no late word
    /// can come any more, and forgets them. Appends all other sums to `snapshot`.
    pub fn checkpoint(&mut self, machine: &Machine, settled: &mut Vec<u8>, snapshot: &mut Vec<u8>) {
        self.owners.values_mut().for_each(|owner| owner.closed_for = owner.closed_for.map(|count| count + 1));
        for (account, owner) in
            Vec::from_iter(self.owners.extract_if(.., |_, owner| owner.closed_for > Some(1)))
        {
            self.time = self.write_sums(account, &owner, self.time, machine, settled);
            self.ledger.remove(account);
        }
        self.write_all_sums(machine, snapshot);
    }

    /// Appends all sums, and one of `stray_time` that belongs to no known thread. Later sums begin at zero.
    pub fn take_sums(&mut self, stray_time: u64, machine: &Machine, out: &mut Vec<u8>) {
        let time = Nanos(self.write_all_sums(machine, out).0 + 1);
        if stray_time > 0 {
            let place = SampleId {
                task: Task::NONE,
                time,
                cpu: Some(0),
                id: self.event.ids[0],
                ..SampleId::default()
            };
            write_sample(&self.event, &place, stray_time, &[], out);
        }
        self.ledger.begin_afresh();
        self.owners.values_mut().for_each(|owner| owner.sites.clear());
        self.time = Nanos::SUMMED;
    }

    fn write_all_sums(&self, machine: &Machine, out: &mut Vec<u8>) -> Nanos {
        self.owners
            .iter()
            .fold(self.time, |time, (&account, owner)| self.write_sums(account, owner, time, machine, out))
    }

    /// Appends records with times after `time`, and returns the last one's.
    ///
    /// By the end a reader has seen threads exit, exec and pass on their ids. So each sum follows the name
    /// and the mappings that it had, unless the sums of the same thread before it have just given them.
    fn write_sums(
        &self,
        account: AccountId,
        owner: &Owner,
        mut time: Nanos,
        machine: &Machine,
        out: &mut Vec<u8>,
    ) -> Nanos {
        let (event, task, unknown) = (&self.event, owner.task, Site::default());
        let mut sites = vec![&unknown; owner.sites.len() + 1];
        owner.sites.iter().for_each(|(site, id)| sites[id.0] = site);
        let mut next_place = |cpu| {
            time.0 += 1;
            SampleId { task, time, cpu, id: event.ids[0], ..SampleId::default() }
        };
        let (mut named, mut mapped) = (None, Vec::<Mapping>::new());
        for sum in self.ledger.sums(account) {
            let site = sites[sum.stack.0];
            let (comm, cpu) = (site.comm.or(owner.comm), site.cpu.or(owner.cpu));
            if let Some(comm) = comm.filter(|&comm| named.replace(comm) != Some(comm)) {
                let name = machine.comm(comm);
                event.write_record(&Body::Comm { task, name }, Misc::NONE, &next_place(cpu), out);
            }
            for mapping in &site.mappings {
                if !mapped.contains(mapping) {
                    mapped.retain(|other| other.end <= mapping.start || mapping.end <= other.start);
                    mapped.push(*mapping);
                    let body = Body::Mmap(machine.mmap_record(task, mapping));
                    event.write_record(&body, Misc::USER, &next_place(cpu), out);
                }
            }
            write_sample(event, &next_place(cpu), sum.nanoseconds, &site.chain, out);
        }
        time
    }
}

fn owner_of<'a>(
    owners: &'a mut BTreeMap<AccountId, Owner>,
    message: &Message,
    cpu: Option<u32>,
    machine: &Machine,
) -> &'a mut Owner {
    let Message { entry, task, .. } = *message;
    let comm = machine.thread(task.tid).filter(|thread| thread.is_named).map(|thread| thread.comm);
    let owner = owners.entry(entry.account).or_insert(Owner {
        task,
        comm,
        cpu,
        sites: HashMap::new(),
        closed_for: None,
    });
    // The message that closes an account at an exec comes after the thread has its next name.
    if entry.wait > 0 {
        (owner.task, owner.comm, owner.cpu) = (task, comm, cpu);
    }
    owner.closed_for =
        owner.closed_for.or(matches!(message.detail, Detail::Totals { is_last: true, .. }).then_some(0));
    owner
}

fn write_sample(event: &Event, place: &SampleId, nanoseconds: u64, chain: &[u64], out: &mut Vec<u8>) {
    let words = Words::pack(chain.iter().copied());
    let sample = Sample {
        misc: if chain.first() == Some(&context::KERNEL) { Misc::KERNEL } else { Misc::USER },
        id: place.id,
        ip: chain.get(1).copied().unwrap_or(0),
        task: place.task,
        time: place.time,
        cpu: place.cpu,
        period: nanoseconds,
        callchain: Words(&words),
        ..Sample::default()
    };
    event.write_sample(&sample, out);
}
