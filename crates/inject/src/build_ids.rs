//! Adding the build ids of a recording's binaries, to its list of them or to their mappings.

use dwell_format::features::BuildId;
use dwell_format::{
    Body, Event, FileIdentity, Header, Kind, Misc, Mmap, Pid, Record, SampleId, SampleType, context,
};
use dwell_replay::{DsoId, DsoKind, Mapping, decode};
use dwell_symbols::Missing;
use hashbrown::HashMap;

use crate::follower::Follower;
use crate::{Error, Files, Stage};

const PROT_EXEC: u32 = 4;

/// Which binaries get their build ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Identified {
    /// Those that a sample, its call chain, its branches or its data are in.
    Sampled,
    /// Every one that is mapped.
    Mapped,
}

/// Where build ids are put.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carrier {
    /// A file's header, or records of their own in a stream.
    List,
    /// `MMAP2` records. For [`Identified::Sampled`], a file's mapping moves to its first sample.
    Mappings,
}

/// The stage of `inject -b`, `-B`, `--buildid-all` and `--mmap2-buildid-all`.
pub struct BuildIds {
    identified: Identified,
    carrier: Carrier,
    input: Follower,
    /// What a reader of the output knows, where mappings wait for their samples.
    output: Follower,
    /// The number that `output` has for a binary of `input`.
    renumbered: HashMap<DsoId, DsoId>,
    /// The binaries that were looked for.
    found: HashMap<DsoId, Option<Vec<u8>>>,
}

impl BuildIds {
    /// A stage that takes from `files` the ids that were not recorded.
    pub fn new(files: &Files, identified: Identified, carrier: Carrier) -> Self {
        let (input, output) = (Follower::new(files), Follower::new(files));
        Self { identified, carrier, input, output, renumbered: HashMap::new(), found: HashMap::new() }
    }

    fn defers_mappings(&self) -> bool {
        (self.identified, self.carrier) == (Identified::Sampled, Carrier::Mappings)
    }

    /// Looks for a binary's id, and lists it if that is asked. Each is looked for once.
    fn identify(&mut self, dso: DsoId, out: &mut Vec<u8>) {
        let dsos = self.input.machine.dsos();
        self.found.entry(dso).or_insert_with(|| {
            let id = dsos.find_build_id(dso)?;
            if self.carrier == Carrier::List && !dsos.is_listed(dso) {
                let misc = if dsos[dso].is_kernel() { Misc::KERNEL } else { Misc::USER };
                let path = dsos[dso].lookup_path().to_vec();
                BuildId { misc, machine: Pid(-1), id: id.clone(), path }.write(out);
            }
            Some(id)
        });
    }

    fn build_id(&self, dso: DsoId) -> Option<FileIdentity<'_>> {
        self.found.get(&dso)?.as_deref().map(FileIdentity::BuildId)
    }

    fn take_mapping(&mut self, record: Record, mmap: Mmap, id: &SampleId, out: &mut Vec<u8>) {
        let Some(Mapping { dso, protection, flags, .. }) = self.input.made_by(record.misc(), &mmap) else {
            return out.extend_from_slice(record.bytes());
        };
        if self.defers_mappings() && self.input.machine.dsos()[dso].kind == DsoKind::File {
            return;
        }
        if self.identified == Identified::Mapped || self.carrier == Carrier::Mappings {
            self.identify(dso, out);
        }
        match (self.carrier, self.build_id(dso), self.input.events.of(record)) {
            (Carrier::Mappings, Some(identity), Some(event)) => event.write_record(
                &Body::Mmap(Mmap { identity, protection, flags, ..mmap }),
                record.misc(),
                id,
                out,
            ),
            _ => out.extend_from_slice(record.bytes()),
        }
    }

    /// Appends what a reader needs for the addresses of a sample or a deferred chain.
    fn touch(
        &mut self,
        addresses: impl Iterator<Item = u64>,
        event: usize,
        at: &SampleId,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        for address in addresses.filter(|&address| address < context::LOWEST) {
            let machine = &self.input.machine;
            let found =
                machine.space(at.task.pid).find(address).or_else(|| machine.kernel_space().find(address));
            let Some(&mapping) = found else { continue };
            let is_deferred = self.defers_mappings() && machine.dsos()[mapping.dso].kind == DsoKind::File;
            self.identify(mapping.dso, out);
            if is_deferred && !self.is_known(&mapping, at.task.pid, address) {
                let start = out.len();
                self.write_mapping(&mapping, &self.input.events[event], at, out);
                self.give(&out[start..])?;
                let made = self.output.machine.space(at.task.pid).find(address);
                self.renumbered.extend(made.map(|made| (mapping.dso, made.dso)));
            }
        }
        Ok(())
    }

    /// Whether a reader of the output would place `address` where `mapping` does.
    fn is_known(&self, mapping: &Mapping, pid: Pid, address: u64) -> bool {
        self.output.machine.space(pid).find(address).is_some_and(|known| {
            self.renumbered.get(&mapping.dso) == Some(&known.dso)
                && known.offset_of(address) == mapping.offset_of(address)
        })
    }

    fn write_mapping(&self, mapping: &Mapping, event: &Event, at: &SampleId, out: &mut Vec<u8>) {
        let mmap = self.input.machine.mmap_record(at.task, mapping);
        let mmap = Mmap { identity: self.build_id(mapping.dso).unwrap_or(mmap.identity), ..mmap };
        let misc =
            if mapping.protection & PROT_EXEC != 0 { Misc::USER } else { Misc::USER | Misc::MMAP_DATA };
        event.write_record(&Body::Mmap(mmap), misc, at, out);
    }

    /// Notes records that a reader of the output will see.
    fn give(&mut self, records: &[u8]) -> Result<(), Error> {
        Record::each(records).try_for_each(|record| self.output.apply(record).map(drop))
    }

    fn take_sample(&mut self, record: Record, out: &mut Vec<u8>) -> Result<(), Error> {
        let Some(event) = self.input.events.index_of(record) else { return Ok(()) };
        let sample = decode(&self.input.events[event], record)?;
        let (task, time, id, stream_id, cpu) =
            (sample.task, sample.time, sample.id, sample.stream_id, sample.cpu);
        let chain = sample.callchain.iter().take_while(|&address| address != context::USER_DEFERRED);
        let branches = sample.branches.iter().flat_map(|branch| [branch.from, branch.to]);
        let addresses = [sample.ip, sample.addr].into_iter().filter(|&address| address != 0);
        let at = SampleId { task, time, id, stream_id, cpu };
        self.touch(addresses.chain(chain).chain(branches), event, &at, out)
    }
}

impl Stage for BuildIds {
    fn begin(&mut self, header: &mut Header) -> Result<(), Error> {
        // These hide which binaries they pass through.
        let hides =
            |event: &Event| event.attr.sample_type.intersects(SampleType::STACK_USER | SampleType::AUX);
        if header.events.iter().any(hides) {
            self.identified = Identified::Mapped;
        }
        self.input.begin(header)?;
        self.output.begin(header)
    }

    fn gives_build_ids(&self) -> bool {
        true
    }

    fn take(&mut self, record: Record, out: &mut Vec<u8>) -> Result<(), Error> {
        let is_by_samples = self.identified == Identified::Sampled;
        if record.kind() == Kind::SAMPLE {
            if is_by_samples {
                self.take_sample(record, out)?;
            }
            out.extend_from_slice(record.bytes());
            return Ok(());
        }
        let (body, id) = self.input.apply(record)?;
        match body {
            Body::DeferredChain { chain, .. } if is_by_samples => {
                self.touch(chain.iter(), self.input.events.index_of(record).unwrap_or(0), &id, out)?
            }
            // A hardware trace hides its binaries too. This comes before all mappings.
            Body::Other { kind: Kind::AUXTRACE_INFO, .. } => self.identified = Identified::Mapped,
            _ => {}
        }
        let start = out.len();
        match body {
            Body::Mmap(mmap) => self.take_mapping(record, mmap, &id, out),
            _ => out.extend_from_slice(record.bytes()),
        }
        if self.defers_mappings() { self.give(&out[start..]) } else { Ok(()) }
    }

    fn notes(&self) -> Vec<String> {
        let dsos = self.input.machine.dsos();
        let files = dsos.iter().filter(|(_, dso)| dso.kind == DsoKind::File && dso.path.starts_with(b"/"));
        // Data files are mapped too.
        let mut unusable = files
            .filter_map(|(id, dso)| Some((dso, dsos.outcome(id)?.err()?)))
            .filter(|(_, cause)| !matches!(cause, Missing::NotElf | Missing::NotRegular));
        Vec::from_iter(unusable.next().map(|(dso, cause)| {
            let (count, path) = (1 + unusable.count(), String::from_utf8_lossy(&dso.path));
            format!("Warning: {count} binaries got no build id, such as {}: {cause}.", path.escape_debug())
        }))
    }
}
