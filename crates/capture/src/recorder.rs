//! The events of a recording, from opening them to their last record.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use dwell_format::features::BuildId;
use dwell_format::{
    AttrFlags, Body, Cursor, Events, Features, Header, Kind, Misc, ReadFormat, Reading, Record, SampleId,
};
use dwell_symbols::{Key, StandIns};
use dwell_sys::{Counter, limits};
use hashbrown::HashMap;

use crate::holder::Holder;
use crate::live::Live;
use crate::open::{Counters, anchor, fit_descriptors, open_all};
use crate::own::OwnSamples;
use crate::plan::{Plan, Selection};
use crate::rings::{Lane, RingSize, Rings};
use crate::users::UserSamples;
use crate::{RecordError, Settings, Source, Tally, Target, synthesize};

/// A ring that the locked-memory limit keeps below this is worth a warning.
const SMALL_RING: usize = 1 << 20;
const MOST_HELD_FILES: usize = 4096;

/// Open events that yield perf records, a round at a time.
///
/// Call [`start`](Self::start), then [`wait`](Self::wait) and [`drain`](Self::drain) in turn, then
/// [`finish`](Self::finish). [`crate::Session`] does that.
pub struct Recorder {
    plan: Plan,
    target: Target,
    settings: Settings,
    rings: Rings,
    /// See [`anchor`]. They need only stay open.
    _anchors: Vec<Counters>,
    header: Header,
    /// Present when records must be understood as they arrive.
    live: Option<Live>,
    sources: Vec<Box<dyn Source>>,
    sources_started: bool,
    /// Present when the recorder's own samples are recorded and unwanted.
    own: Option<OwnSamples>,
    users: Option<UserSamples>,
    held: Arc<StandIns>,
    holder: Option<Holder>,
    /// For each counter's id, the losses that earlier files have told of.
    told_losses: HashMap<u64, u64>,
    tally: Tally,
    warnings: Vec<String>,
}

/// What a finished recording holds, or one file of it.
#[derive(Debug)]
pub struct Summary {
    /// Its events and features.
    pub header: Header,
    /// Its counts.
    pub tally: Tally,
    /// What makes it incomplete, each with its remedy.
    pub warnings: Vec<String>,
    /// The summed samples that no checkpoint has settled. They come after all other records.
    pub sums: Vec<u8>,
    /// The mapped files that are held open.
    pub held: Arc<StandIns>,
    /// The perf maps of processes in containers, where no reader would find them.
    pub perf_maps: Vec<(Key, Vec<u8>)>,
}

/// What would be lost if the recorder were killed.
#[derive(Debug, Default)]
pub struct Checkpoint {
    /// The summed samples of threads that have ended since the last one. The recorder has forgotten them.
    pub settled: Vec<u8>,
    /// Those of all other threads, so far.
    pub snapshot: Vec<u8>,
    /// Binaries that are held, and are newly found not to be at their paths.
    pub strays: Vec<BuildId>,
    /// The mapped files that are held open.
    pub held: Arc<StandIns>,
}

impl Recorder {
    /// Opens the events, disabled, and maps their rings.
    pub fn open(
        selections: &[Selection],
        mut target: Target,
        mut settings: Settings,
        mut sources: Vec<Box<dyn Source>>,
    ) -> Result<Self, RecordError> {
        let mut warnings = Vec::new();
        let keeps_switches = settings.extra_records.contains(AttrFlags::CONTEXT_SWITCH);
        if sources.iter().any(|source| source.needs_switches()) {
            settings.extra_records |= AttrFlags::CONTEXT_SWITCH;
        }
        let mut plan = Plan::new(selections, &target, &settings, !sources.is_empty(), &mut warnings)?;
        let mut anchor = anchor(&plan.requests, &target);
        let free = fit_descriptors(&[&plan.requests, anchor.as_slice()].concat(), &mut target, &mut warnings);
        let anchors = open_all(anchor.as_mut_slice(), &target, &mut warnings)?;
        let counters = open_all(&mut plan.requests, &target, &mut warnings)?;
        let ids = counters.iter().map(|counters| counters.iter().map(|(_, counter)| counter.id()).collect());
        let opened =
            plan.events(ids.collect::<Result<_, _>>().map_err(RecordError::system("read an event's id"))?);
        let mut stored = plan.stored_events(&opened);
        if !keeps_switches {
            stored.iter_mut().for_each(|event| event.attr.flags -= AttrFlags::CONTEXT_SWITCH);
        }
        for source in &mut sources {
            let last_id = stored.iter().flat_map(|event| &event.ids).max().copied();
            stored.extend(source.events(last_id.unwrap_or(0) + 1));
        }
        let (mut header, opened) = (Header::new(stored), Events::from_iter(opened));
        plan.describe(&mut header.features)?;

        let rings = Rings::map(counters, &plan.lanes(), plan.ring_size, &opened, &settings)?;
        if matches!(plan.ring_size, RingSize::AtMost(pages) if rings.capacity() < SMALL_RING.min(pages * limits::page_size()))
        {
            let kilobytes = rings.capacity() / 1024;
            warnings.push(format!(
                "rings are only {kilobytes}K, so bursts may be lost: larger ones need a higher `ulimit -l`"
            ));
        }
        let (held, unwinds) =
            (Arc::<StandIns>::default(), !sources.is_empty() || plan.unwound.contains(&true));
        let live = (unwinds || settings.in_order || settings.is_split)
            .then(|| Live::new(opened, &header.events, &plan.unwound, keeps_switches, held.clone()));
        Ok(Self {
            own: OwnSamples::new(&plan.requests, header.events.len(), settings.omits_self)
                .filter(|_| target.is_system_wide()),
            users: target.user().map(|user| UserSamples::new(user, &header.events[..plan.shown()], &rings)),
            holder: (settings.holds_files || unwinds)
                .then(|| Holder::new(held.clone(), MOST_HELD_FILES.min(free / 2), target.is_system_wide())),
            held,
            plan,
            target,
            settings,
            rings,
            _anchors: anchors,
            header,
            live,
            sources,
            sources_started: false,
            told_losses: HashMap::new(),
            tally: Tally::default(),
            warnings,
        })
    }

    /// The events, and the features that follow from them.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The header's features, to add to before the recording starts.
    pub fn features_mut(&mut self) -> &mut Features {
        &mut self.header.features
    }

    /// Takes the warnings so far: what had to be given up to open the events.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    /// Appends the records that describe what is already running, and starts the events.
    pub fn start(&mut self, out: &mut Vec<u8>) -> Result<(), RecordError> {
        // Changes are followed before /proc is read, so that none falls between the two.
        if !self.target.waits_for_exec() {
            (self.plan.shown()..self.plan.requests.len())
                .try_for_each(|deputy| self.control(deputy, Counter::enable))?;
            self.control(self.plan.tracker, Counter::enable)?;
        }
        let (from, events, wanted) = (out.len(), &self.header.events, self.settings.synthesis);
        let tracked = events[self.plan.tracker].attr.flags;
        let warnings =
            synthesize::present_state(&events[0], &self.target, tracked, self.sees_kernel(), wanted, out);
        self.warnings.extend(warnings);
        self.holder.iter_mut().for_each(|holder| holder.note(events, &out[from..]));
        self.live.iter_mut().for_each(|live| live.learn(&out[from..]));
        Record::write(Kind::FINISHED_INIT, Misc::NONE, out, |_| {});
        match (self.settings.start_disabled, self.target.waits_for_exec()) {
            (true, _) => Ok(()),
            (false, true) => self.start_sources(),
            (false, false) => self.set_enabled(None, true).map(drop),
        }
    }

    /// Turns all events on or off, or the group of the one that is named. Returns false if there is none such.
    /// Threads and mappings are followed meanwhile, if the recorder was opened to start disabled or to be controlled.
    pub fn set_enabled(&mut self, name: Option<&str>, on: bool) -> Result<bool, RecordError> {
        let is_named = |index: &usize| name.is_none_or(|name| self.header.events[*index].name == name);
        let named: Vec<_> = (0..self.header.events.len()).filter(is_named).collect();
        let (requests, of_sources) =
            named.split_at(named.partition_point(|&index| index < self.plan.shown()));
        match (of_sources, self.sources_started) {
            ([], _) => {}
            (_, true) => self.sources.iter_mut().try_for_each(|source| source.pause(!on))?,
            (_, false) if on => self.start_sources()?,
            (_, false) => {}
        }
        // A member runs whenever its leader does.
        let leaders = requests.iter().map(|&index| self.plan.requests[index].leader.unwrap_or(index));
        let action = if on { Counter::enable } else { Counter::disable };
        leaders
            .filter(|&index| on || index != self.plan.tracker)
            .try_for_each(|index| self.control(index, action))?;
        Ok(!named.is_empty())
    }

    /// Waits until a round is wanted, one of `others` is readable, or `timeout` has passed.
    pub fn wait<'a>(
        &'a self,
        others: impl IntoIterator<Item = BorrowedFd<'a>>,
        timeout: Duration,
    ) -> Result<(), RecordError> {
        let started = self.sources.iter().filter(|_| self.sources_started);
        let others: Vec<_> = started.filter_map(|source| source.wakeup()).chain(others).collect();
        self.rings.wait(&others, timeout).map_err(RecordError::system("wait for records"))
    }

    /// Whether the last [`wait`](Self::wait) found every watched thread gone. A workload's end is
    /// told by its exit status instead: its events also hang up when it execs a setuid program.
    pub fn target_is_gone(&self) -> bool {
        self.rings.are_abandoned() && !self.target.waits_for_exec()
    }

    /// Appends one round: what every ring and source holds, then `FINISHED_ROUND`. An empty round
    /// appends nothing.
    pub fn drain(&mut self, out: &mut Vec<u8>) -> Result<(), RecordError> {
        self.round(Vec::new(), out)
    }

    /// Gives up the sums that are settled, and copies the others.
    pub fn checkpoint(&mut self) -> Checkpoint {
        let strays = self.holder.as_mut().map(Holder::take_strays).unwrap_or_default();
        let mut checkpoint = Checkpoint { strays, held: self.held.clone(), ..Checkpoint::default() };
        if let Some(live) = &self.live {
            self.sources.iter_mut().for_each(|source| source.checkpoint(live.machine(), &mut checkpoint));
        }
        self.tally.count(&self.header.events, &checkpoint.settled);
        checkpoint
    }

    /// Appends the last records of one file, while the events go on. [`Self::restate`] begins the next.
    pub fn cut(&mut self, out: &mut Vec<u8>) -> Result<Summary, RecordError> {
        let mut started = self.sources.iter_mut().filter(|_| self.sources_started);
        started.try_for_each(|source| source.prepare_cut())?;
        self.last_round(out)?;
        Ok(self.summarize())
    }

    /// Appends the records that describe what is running, as [`Self::start`] does for the first file.
    pub fn restate(&mut self, out: &mut Vec<u8>) {
        let (events, sees_kernel) = (&self.header.events, self.sees_kernel());
        if let Some(live) = &self.live {
            synthesize::restate(
                &events[0],
                events[self.plan.tracker].attr.flags,
                sees_kernel,
                live.machine(),
                out,
            );
        }
        Record::write(Kind::FINISHED_INIT, Misc::NONE, out, |_| {});
    }

    /// Stops the events and appends the last records.
    pub fn finish(mut self, out: &mut Vec<u8>) -> Result<Summary, RecordError> {
        if !self.sources_started {
            self.sources.clear();
        }
        self.sources.iter_mut().try_for_each(|source| source.stop())?;
        let leaders = self.plan.requests.iter().enumerate().filter(|(_, request)| request.leader.is_none());
        leaders.into_iter().try_for_each(|(event, _)| self.control(event, Counter::disable))?;
        self.last_round(out)?;
        if let Some(live) = &self.live {
            let from = out.len();
            self.sources.iter_mut().for_each(|source| source.finish(live.machine(), out));
            self.tally.count(&self.header.events, &out[from..]);
        }
        Ok(self.summarize())
    }

    /// `snapshot` has records that are in no ring any more.
    fn round(&mut self, mut snapshot: Vec<u8>, out: &mut Vec<u8>) -> Result<(), RecordError> {
        let (from, events) = (out.len(), &self.header.events);
        let mut from_rings = |bytes: &mut Vec<u8>| {
            let from = bytes.len();
            self.rings.drain(bytes);
            bytes.append(&mut snapshot);
            self.holder.iter_mut().for_each(|holder| holder.note(events, &bytes[from..]));
        };
        match &mut self.live {
            Some(live) => {
                live.drain(from_rings, if self.sources_started { &mut self.sources } else { &mut [] }, out)?
            }
            None => from_rings(out),
        }
        self.own.iter_mut().for_each(|own| own.remove(events, out, from));
        self.users.iter_mut().for_each(|users| users.remove_others(events, out, from));
        if out.len() > from {
            self.tally.count(events, &out[from..]);
            self.tally.rounds += 1;
            // The end of a round promises that nothing much older will come, as overwritten rings' samples do.
            if !self.plan.lanes().contains(&Lane::Overwritten) {
                Record::write(Kind::FINISHED_ROUND, Misc::NONE, out, |_| {});
            }
        }
        Ok(())
    }

    fn last_round(&mut self, out: &mut Vec<u8>) -> Result<(), RecordError> {
        let mut snapshot = Vec::new();
        self.rings.snapshot(&mut snapshot).map_err(RecordError::system("read an overwritten ring"))?;
        self.round(snapshot, out)?;
        self.account_for_losses(out)
    }

    fn summarize(&mut self) -> Summary {
        let (mut sums, mut header, mut warnings) = (Vec::new(), self.header.clone(), self.take_warnings());
        if let Some(live) = &mut self.live {
            self.sources.iter_mut().for_each(|source| source.take_sums(live.machine(), &mut sums));
            self.tally.count(&header.events, &sums);
            warnings.extend(live.take_warning());
        }
        let tally = std::mem::take(&mut self.tally);
        warnings.extend(tally.warnings(self.rings.capacity()));
        warnings.extend(self.sources.iter().flat_map(|source| source.warnings()));
        tally.times.iter().for_each(|times| header.features.set(times));
        let perf_maps = self.holder.as_ref().map(Holder::perf_maps).unwrap_or_default();
        Summary { header, tally, warnings, sums, held: self.held.clone(), perf_maps }
    }

    fn sees_kernel(&self) -> bool {
        let shown = &self.header.events[..self.plan.shown()];
        self.sources.iter().any(|source| !source.needs_switches())
            || shown.iter().any(|event| !event.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL))
    }

    /// Until then a held workload is a copy of the recorder.
    pub(crate) fn await_exec_of(&mut self, workload: u32) {
        self.own.iter_mut().for_each(|own| own.await_exec_of(workload));
    }

    fn start_sources(&mut self) -> Result<(), RecordError> {
        if !std::mem::replace(&mut self.sources_started, true) {
            self.sources.iter_mut().try_for_each(|source| source.start())?;
        }
        Ok(())
    }

    fn control(&self, event: usize, action: fn(&Counter) -> std::io::Result<()>) -> Result<(), RecordError> {
        self.rings.counters(event).try_for_each(action).map_err(RecordError::system("start or stop an event"))
    }

    /// The kernel writes a LOST record only before the next record that fits, so a loss at the end
    /// shows in the counters alone. As perf does, this appends each counter's total.
    fn account_for_losses(&mut self, out: &mut Vec<u8>) -> Result<(), RecordError> {
        // Room for a group of every event: a count and two times, then a value, id and loss for each.
        let mut words = vec![0; 3 + 3 * self.plan.requests.len()];
        let (mut shed, mut total) = (self.rings.take_shed(), 0);
        for (index, event) in self.header.events[..self.plan.shown()].iter().enumerate() {
            for (counter, &id) in self.rings.counters(index).zip(&event.ids) {
                let mut count = shed.dropped.remove(&index).unwrap_or(0);
                if event.attr.read_format.contains(ReadFormat::LOST) {
                    let words =
                        counter.read(&mut words).map_err(RecordError::system("read an event's losses"))?;
                    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
                    let reading = Reading::parse(event.attr.read_format, &mut Cursor::new(&bytes)).ok();
                    let own =
                        reading.and_then(|reading| reading.counters().find(|counter| counter.id == Some(id)));
                    let lost = own.and_then(|counter| counter.lost).unwrap_or(0);
                    count += lost.saturating_sub(self.told_losses.insert(id, lost).unwrap_or(0));
                }
                if count > 0 {
                    event.write_record(
                        &Body::LostSamples { count },
                        Misc::NONE,
                        &SampleId { id, ..SampleId::default() },
                        out,
                    );
                    total += count;
                }
            }
        }
        (self.tally.lost, self.tally.cut_stacks) = (self.tally.lost.max(total), shed.cut_stacks);
        Ok(())
    }
}
