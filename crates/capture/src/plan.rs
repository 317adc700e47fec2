//! From the events that were named and the settings to the attrs that the kernel is asked for.

use dwell_events::Group;
use dwell_format::attr::{kind, software};
use dwell_format::features::{self, Groups};
use dwell_format::{Attr, AttrFlags, Event, Feature, Features, Put, ReadFormat, SampleType};
use dwell_sys::{Clock, limits};
use dwell_tracepoint::Tracefs;

use crate::open::{Request, drop_unknown_extras};
use crate::rings::{Lane, RingSize};
use crate::sampling::{add_basics, call_graph_of, obstacle, sampling_attr};
use crate::{CallGraph, RecordError, Settings, Target};

/// What one event reports for all of them: threads, mappings and the kernel's generated code.
const TRACKING: AttrFlags = AttrFlags::MMAP
    .union(AttrFlags::MMAP2)
    .union(AttrFlags::COMM)
    .union(AttrFlags::COMM_EXEC)
    .union(AttrFlags::TASK)
    .union(AttrFlags::KSYMBOL)
    .union(AttrFlags::BPF_EVENT)
    .union(AttrFlags::BUILD_ID);

/// All that a tracker reports but context switches, which can be as many as samples.
const DEPUTED: AttrFlags =
    TRACKING.union(AttrFlags::MMAP_DATA).union(AttrFlags::NAMESPACES).union(AttrFlags::CGROUP);

/// A group of events to record.
#[derive(Clone, Debug)]
pub struct Selection {
    /// The events.
    pub group: Group,
    /// A filter for them, if they are tracepoints.
    pub filter: Option<String>,
}

/// Everything that is decided before the first event is opened.
#[derive(Debug)]
pub(crate) struct Plan {
    pub requests: Vec<Request>,
    /// For each request, whether its stacks are unwound while recording.
    pub unwound: Vec<bool>,
    /// The request that has [`TRACKING`], as far as readers know.
    pub tracker: usize,
    /// Whether the last request does that in its place, with a ring of its own. Readers don't see that one.
    pub has_deputy: bool,
    pub ring_size: RingSize,
    groups: Vec<features::Group>,
    clock: Option<Clock>,
    /// Whether user registers were asked for, and so stay in samples that have been unwound.
    keeps_registers: bool,
}

impl Plan {
    pub fn new(
        selections: &[Selection],
        target: &Target,
        settings: &Settings,
        has_sources: bool,
        warnings: &mut Vec<String>,
    ) -> Result<Self, RecordError> {
        let clock = match settings.clock {
            Some(clock) if has_sources && clock != Clock::Monotonic => return Err(RecordError::Clock),
            clock => clock.or(has_sources.then_some(Clock::Monotonic)),
        };
        let (requests, unwound, groups) = Default::default();
        let keeps_registers = settings.user_registers.mask() != 0;
        let mut plan = Self {
            requests,
            unwound,
            groups,
            clock,
            keeps_registers,
            tracker: 0,
            has_deputy: false,
            ring_size: RingSize::AtMost(1),
        };
        for selection in selections {
            plan.add_group(selection, target, settings)?;
        }
        plan.limit_frequencies(settings, warnings)?;
        plan.choose_tracker(target, settings);
        plan.harmonize(has_sources, settings);
        plan.size_rings(target, settings);
        drop_unknown_extras(&mut plan.requests);
        plan.add_deputy(target, settings);
        Ok(plan)
    }

    /// How many requests readers see.
    pub fn shown(&self) -> usize {
        self.requests.len() - usize::from(self.has_deputy)
    }

    /// The ring that each request writes to.
    pub fn lanes(&self) -> Vec<Lane> {
        let lane = |(index, request): (usize, &Request)| match request
            .attr
            .flags
            .contains(AttrFlags::WRITE_BACKWARD)
        {
            _ if index == self.shown() => Lane::Sideband,
            true => Lane::Overwritten,
            false => Lane::Samples,
        };
        self.requests.iter().enumerate().map(lane).collect()
    }

    /// The events that records belong to, given each request's ids. The deputy's are the tracker's.
    pub fn events(&self, ids: Vec<Vec<u64>>) -> Vec<Event> {
        let mut events: Vec<_> = self
            .requests
            .iter()
            .zip(ids)
            .map(|(it, ids)| Event::new(&it.name, it.attr.clone(), ids))
            .collect();
        if let Some(deputy) = events.pop_if(|_| self.has_deputy) {
            events[self.tracker].attr.flags |= deputy.attr.flags & DEPUTED;
            events[self.tracker].ids.extend(deputy.ids);
        }
        events
    }

    /// Records from two rings can be put in order only by their times. The deputy doubles the tracker's
    /// descriptors, so a target of very many threads goes without, unless its samples are overwritten.
    fn add_deputy(&mut self, target: &Target, settings: &Settings) {
        const MOST_COUNTERS: usize = 1024;
        let tracker = &mut self.requests[self.tracker];
        let is_cheap = target.scopes_on(&tracker.cpus).len()
            <= MOST_COUNTERS.min(limits::raise_descriptor_limit() as usize / 8);
        let is_needed = tracker.attr.flags.contains(AttrFlags::WRITE_BACKWARD);
        let is_worthwhile = is_cheap && tracker.attr.sample_type.contains(SampleType::TIME);
        if !is_needed && !is_worthwhile {
            return;
        }
        let mut attr = Attr {
            sample_period: 1,
            clockid: tracker.attr.clockid,
            ..Attr::new(kind::SOFTWARE, software::DUMMY)
        };
        let trailer = SampleType::TID
            | SampleType::TIME
            | SampleType::ID
            | SampleType::STREAM_ID
            | SampleType::CPU
            | SampleType::IDENTIFIER;
        let shared = AttrFlags::INHERIT
            | AttrFlags::ENABLE_ON_EXEC
            | AttrFlags::SAMPLE_ID_ALL
            | AttrFlags::USE_CLOCKID;
        attr.sample_type = tracker.attr.sample_type & trailer;
        attr.flags = tracker.attr.flags & (DEPUTED | shared)
            | AttrFlags::DISABLED
            | AttrFlags::EXCLUDE_KERNEL
            | AttrFlags::EXCLUDE_HV;
        // A short-lived process's files can be held only while it lives.
        if settings.holds_files {
            (attr.flags, attr.wakeup) = (attr.flags | AttrFlags::WATERMARK, 1);
        }
        tracker.attr.flags -= DEPUTED;
        let deputy = Request {
            attr,
            leader: None,
            filter: None,
            any_precision: false,
            any_privilege: false,
            ..tracker.clone()
        };
        self.requests.push(deputy);
        self.has_deputy = true;
    }

    /// The events as a reader sees them: an unwound one has a plain chain and no stack copy.
    pub fn stored_events(&self, opened: &[Event]) -> Vec<Event> {
        let mut events = opened.to_vec();
        for (Event { attr, .. }, _) in events.iter_mut().zip(&self.unwound).filter(|(_, unwound)| **unwound) {
            attr.sample_type -= SampleType::STACK_USER;
            attr.sample_stack_user = 0;
            if !self.keeps_registers {
                attr.sample_type -= SampleType::REGS_USER;
                attr.sample_regs_user = 0;
            }
        }
        events
    }

    /// Adds the groups, the clock and the tracepoints' formats.
    pub fn describe(&self, features: &mut Features) -> Result<(), RecordError> {
        if !self.groups.is_empty() {
            features.set(&Groups(self.groups.clone()));
        }
        if let Some(clock) = self.clock {
            features.set_bytes(Feature::CLOCKID, clock.resolution().to_le_bytes().to_vec());
            // A version, the clock, and one moment by the wall clock and by this one.
            let mut data = Vec::new();
            [1, clock as u32].into_iter().for_each(|value| data.put_u32(value));
            [Clock::Realtime, clock].into_iter().for_each(|clock| data.put_u64(clock.now()));
            features.set_bytes(Feature::CLOCK_DATA, data);
        }
        let attrs = self.requests.iter().map(|request| &request.attr);
        let ids: Vec<u64> =
            attrs.filter(|attr| attr.kind == kind::TRACEPOINT).map(|attr| attr.config).collect();
        if !ids.is_empty() {
            features
                .set_bytes(Feature::TRACING_DATA, dwell_tracepoint::tracing_data(&Tracefs::find()?, ids)?);
        }
        Ok(())
    }

    fn add_group(
        &mut self,
        selection: &Selection,
        target: &Target,
        settings: &Settings,
    ) -> Result<(), RecordError> {
        let Group { name, events } = &selection.group;
        let leader = self.requests.len();
        let is_group = events.len() > 1;
        if is_group {
            let name = name.clone().unwrap_or_else(|| features::Group::ANONYMOUS.into());
            self.groups.push(features::Group { name, leader: leader as u32, members: events.len() as u32 });
        }
        for (position, event) in events.iter().enumerate() {
            let refuse =
                |reason: &str| RecordError::Event { event: event.name.clone(), reason: reason.into() };
            if let Some(reason) = obstacle(event, selection.filter.is_some()) {
                return Err(refuse(reason));
            }
            let call_graph =
                call_graph_of(&event.terms, settings.call_graph).map_err(|it| refuse(&it.to_string()))?;
            let mut attr = sampling_attr(event, call_graph, target, settings);
            if position == 0 {
                attr.flags |= AttrFlags::DISABLED;
                attr.flags
                    .set(AttrFlags::ENABLE_ON_EXEC, target.waits_for_exec() && !settings.start_disabled);
            }
            if event.modifiers.sample_read {
                attr.sample_type |= SampleType::READ;
                attr.read_format.set(ReadFormat::GROUP, is_group);
            }
            // Under `:S`, the leader's samples bring each member's count.
            if settings.no_samples || (position > 0 && events[0].modifiers.sample_read) {
                attr.flags -= AttrFlags::FREQ;
                attr.sample_period = 0;
            }
            let mut cpus = target.cpus().to_vec();
            cpus.retain(|cpu| event.cpus.as_ref().is_none_or(|allowed| allowed.contains(cpu)));
            if cpus.is_empty() {
                return Err(refuse("it exists on none of the chosen CPUs"));
            }
            self.unwound.push(matches!(call_graph, Some(CallGraph::Unwind(_))) && attr.sample_stack_user > 0);
            self.requests.push(Request {
                name: event.name.clone(),
                attr,
                leader: (position > 0).then_some(leader),
                filter: selection.filter.clone(),
                cpus,
                any_precision: event.modifiers.precise_max,
                any_privilege: !event.modifiers.has_privilege_level() && settings.level.is_none(),
                cgroup: settings.cgroups.get(self.requests.len()).cloned().flatten(),
            });
        }
        Ok(())
    }

    fn limit_frequencies(
        &mut self,
        settings: &Settings,
        warnings: &mut Vec<String>,
    ) -> Result<(), RecordError> {
        let limit = limits::max_sample_rate().unwrap_or(u64::MAX);
        let mut asked = 0;
        for Request { attr, .. } in
            self.requests.iter_mut().filter(|it| it.attr.flags.contains(AttrFlags::FREQ))
        {
            asked = asked.max(attr.sample_period);
            attr.sample_period = attr.sample_period.min(limit);
        }
        if asked > limit {
            let excess = RecordError::Frequency { asked, limit };
            if settings.strict_frequency {
                return Err(excess);
            }
            warnings.push(format!("{excess}: sampling at that rate"));
        }
        Ok(())
    }

    /// The first event tracks, unless it would miss something: a mapping made on a CPU that it is
    /// not open on, or before it is enabled. Then an event that never samples is added to do it.
    fn choose_tracker(&mut self, target: &Target, settings: &Settings) {
        let first_can_track = self.requests.first().is_some_and(|first| {
            let must_wait_for_proc = target.is_system_wide() && !first.attr.is_software(software::DUMMY);
            let follows_children = settings.no_inherit || first.attr.flags.contains(AttrFlags::INHERIT);
            first.cpus == target.online_cpus()
                && !(settings.start_disabled || settings.is_controlled || first.cgroup.is_some())
                && !must_wait_for_proc
                && (follows_children || target.is_system_wide())
        });
        if !first_can_track {
            let mut attr = Attr { sample_period: 1, ..Attr::new(kind::SOFTWARE, software::DUMMY) };
            attr.flags = AttrFlags::DISABLED | AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
            attr.flags.set(AttrFlags::ENABLE_ON_EXEC, target.waits_for_exec());
            add_basics(&mut attr, target, settings);
            self.tracker = self.requests.len();
            self.unwound.push(false);
            self.requests.push(Request::dummy(attr, target.online_cpus().to_vec()));
        }
        // perf's unwinders find a file's tables through its mappings that hold no code.
        let needs_data = self.requests.iter().zip(&self.unwound).any(|(Request { attr, .. }, unwound)| {
            attr.sample_type.contains(SampleType::ADDR) || (attr.sample_stack_user > 0 && !unwound)
        });
        let flags = &mut self.requests[self.tracker].attr.flags;
        *flags |= TRACKING;
        flags.set(AttrFlags::MMAP_DATA, needs_data);
        *flags = (*flags | settings.extra_records) - settings.omitted_records;
    }

    /// Gives all events the same clock, and an id in a place that a reader can find.
    fn harmonize(&mut self, has_sources: bool, settings: &Settings) {
        let needs_time = has_sources
            || self.unwound.contains(&true)
            || settings.is_split
            || self.lanes().contains(&Lane::Overwritten);
        let first = self.requests[0].attr.sample_type;
        let id = match &self.requests[1..] {
            rest if has_sources || rest.iter().any(|it| it.attr.sample_type != first) => {
                SampleType::IDENTIFIER
            }
            [] => SampleType::empty(),
            _ => SampleType::ID,
        };
        for Request { attr, .. } in &mut self.requests {
            attr.sample_type |= id;
            if needs_time {
                attr.sample_type |= SampleType::TIME;
            }
            if let Some(clock) = self.clock {
                attr.flags |= AttrFlags::USE_CLOCKID;
                attr.clockid = clock as i32;
            }
        }
    }

    /// A stack copy makes a sample a hundred times larger, and unwinding pauses to load each new file.
    fn size_rings(&mut self, target: &Target, settings: &Settings) {
        const PLAIN: usize = 512 << 10;
        const WITH_STACKS: usize = 8 << 20;
        const FLOOD: usize = 32 << 20;
        const FLOOD_WITH_STACKS: usize = 64 << 20;
        const ALL_RINGS: usize = 256 << 20;
        let has_stacks = self.requests.iter().any(|request| request.attr.sample_stack_user > 0);
        let wanted = match (has_stacks, settings.expects_floods) {
            (false, false) => PLAIN,
            (true, false) => WITH_STACKS,
            (false, true) => FLOOD,
            (true, true) => FLOOD_WITH_STACKS,
        };
        let bytes: usize = 1 << (ALL_RINGS / target.online_cpus().len().max(1)).clamp(PLAIN, wanted).ilog2();
        let pages = (bytes / limits::page_size()).max(1);
        self.ring_size = settings.ring_pages.map_or(RingSize::AtMost(pages), RingSize::Exactly);
        // The kernel wakes us when a ring is half full. Half of a small one can fill before we are running.
        let given = settings.ring_pages.map(|pages| pages.saturating_mul(limits::page_size()));
        if let Some(bytes) = given.filter(|&bytes| bytes < PLAIN && !settings.no_buffering) {
            for Request { attr, .. } in &mut self.requests {
                (attr.flags, attr.wakeup) = (attr.flags | AttrFlags::WATERMARK, bytes as u32 / 4);
            }
        }
    }
}
