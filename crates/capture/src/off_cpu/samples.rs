//! Off-CPU samples as perf records: the timed ones at once, and the sums at the end.

use dwell_format::{Body, Event, Misc, Nanos, Sample, SampleId, SampleType, Task, Words, context};
use dwell_replay::{CommId, Machine, Mapping, OFF_CPU_EVENT};
use hashbrown::HashMap;

use super::chains::mappings_under;
use super::ledger::{AccountId, Ledger, Posting};
use super::message::Message;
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
#[derive(Clone, Copy)]
struct Owner {
    task: Task,
    comm: Option<CommId>,
    cpu: Option<u32>,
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
    sites: HashMap<Site, SiteId>,
    owners: HashMap<AccountId, Owner>,
}

impl Samples {
    pub fn new(event: Event, threshold: u64) -> Self {
        Self { event, ledger: Ledger::new(threshold), sites: HashMap::new(), owners: HashMap::new() }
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
        let Message { entry, task, time, .. } = *message;
        let comm = machine.thread(task.tid).filter(|thread| thread.is_named).map(|thread| thread.comm);
        let cpu = self.event.attr.sample_type.contains(SampleType::CPU).then_some(message.cpu);
        // The message that closes an account at an exec comes after the thread has its next name.
        let owner = self.owners.entry(entry.account).or_insert(Owner { task, comm, cpu });
        if entry.wait > 0 {
            *owner = Owner { task, comm, cpu };
        }

        let posting = self.ledger.post(&entry, || {
            let site =
                Site { comm, cpu, chain: chain.to_vec(), mappings: mappings_under(chain, message, machine) };
            let next = SiteId(self.sites.len() + 1);
            *self.sites.entry(site).or_insert(next)
        });
        if posting == Posting::Timed {
            let place = SampleId { task, time, cpu, id: self.event.ids[0], ..SampleId::default() };
            write_sample(&self.event, &place, entry.wait, chain, out);
        }
        posting
    }

    /// Appends the sums, and one of `stray_time` that belongs to no known thread.
    ///
    /// By the end a reader has seen threads exit, exec and pass on their ids. So each sum follows the name
    /// and the mappings that it had, unless the sums of the same thread before it have just given them.
    pub fn finish(self, stray_time: u64, machine: &Machine, out: &mut Vec<u8>) {
        let Self { event, ledger, sites, owners, .. } = self;
        let unknown = Site::default();
        let mut sites_by_id = vec![&unknown; sites.len() + 1];
        sites.iter().for_each(|(site, id)| sites_by_id[id.0] = site);

        let mut time = Nanos::SUMMED;
        let mut next_place = |task, cpu| {
            time.0 += 1;
            SampleId { task, time, cpu, id: event.ids[0], ..SampleId::default() }
        };
        let (mut account, mut named, mut mapped) = (None, None, Vec::<Mapping>::new());
        for sum in ledger.settle() {
            let (site, owner) = (sites_by_id[sum.stack.0], owners[&sum.account]);
            let (task, comm, cpu) = (owner.task, site.comm.or(owner.comm), site.cpu.or(owner.cpu));
            if account.replace(sum.account) != Some(sum.account) {
                named = None;
                mapped.clear();
            }
            if let Some(comm) = comm.filter(|&comm| named.replace(comm) != Some(comm)) {
                let name = machine.comm(comm);
                event.write_record(&Body::Comm { task, name }, Misc::NONE, &next_place(task, cpu), out);
            }
            for mapping in &site.mappings {
                if !mapped.contains(mapping) {
                    mapped.retain(|other| other.end <= mapping.start || mapping.end <= other.start);
                    mapped.push(*mapping);
                    let body = Body::Mmap(machine.mmap_record(task, mapping));
                    event.write_record(&body, Misc::USER, &next_place(task, cpu), out);
                }
            }
            write_sample(&event, &next_place(task, cpu), sum.nanoseconds, &site.chain, out);
        }
        if stray_time > 0 {
            write_sample(&event, &next_place(Task::NONE, Some(0)), stray_time, &[], out);
        }
    }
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
