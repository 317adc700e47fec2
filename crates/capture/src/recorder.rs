//! The events of a recording, from opening them to their last record.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use dwell_format::{
    AttrFlags, Body, Cursor, Event, Features, Header, Kind, Misc, ReadFormat, Reading, Record, SampleId,
};
use dwell_sys::Counter;

use crate::live::Live;
use crate::open::open_all;
use crate::own::OwnSamples;
use crate::plan::{Plan, Selection};
use crate::rings::Rings;
use crate::{RecordError, Settings, Source, Tally, Target, synthesize};

/// Open events that yield perf records, a round at a time.
///
/// Call [`start`](Self::start), then [`wait`](Self::wait) and [`drain`](Self::drain) in turn, then
/// [`finish`](Self::finish). [`crate::Session`] does that.
pub struct Recorder {
    plan: Plan,
    target: Target,
    settings: Settings,
    rings: Rings,
    header: Header,
    /// Present when records must be understood as they arrive.
    live: Option<Live>,
    sources: Vec<Box<dyn Source>>,
    sources_started: bool,
    /// Present when the recorder's own samples are recorded and unwanted.
    own: Option<OwnSamples>,
    tally: Tally,
    warnings: Vec<String>,
}

/// What a finished recording holds.
#[derive(Debug)]
pub struct Summary {
    /// Its events and features.
    pub header: Header,
    /// Its counts.
    pub tally: Tally,
    /// What makes it incomplete, each with its remedy.
    pub warnings: Vec<String>,
}

impl Recorder {
    /// Opens the events, disabled, and maps their rings.
    pub fn open(
        selections: &[Selection],
        target: Target,
        mut settings: Settings,
        mut sources: Vec<Box<dyn Source>>,
    ) -> Result<Self, RecordError> {
        let mut warnings = Vec::new();
        let keeps_switches = settings.extra_records.contains(AttrFlags::CONTEXT_SWITCH);
        if sources.iter().any(|source| source.needs_switches()) {
            settings.extra_records |= AttrFlags::CONTEXT_SWITCH;
        }
        let mut plan = Plan::new(selections, &target, &settings, !sources.is_empty(), &mut warnings)?;
        let counters = open_all(&mut plan.requests, &target, &mut warnings)?;
        let rings = Rings::map(counters, plan.ring_size)?;
        let mut opened = Vec::new();
        for (index, request) in plan.requests.iter().enumerate() {
            let ids = rings.counters(index).map(Counter::id).collect::<Result<_, _>>();
            let ids = ids.map_err(RecordError::system("read an event's id"))?;
            opened.push(Event::new(&request.name, request.attr.clone(), ids));
        }
        let mut stored = plan.stored_events(&opened);
        if !keeps_switches {
            stored.iter_mut().for_each(|event| event.attr.flags -= AttrFlags::CONTEXT_SWITCH);
        }
        for source in &mut sources {
            let last_id = opened.iter().chain(&stored).flat_map(|event| &event.ids).max().copied();
            stored.extend(source.events(last_id.unwrap_or(0) + 1));
        }
        let mut header = Header::new(stored);
        plan.describe(&mut header.features)?;
        let live = (!sources.is_empty() || settings.in_order || plan.unwound.contains(&true))
            .then(|| Live::new(opened.into_iter().collect(), &header.events, &plan.unwound, keeps_switches));
        let own = (settings.omits_self && target.is_system_wide()).then(OwnSamples::default);
        let tally = Tally::default();
        Ok(Self {
            plan,
            target,
            settings,
            rings,
            header,
            live,
            sources,
            sources_started: false,
            own,
            tally,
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
            self.control(self.plan.tracker, Counter::enable)?;
        }
        let from = out.len();
        let events = &self.header.events;
        let sees_kernel = !self.sources.is_empty()
            || events.iter().any(|event| !event.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL));
        let tracked = events[self.plan.tracker].attr.flags;
        self.warnings.extend(synthesize::present_state(&events[0], &self.target, tracked, sees_kernel, out));
        if let Some(live) = &mut self.live {
            live.learn(&out[from..]);
        }
        Record::write(Kind::FINISHED_INIT, Misc::NONE, out, |_| {});
        match (self.settings.start_disabled, self.target.waits_for_exec()) {
            (true, _) => Ok(()),
            (false, true) => self.start_sources(),
            (false, false) => self.enable(),
        }
    }

    /// Starts the events that [`Settings::start_disabled`] held back.
    pub fn enable(&mut self) -> Result<(), RecordError> {
        self.start_sources()?;
        self.control_leaders(Counter::enable)
    }

    /// Waits until a round is wanted, `other` is readable, or `timeout` has passed.
    pub fn wait(&mut self, other: BorrowedFd<'_>, timeout: Duration) -> Result<(), RecordError> {
        let started = self.sources.iter().filter(|_| self.sources_started);
        let others: Vec<_> = started.filter_map(|source| source.wakeup()).chain([other]).collect();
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
        let from = out.len();
        if let Some(live) = &mut self.live {
            let sources = if self.sources_started { &mut self.sources[..] } else { &mut [] };
            live.drain(&mut self.rings, sources, out)?;
        } else {
            self.rings.drain(out);
        }
        if let Some(own) = &mut self.own {
            own.remove(&self.header.events, out, from);
        }
        if out.len() > from {
            self.tally.count(&self.header.events, &out[from..]);
            self.tally.rounds += 1;
            Record::write(Kind::FINISHED_ROUND, Misc::NONE, out, |_| {});
        }
        Ok(())
    }

    /// Stops the events and appends the last records.
    pub fn finish(mut self, out: &mut Vec<u8>) -> Result<Summary, RecordError> {
        if !self.sources_started {
            self.sources.clear();
        }
        self.sources.iter_mut().try_for_each(|source| source.stop())?;
        self.control_leaders(Counter::disable)?;
        self.drain(out)?;
        self.account_for_losses(out)?;
        if let Some(live) = &mut self.live {
            let from = out.len();
            self.sources.iter_mut().for_each(|source| source.finish(live.machine(), out));
            self.tally.count(&self.header.events, &out[from..]);
            self.warnings.extend(live.warning());
        }
        self.warnings.extend(self.tally.warnings(self.rings.capacity()));
        self.warnings.extend(self.sources.iter().flat_map(|source| source.warnings()));
        if let Some(times) = &self.tally.times {
            self.header.features.set(times);
        }
        Ok(Summary { header: self.header, tally: self.tally, warnings: self.warnings })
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

    /// A member runs whenever its leader does.
    fn control_leaders(&self, action: fn(&Counter) -> std::io::Result<()>) -> Result<(), RecordError> {
        let mut leaders =
            self.plan.requests.iter().enumerate().filter(|(_, request)| request.leader.is_none());
        leaders.try_for_each(|(event, _)| self.control(event, action))
    }

    fn control(&self, event: usize, action: fn(&Counter) -> std::io::Result<()>) -> Result<(), RecordError> {
        self.rings.counters(event).try_for_each(action).map_err(RecordError::system("start or stop an event"))
    }

    /// The kernel writes a LOST record only before the next record that fits, so a loss at the end
    /// shows in the counters alone. As perf does, this appends each counter's total.
    fn account_for_losses(&mut self, out: &mut Vec<u8>) -> Result<(), RecordError> {
        // Room for a group of every event: a count and two times, then a value, id and loss for each.
        let mut words = vec![0; 3 + 3 * self.plan.requests.len()];
        let mut total = 0;
        for (index, event) in self.header.events[..self.plan.requests.len()].iter().enumerate() {
            if !event.attr.read_format.contains(ReadFormat::LOST) {
                continue;
            }
            for (counter, &id) in self.rings.counters(index).zip(&event.ids) {
                let words =
                    counter.read(&mut words).map_err(RecordError::system("read an event's losses"))?;
                let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
                let reading = Reading::parse(event.attr.read_format, &mut Cursor::new(&bytes)).ok();
                let own =
                    reading.and_then(|reading| reading.counters().find(|counter| counter.id == Some(id)));
                if let Some(count @ 1..) = own.and_then(|counter| counter.lost) {
                    let trailer = SampleId { id, ..SampleId::default() };
                    event.write_record(&Body::LostSamples { count }, Misc::NONE, &trailer, out);
                    total += count;
                }
            }
        }
        self.tally.lost = self.tally.lost.max(total);
        Ok(())
    }
}
