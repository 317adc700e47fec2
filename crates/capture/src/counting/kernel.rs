//! The kernel's counters.

use std::io;

use dwell_events::{Class, Event, Source};
use dwell_format::attr::kind;
use dwell_format::counts::{Count, Counted, Place};
use dwell_format::{AttrFlags, Nanos, ReadFormat, Tid};
use dwell_sys::{Counter, Scope, limits};

use super::{CountError, Reader, Settings, Wanted, facts};
use crate::open::{Request, explain, is_unsupported, reason_for, user_only_name};
use crate::{OpenError, Target};

/// One counter, and its last reading.
struct Open {
    counter: Counter,
    count: Count,
    /// Whether it waits for us. The others follow their leader, or the command's exec.
    needs_enabling: bool,
    is_leader: bool,
}

/// The counters of one group.
struct Group(Vec<Open>);

impl Reader for Group {
    fn start(&mut self) -> io::Result<()> {
        self.0.iter().filter(|open| open.needs_enabling).try_for_each(|open| open.counter.enable())
    }

    fn stop(&mut self) -> io::Result<()> {
        self.0.iter().filter(|open| open.is_leader).try_for_each(|open| open.counter.disable())
    }

    fn read(&mut self, _: Nanos, counts: &mut Vec<Count>) -> io::Result<()> {
        for Open { counter, count, .. } in &mut self.0 {
            // A pinned event that lost its counter gives nothing.
            if let &[value, enabled, running] = counter.read(&mut [0; 3])? {
                *count = Count { value, enabled: Nanos(enabled), running: Nanos(running), ..*count };
            }
            counts.push(*count);
        }
        Ok(())
    }
}

/// Opens the kernel's events among `wanted`, which are described in `events` from `first` on.
pub(super) fn open(
    wanted: &Wanted,
    first: usize,
    events: &mut [Counted],
    target: &Target,
    settings: Settings,
) -> Result<Box<dyn Reader>, CountError> {
    let opener = Opener { wanted, target, settings, first };
    let described = events[first..].to_vec();
    let mut group = opener.group(events, true)?;
    let is_weak = wanted.selection.group.events.iter().any(|event| event.modifiers.weak);
    if is_weak && events[first..].iter().any(|event| event.unsupported.is_some()) {
        group.0.clear();
        events[first..].clone_from_slice(&described);
        group = opener.group(events, false)?;
    }
    Ok(Box::new(group))
}

struct Opener<'a> {
    wanted: &'a Wanted,
    target: &'a Target,
    settings: Settings,
    first: usize,
}

impl Opener<'_> {
    /// The first event that opens leads the others, if they are to stay `together`.
    fn group(&self, events: &mut [Counted], together: bool) -> Result<Group, CountError> {
        let (mut leaders, mut others) = (Vec::<Open>::new(), Vec::new());
        for (index, event) in (self.first..).zip(&self.wanted.selection.group.events) {
            if event.source != Source::Kernel {
                continue;
            }
            let opened = self.event(event, index, &mut events[index], &leaders)?;
            match leaders.first().map(|leader| leader.count.event) {
                None if together => leaders = opened,
                Some(leader) if !opened.is_empty() => {
                    (events[leader].leader, events[index].leader) = (Some(leader), Some(leader));
                    others.extend(opened);
                }
                _ => others.extend(opened),
            }
        }
        leaders.extend(others);
        Ok(Group(leaders))
    }

    fn event(
        &self,
        event: &Event,
        index: usize,
        counted: &mut Counted,
        leaders: &[Open],
    ) -> Result<Vec<Open>, CountError> {
        let places = match leaders {
            [] => self.places(event),
            _ => leaders.iter().map(|leader| leader.count.place).collect(),
        };
        if places.is_empty() {
            counted.unsupported = Some("its PMU has none of the chosen CPUs".into());
            return Ok(Vec::new());
        }
        let follows_threads = places[0].tid.is_some();
        let at_exec = follows_threads && self.target.waits_for_exec() && !self.settings.is_delayed;
        let attr = &mut counted.attr;
        attr.read_format = ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
        attr.flags.set(AttrFlags::INHERIT, follows_threads && !self.settings.no_inherit);
        attr.flags.set(AttrFlags::DISABLED, leaders.is_empty());
        attr.flags.set(AttrFlags::ENABLE_ON_EXEC, leaders.is_empty() && at_exec);
        if !leaders.is_empty() {
            attr.flags -= AttrFlags::PINNED | AttrFlags::EXCLUSIVE;
        }
        let asked = counted.clone();
        let opened = loop {
            match self.everywhere(index, counted, &places, leaders) {
                Ok(opened) => break opened,
                Err(error) if gives_up_kernel(event, counted, &error) => {}
                // Some PMUs can't tell user mode from the kernel.
                Err(error)
                    if leaders.is_empty()
                        && counted.attr != asked.attr
                        && error.raw_os_error() == Some(libc::EINVAL) =>
                {
                    let remedy = "it needs CAP_PERFMON or kernel.perf_event_paranoid <= 1";
                    *counted = Counted { unsupported: Some(remedy.into()), ..asked };
                    return Ok(Vec::new());
                }
                Err(error) => {
                    counted.unsupported =
                        Some(self.reason(counted, error, places.len(), !leaders.is_empty())?);
                    return Ok(Vec::new());
                }
            }
        };
        if opened.is_empty() {
            return Err(OpenError::TargetGone.into());
        }
        if let Some(filter) = &self.wanted.selection.filter {
            opened.iter().try_for_each(|open| open.counter.set_filter(filter)).map_err(|cause| {
                OpenError::Filter { event: counted.name.clone(), filter: filter.clone(), cause }
            })?;
        }
        Ok(opened)
    }

    fn places(&self, event: &Event) -> Vec<Place> {
        let chosen = self.target.cpus();
        let mut cpus = event.cpus.clone().unwrap_or_else(|| chosen.to_vec());
        if event.class != Class::Uncore || self.target.omits_cpus() {
            cpus.retain(|cpu| chosen.contains(cpu));
        }
        if event.per_package {
            cpus = facts::one_of_each_die(cpus);
        }
        if self.target.is_system_wide() || event.class == Class::Uncore {
            return cpus.into_iter().map(|cpu| Place { cpu: Some(cpu), tid: None }).collect();
        }
        let cpus = if event.terms.cpus.is_some() { cpus.into_iter().map(Some).collect() } else { vec![None] };
        let tids = self.target.threads().iter().map(|thread| Some(Tid(thread.tid.cast_signed())));
        tids.flat_map(|tid| cpus.iter().map(move |&cpu| Place { cpu, tid })).collect()
    }

    /// Passes over threads that have exited since they were listed.
    fn everywhere(
        &self,
        event: usize,
        counted: &Counted,
        places: &[Place],
        leaders: &[Open],
    ) -> io::Result<Vec<Open>> {
        let (attr, flags) = (counted.attr.to_bytes(), counted.attr.flags);
        let is_leader = leaders.is_empty();
        let needs_enabling = is_leader && !flags.contains(AttrFlags::ENABLE_ON_EXEC);
        let mut opened = Vec::new();
        for (position, &place) in places.iter().enumerate() {
            let leader = leaders.get(position).map(|leader| &leader.counter);
            let scope = Scope { tid: place.tid.map(|tid| tid.0.cast_unsigned()), cpu: place.cpu };
            let counter = match &self.wanted.cgroup {
                Some(cgroup) => Counter::open_in_cgroup(&attr, &cgroup.directory, place.cpu, leader),
                None => Counter::open(&attr, scope, leader),
            };
            let count = Count { event, place, ..Count::default() };
            match counter {
                Ok(counter) => opened.push(Open { counter, count, needs_enabling, is_leader }),
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(opened)
    }

    /// Why the event is left out, or an error if the whole run must be.
    fn reason(
        &self,
        counted: &Counted,
        error: io::Error,
        places: usize,
        is_member: bool,
    ) -> Result<String, OpenError> {
        match error.raw_os_error() {
            Some(libc::EMFILE) => {
                let needed = places * (self.first + self.wanted.selection.group.events.len());
                Err(OpenError::Descriptors { needed, limit: limits::raise_descriptor_limit() })
            }
            Some(libc::EACCES | libc::EPERM) => {
                let request = Request {
                    cgroup: None,
                    name: counted.name.clone(),
                    attr: counted.attr.clone(),
                    leader: None,
                    filter: None,
                    cpus: Vec::new(),
                    any_precision: false,
                    any_privilege: false,
                };
                Err(explain(&request, error, self.target))
            }
            _ if is_unsupported(&error) => Ok("this machine has no counter for it".into()),
            _ if let Some(reason) = reason_for(&error, &counted.attr) => Ok(reason),
            _ if is_member => Ok("it does not fit in its group; the modifier W lets a group split".into()),
            _ => Ok(format!("the kernel refuses it: {error}")),
        }
    }
}

/// Limits an event to user mode, if that may get past `error`.
fn gives_up_kernel(event: &Event, counted: &mut Counted, error: &io::Error) -> bool {
    // A tracepoint fires in the kernel, so a user-only one would open and stay silent.
    let may = error.kind() == io::ErrorKind::PermissionDenied
        && !event.modifiers.has_privilege_level()
        && counted.attr.kind != kind::TRACEPOINT
        && !counted.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL);
    if may {
        counted.attr.flags |= AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
        counted.name = user_only_name(&counted.name);
        counted.unique_name = user_only_name(&counted.unique_name);
    }
    may
}
