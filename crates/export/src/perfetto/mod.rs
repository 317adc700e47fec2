//! A Perfetto trace. Each thread has a track of its states, with an arrow for each wakeup, and below it a
//! track of samples, each with its stack and weight.

mod packets;

use std::io::{self, Write};
use std::ops::Range;

use dwell_analysis::profile::{PathId, Profile, State};
use dwell_analysis::why::{History, Pause, PauseSite};
use dwell_format::{Nanos, Pid, Task};
use dwell_views::plain::{Plain, joined};
use hashbrown::HashMap;
use packets::{
    Annotation, Event, Frame, Interned, Mapping, Packet, Process, Stack, Text, Thread, Trace, Track,
};
use prost::Message;

use crate::text::{Numbered, text};

struct Writer<'a> {
    out: &'a mut dyn Write,
    buffer: Vec<u8>,
    processes: HashMap<Pid, u64>,
    threads: HashMap<Task, u64>,
    /// The latest number that a track or a flow was given.
    serial: u64,
}

/// Without a history, the states are the waits that have times. Summed waits are samples at the end.
pub fn write(out: &mut dyn Write, profile: Option<&Profile>, history: &History) -> io::Result<()> {
    let mut writer =
        Writer { out, buffer: Vec::new(), processes: HashMap::new(), threads: HashMap::new(), serial: 0 };
    writer.packet(Packet {
        sequence_flags: Packet::CLEARS_STATE,
        interned: profile.map(interned),
        ..Packet::default()
    })?;
    let watched = history.threads.iter().map(|(who, ..)| (who.task, &who.comm));
    let sampled = profile.into_iter().flat_map(|profile| profile.tasks().0).map(|it| (it.task, &it.comm));
    let mut threads = Vec::from_iter(watched.chain(sampled));
    threads.sort_by_key(|(task, _)| !task.is_leader());
    threads.into_iter().try_for_each(|(task, comm)| writer.declare(task, comm))?;
    for (who, span, pauses) in &history.threads {
        writer.states(writer.threads[&who.task], span, pauses, history)?;
    }
    profile.map_or(Ok(()), |profile| writer.samples(profile, history.threads.is_empty()))
}

fn interned(profile: &Profile) -> Interned {
    let (mut interned, mut binaries) = (Interned::default(), Numbered::default());
    for (function, id) in profile.names.functions().iter().zip(1..) {
        let mapping = binaries.number(&function.binary) as u64 + 1;
        interned.function_names.push(Text { id, text: text(&function.name) });
        interned.frames.push(Frame { id, function_name: id, mapping, offset: id });
    }
    for (binary, id) in binaries.values.into_iter().zip(1..) {
        interned.mapping_paths.push(Text { id, text: text(binary) });
        interned.mappings.push(Mapping { id, path: id });
    }
    interned
}

fn annotations(PauseSite { call, object, stack, .. }: &PauseSite) -> Vec<Annotation> {
    let stack = joined(stack.iter().map(|step| Plain(&step.function)), " < ");
    let known = [("call", text(call)), ("object", text(object)), ("stack", stack)]
        .into_iter()
        .filter(|it| !it.1.is_empty());
    known.map(|(name, text)| Annotation { name: name.into(), text }).collect()
}

impl Writer<'_> {
    fn packet(&mut self, packet: Packet) -> io::Result<()> {
        self.buffer.clear();
        Trace { packet: Some(Packet { sequence: 1, ..packet }) }.encode(&mut self.buffer)?;
        self.out.write_all(&self.buffer)
    }

    fn track(&mut self, track: Track) -> io::Result<u64> {
        self.serial += 1;
        let track = Some(Track { id: self.serial, ..track });
        self.packet(Packet { track, ..Packet::default() }).map(|()| self.serial)
    }

    fn event(&mut self, time: Nanos, event: Event) -> io::Result<()> {
        let (timestamp, event) = (Some(time.0), Some(event));
        self.packet(Packet { timestamp, event, sequence_flags: Packet::NEEDS_STATE, ..Packet::default() })
    }

    fn slice(&mut self, span: Range<Nanos>, state: State, event: Event) -> io::Result<()> {
        let end = Event { kind: Event::END, track: event.track, ..Event::default() };
        if span.is_empty() {
            return Ok(());
        }
        self.event(span.start, Event { kind: Event::BEGIN, name: state.name().into(), ..event })?;
        self.event(span.end, end)
    }

    fn declare(&mut self, task: Task, comm: &[u8]) -> io::Result<()> {
        let Task { pid: Pid(pid), tid } = task;
        if !self.processes.contains_key(&task.pid) {
            let id =
                self.track(Track { process: Some(Process { pid, name: text(comm) }), ..Track::default() })?;
            self.processes.insert(task.pid, id);
        }
        if !self.threads.contains_key(&task) {
            let id = self.track(Track {
                thread: Some(Thread { pid, tid: tid.0, name: text(comm) }),
                ..Track::default()
            })?;
            self.threads.insert(task, id);
        }
        Ok(())
    }

    fn states(
        &mut self,
        track: u64,
        span: &Range<Nanos>,
        pauses: &[Pause],
        history: &History,
    ) -> io::Result<()> {
        let plain = || Event { track, ..Event::default() };
        // A wakeup's arrow ends in the first slice after it.
        let (mut since, mut flow) = (span.start, None);
        for &Pause { start, woken, end, site, waker } in pauses {
            self.slice(since..start, State::Running, Event { ends_flow: flow.take(), ..plain() })?;
            let site = &history.sites[site];
            self.slice(
                start..woken,
                State::Blocked(site.kind),
                Event { annotations: annotations(site), ..plain() },
            )?;
            if let Some(waker) = waker.filter(|_| start < woken) {
                self.serial += 1;
                flow = Some(self.serial);
                let track = self.threads[&history.threads[waker].0.task];
                let wakeup = Event {
                    kind: Event::INSTANT,
                    name: "wakeup".into(),
                    track,
                    starts_flow: flow,
                    ..Event::default()
                };
                // Just before, so that the arrow has begun when it ends.
                self.event(Nanos(woken.0 - 1), wakeup)?;
            }
            self.slice(
                woken..end,
                State::Runnable,
                Event { ends_flow: flow.take_if(|_| woken < end), ..plain() },
            )?;
            since = end;
        }
        self.slice(since..span.end, State::Running, Event { ends_flow: flow, ..plain() })
    }

    fn samples(&mut self, profile: &Profile, shows_waits: bool) -> io::Result<()> {
        let (mut tracks, mut stacks) = (HashMap::new(), Numbered::<PathId>::default());
        let timed = profile
            .moments
            .iter()
            .map(|it| (it.start..it.end, &profile.entries[it.entry as usize], it.weight));
        let end = profile.span.end;
        let summed =
            profile.entries.iter().zip(profile.unplaced()).map(|(entry, weight)| (end..end, entry, weight));
        for (span, entry, weight) in timed.chain(summed).filter(|sample| sample.2 > 0) {
            let parent = self.threads[&profile.thread(entry).task];
            if !tracks.contains_key(&parent) {
                let name = format!("{} ({})", Plain(&profile.name), profile.unit);
                tracks.insert(parent, self.track(Track { name, parent, ..Track::default() })?);
            }
            let (known, stack) = (stacks.values.len() as u64, stacks.number(entry.path) as u64 + 1);
            if stack > known {
                let frames =
                    profile.functions(entry.path).map(|function| u64::from(function.0) + 1).collect();
                let interned =
                    Some(Interned { stacks: vec![Stack { id: stack, frames }], ..Interned::default() });
                self.packet(Packet { interned, sequence_flags: Packet::NEEDS_STATE, ..Packet::default() })?;
            }
            let (name, track, weight) = (entry.state.name().into(), tracks[&parent], Some(weight as f64));
            self.event(
                span.start,
                Event { kind: Event::INSTANT, name, track, stack, weight, ..Event::default() },
            )?;
            if shows_waits {
                self.slice(span, entry.state, Event { track: parent, ..Event::default() })?;
            }
        }
        Ok(())
    }
}
