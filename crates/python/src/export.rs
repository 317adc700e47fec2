//! The tables of the database export. Each row is sent once, before any row that refers to it.

use dwell_format::{Body, Misc, Record, SampleId, SampleType, Task, Tid};
use dwell_replay::{CommId, DsoId, Frame, FrameId, Function, FunctionId, Sideband, Tables};
use hashbrown::{HashMap, HashSet};

use crate::Link;
use crate::dictionary::{NO_DATA_SOURCE, Subject, is_page_fault};
use crate::frames::elf_binding;
use crate::pickle::Pickle;

/// The id of the only machine, the host.
const MACHINE: u64 = 1;

const TRACE_BEGIN: u32 = 0x100;
const TRACE_END: u32 = 0x200;
const BRANCH_TYPES: [(u32, &str); 16] = [
    (0, "no branch"),
    (3, "call"),
    (5, "return"),
    (9, "conditional jump"),
    (1, "unconditional jump"),
    (67, "software interrupt"),
    (69, "return from interrupt"),
    (19, "system call"),
    (21, "return from system call"),
    (33, "asynchronous branch"),
    (99, "hardware interrupt"),
    (129, "transaction abort"),
    (TRACE_BEGIN | 1, "trace begin"),
    (TRACE_END | 1, "trace end"),
    (2051, "vm entry"),
    (4099, "vm exit"),
];

/// Numbers from 1, given in the order in which keys are first met.
struct Ids<K>(HashMap<K, u64>);

impl<K> Default for Ids<K> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Eq + std::hash::Hash> Ids<K> {
    /// The key's id. A new one is first passed to `announce`.
    fn of(&mut self, key: K, announce: impl FnOnce(u64)) -> u64 {
        let next = self.0.len() as u64 + 1;
        *self.0.entry(key).or_insert_with(|| {
            announce(next);
            next
        })
    }
}

/// One name that a thread had.
#[derive(Clone, Copy)]
struct Name {
    /// Tells it from all others, which may have the same text.
    serial: u64,
    text: CommId,
    since: u64,
    is_exec: bool,
}

/// A thread, from its fork until its id is used again.
#[derive(Clone, Copy)]
struct Life {
    serial: u64,
    name: Name,
    /// The name of its latest program or, before any `exec`, its first.
    program: Name,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum SymbolKey {
    Named(FunctionId),
    Unnamed(DsoId, u64),
    Inlined(FrameId, usize),
}

/// Where an address is: the ids of its binary and symbol, and its offset in the symbol.
#[derive(Clone, Copy, Default)]
struct Place {
    dso: u64,
    symbol: u64,
    offset: u64,
}

/// The rows that a script has been sent.
#[derive(Default)]
pub(crate) struct Export {
    has_call_paths: bool,
    shows_inlined: bool,
    frames: HashMap<FrameId, Vec<u64>>,
    lives: HashMap<Tid, Life>,
    serials: u64,
    events: Ids<usize>,
    machines: Ids<()>,
    threads: Ids<u64>,
    names: Ids<u64>,
    names_of_threads: Ids<(u64, u64)>,
    members: HashSet<u64>,
    dsos: Ids<DsoId>,
    symbols: Ids<SymbolKey>,
    paths: Ids<(u64, u64, u64)>,
    samples: u64,
    switches: u64,
}

fn row(link: &mut Link, table: &str, columns: impl FnOnce(&mut Pickle) -> &mut Pickle) {
    if link.has(table) {
        link.call(table, None, |pickle| _ = columns(pickle));
    }
}

/// Databases have no unsigned 64-bit numbers.
fn numbers<const N: usize>(pickle: &mut Pickle, values: [u64; N]) -> &mut Pickle {
    values.into_iter().fold(pickle, |pickle, value| pickle.integer(value.cast_signed()))
}

fn extent<'a>(pickle: &'a mut Pickle, function: &Function) -> &'a mut Pickle {
    let Function { start, size, binding, .. } = *function;
    numbers(pickle, [start, start.saturating_add(size), elf_binding(binding).into()])
}

impl Export {
    /// Begins the export, if the script has asked for it.
    pub fn begin(link: &mut Link, shows_inlined: bool) -> Option<Self> {
        if !link.has("perf_db_export_mode") {
            return None;
        }
        let mut put =
            |kind: u32, name: &str| row(link, "branch_type_table", |it| it.integer(kind).text(name));
        BRANCH_TYPES.iter().for_each(|&(kind, name)| put(kind, name));
        for (kind, name) in BRANCH_TYPES.iter().filter(|(kind, _)| kind & !(TRACE_BEGIN | TRACE_END) != 1) {
            put(kind | TRACE_BEGIN, &format!("trace begin / {name}"));
            put(kind | TRACE_END, &format!("{name} / trace end"));
        }
        Some(Self { has_call_paths: link.has("perf_db_export_callchains"), shows_inlined, ..Self::default() })
    }

    /// Takes in a record that is no sample.
    pub fn note(&mut self, link: &mut Link, tables: &Tables, record: Record, body: &Body, about: &Sideband) {
        let (id, comm) = (&about.id, about.comm);
        match *body {
            Body::Fork(lineage) => _ = self.begin_life(lineage.task.tid, comm, id.time.0),
            Body::Comm { task, .. } => {
                let is_exec = record.misc().has(Misc::COMM_EXEC);
                let name = Name { serial: self.serial(), text: comm, since: id.time.0, is_exec };
                let life =
                    self.lives.entry(task.tid).or_insert(Life { serial: name.serial, name, program: name });
                (life.name, life.program) = (name, if is_exec { name } else { life.program });
            }
            Body::Switch => self.switch(link, tables, record.misc(), id, Task::NONE),
            Body::SwitchCpuWide { other } => self.switch(link, tables, record.misc(), id, other),
            _ => {}
        }
    }

    pub fn sample(&mut self, link: &mut Link, Subject { batch, hit, sample, tables }: Subject) {
        let event = &batch.header().events[hit.event];
        let event_id =
            self.events.of(hit.event, |id| row(link, "evsel_table", |it| it.integer(id).text(&event.name)));
        self.machine(link);
        self.ensure_life(hit.task.tid, hit.comm);
        let (thread, program) = self.thread(link, tables, hit.task);
        let code = self.place(link, tables, tables.frame(hit.frame));
        let mut path = 0;
        if self.has_call_paths && !batch.frames(hit).is_empty() {
            let frames: Vec<_> = batch.frames(hit).iter().zip(batch.addresses(hit, sample)).collect();
            let mut steps = Vec::new();
            for &(&frame, address) in frames.iter().rev() {
                steps.extend(self.symbols_at(link, tables, frame).iter().map(|&symbol| (symbol, address)));
            }
            path = steps.into_iter().fold(self.path(link, 0, 0, 0), |parent, (symbol, address)| {
                self.path(link, parent, symbol, if symbol == 0 { address } else { 0 })
            });
        }
        let has = |field| event.attr.sample_type.intersects(field);
        let has_data = has(SampleType::ADDR) && is_page_fault(&event.attr);
        let data = has_data.then(|| self.place(link, tables, batch.locate(tables, hit, sample.addr)));
        let data = data.unwrap_or_default();
        let or = |field, value, absent| if has(field) { value } else { absent };
        let (weight, instruction_latency, _) = sample.weights(&event.attr);
        self.samples += 1;
        row(link, "sample_table", |it| {
            numbers(
                it,
                [self.samples, event_id, MACHINE, thread, program, code.dso, code.symbol, code.offset],
            );
            numbers(
                it,
                [hit.ip, or(SampleType::TIME, hit.time.0, u64::MAX), hit.cpu.map_or(u64::MAX, u64::from)],
            );
            numbers(
                it,
                [data.dso, data.symbol, data.offset, sample.addr, hit.period, weight, sample.transaction],
            );
            // The zeros are what only a decoded hardware trace has: branch type, transaction, counts and flags.
            numbers(it, [or(SampleType::DATA_SRC, sample.data_source, NO_DATA_SOURCE), 0, 0, path, 0, 0, 0]);
            numbers(it, [or(SampleType::ID | SampleType::IDENTIFIER, sample.id, u64::MAX)]);
            numbers(it, [or(SampleType::STREAM_ID, sample.stream_id, u64::MAX), instruction_latency.into()])
        });
    }

    fn switch(&mut self, link: &mut Link, tables: &Tables, misc: Misc, id: &SampleId, other: Task) {
        self.machine(link);
        let mut ids = [(0, 0); 2];
        for (ids, task) in ids.iter_mut().zip([id.task, other]).filter(|(_, task)| task.tid.0 > 0) {
            if self.lives.contains_key(&task.tid) {
                *ids = self.thread(link, tables, task);
            }
        }
        // A switch between two threads of which nothing is known says nothing.
        if ids == [(0, 0); 2] {
            return;
        }
        let is_out = misc.has(Misc::SWITCH_OUT);
        let [from, to] = if is_out { ids } else { [ids[1], ids[0]] };
        let flags = u64::from(is_out) | u64::from(is_out && misc.has(Misc::SWITCH_OUT_PREEMPT)) << 1;
        self.switches += 1;
        row(link, "context_switch_table", |it| {
            numbers(it, [self.switches, MACHINE, id.time.0, id.cpu.map_or(u64::MAX, u64::from)]);
            numbers(it, [from.0, from.1, to.0, to.1, flags])
        });
    }

    fn serial(&mut self) -> u64 {
        self.serials += 1;
        self.serials
    }

    fn begin_life(&mut self, tid: Tid, text: CommId, since: u64) -> Life {
        let name = Name { serial: self.serial(), text, since, is_exec: false };
        let life = Life { serial: name.serial, name, program: name };
        self.lives.insert(tid, life);
        life
    }

    fn ensure_life(&mut self, tid: Tid, comm: CommId) -> Life {
        self.lives.get(&tid).copied().unwrap_or_else(|| self.begin_life(tid, comm, 0))
    }

    fn machine(&mut self, link: &mut Link) {
        self.machines.of((), |id| row(link, "machine_table", |it| it.integer(id).integer(-1).text("")));
    }

    /// The ids of a known thread, and of the name of its process's program.
    fn thread(&mut self, link: &mut Link, tables: &Tables, task: Task) -> (u64, u64) {
        let (life, leader) = (self.lives[&task.tid], Tid(task.pid.0));
        let main = self.lives.get(&leader).copied().unwrap_or(life);
        let main_task = if main.serial == life.serial { task } else { Task { tid: leader, ..task } };
        let process = self.life(link, main, main_task, None);
        let program = self.name(link, tables, main.program, process);
        self.pair(link, program, process);
        let thread = self.life(link, life, task, Some(process));
        if self.members.insert(thread) {
            self.pair(link, program, thread);
        }
        self.name(link, tables, life.name, thread);
        (thread, program)
    }

    fn life(&mut self, link: &mut Link, life: Life, task: Task, process: Option<u64>) -> u64 {
        self.threads.of(life.serial, |id| {
            row(link, "thread_table", |it| {
                numbers(it, [id, MACHINE, process.unwrap_or(id)]).integer(task.pid.0).integer(task.tid.0)
            });
        })
    }

    fn name(&mut self, link: &mut Link, tables: &Tables, name: Name, thread: u64) -> u64 {
        self.names.of(name.serial, |id| {
            row(link, "comm_table", |it| {
                numbers(
                    it.integer(id).text(tables.comm(name.text)),
                    [thread, name.since, name.is_exec.into()],
                )
            });
        })
    }

    fn pair(&mut self, link: &mut Link, name: u64, thread: u64) {
        let announce = |id| row(link, "comm_thread_table", |it| numbers(it, [id, name, thread]));
        self.names_of_threads.of((name, thread), announce);
    }

    fn place(&mut self, link: &mut Link, tables: &Tables, frame: Frame) -> Place {
        let Some(binary) = frame.dso else { return Place::default() };
        let dso = self.dsos.of(binary, |id| {
            let (dso, build_id) = (tables.dso(binary), crate::build_id_of(tables, binary));
            row(link, "dso_table", |it| {
                numbers(it, [id, MACHINE]).text(&dso.name).text(&dso.path).text(build_id)
            });
        });
        let function = tables.function_at(frame);
        let key = function.map_or(SymbolKey::Unnamed(binary, frame.offset), |it| SymbolKey::Named(it.id));
        let symbol = self.symbols.of(key, |id| {
            row(link, "symbol_table", |it| match &function {
                Some(function) => extent(numbers(it, [id, dso]), function).text(tables.name_of(function)),
                None => numbers(it, [id, dso, frame.offset, frame.offset, 0]).text("unknown"),
            });
        });
        Place { dso, symbol, offset: function.map_or(0, |function| function.offset) }
    }

    /// The symbol of a frame's function, and then one for each function that is inlined there.
    fn symbols_at(&mut self, link: &mut Link, tables: &Tables, frame: FrameId) -> &[u64] {
        if !self.frames.contains_key(&frame) {
            let Place { dso, symbol, .. } = self.place(link, tables, tables.frame(frame));
            let mut symbols = vec![symbol];
            if let Some(function) = tables.function_of(frame).filter(|_| self.shows_inlined) {
                for (depth, source) in tables.source_of(frame).iter().rev().enumerate().skip(1) {
                    let name = source.function.as_ref().map_or(function.symbol, |name| name.as_bytes());
                    symbols.push(self.symbols.of(SymbolKey::Inlined(frame, depth), |id| {
                        let name = tables.shown(function.id.dso, name);
                        row(link, "symbol_table", |it| extent(numbers(it, [id, dso]), &function).text(name));
                    }));
                }
            }
            self.frames.insert(frame, symbols);
        }
        &self.frames[&frame]
    }

    fn path(&mut self, link: &mut Link, parent: u64, symbol: u64, address: u64) -> u64 {
        let announce = |id| row(link, "call_path_table", |it| numbers(it, [id, parent, symbol, address]));
        self.paths.of((parent, symbol, address), announce)
    }
}
