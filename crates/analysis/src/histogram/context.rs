//! The keys that a sample has as a whole, whichever frame of its stack a row is for.
//!
//! A new key needs an arm in [`Contexts::code`], which runs for every sample and makes a number,
//! and one in [`Contexts::value`], which runs once for each distinct number.

use std::cmp::Reverse;

use dwell_format::{Branch, Nanos, Tid};
use dwell_replay::{Batch, CommId, Hit, Tables};
use dwell_tracepoint::{Format, TracingData};
use hashbrown::HashMap;

use super::sites::{Naming, SiteId, Sites};
use super::{Access, Key, Spot, TraceField, Value};
use crate::syscalls::abi_of;

/// The code of a key that does not apply to a sample.
const NOTHING: u64 = u64::MAX;

/// A context's number in [`Contexts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ContextId(pub u32);

/// One thing to count: a sample, or one of its branches.
pub(super) struct Subject<'a> {
    pub batch: &'a Batch,
    pub hit: &'a Hit,
    /// The branch, with the sites of its source and its target.
    pub branch: Option<(Branch, [SiteId; 2])>,
    pub parent: Option<SiteId>,
    pub parallelism: u64,
    pub tracing: Option<&'a TracingData>,
}

/// The distinct contexts. Each is an event's index, followed by a code for each key.
#[derive(Clone)]
pub(super) struct Contexts {
    keys: Vec<Key>,
    quantum: Nanos,
    ids: HashMap<Vec<u64>, ContextId>,
    list: Vec<Vec<u64>>,
    /// Most samples have the context of the one before.
    latest: ContextId,
    codes: Vec<u64>,
    /// The distinct payloads and fields of tracepoints, and the distinct data addresses.
    traced: Vec<Value>,
    traced_codes: HashMap<Vec<u8>, u64>,
    text: Vec<u8>,
}

impl Contexts {
    pub fn new(keys: Vec<Key>, quantum: Nanos) -> Self {
        Self {
            keys,
            quantum,
            ids: HashMap::new(),
            list: Vec::new(),
            latest: ContextId(0),
            codes: Vec::new(),
            traced: Vec::new(),
            traced_codes: HashMap::new(),
            text: Vec::new(),
        }
    }

    #[inline]
    pub fn of(&mut self, subject: &Subject, tables: &Tables) -> ContextId {
        let keys = std::mem::take(&mut self.keys);
        self.codes.clear();
        self.codes.push(subject.hit.event as u64);
        for key in &keys {
            let code = self.code(key, subject, tables).unwrap_or(NOTHING);
            self.codes.push(code);
        }
        self.keys = keys;
        if self.list.get(self.latest.0 as usize).is_none_or(|latest| *latest != self.codes) {
            self.latest = *self.ids.entry_ref(&self.codes[..]).or_insert_with(|| {
                self.list.push(self.codes.clone());
                ContextId(self.list.len() as u32 - 1)
            });
        }
        self.latest
    }

    /// Whether a sample's event and the state of its thread decide its context.
    pub fn are_of_threads(&self) -> bool {
        self.keys.iter().all(|key| matches!(key, Key::Comm | Key::Thread | Key::Process | Key::Parallelism))
    }

    /// The index of a context's event.
    pub fn event(&self, id: ContextId) -> usize {
        self.list[id.0 as usize][0] as usize
    }

    #[inline]
    fn code(&mut self, key: &Key, subject: &Subject, tables: &Tables) -> Option<u64> {
        let Subject { batch, hit, branch, parent, .. } = subject;
        let flags = || branch.as_ref().map(|branch| &branch.0);
        Some(match key {
            Key::Comm => hit.comm.0.into(),
            Key::Thread => hit.task.tid.0.cast_unsigned().into(),
            Key::Process => hit.task.pid.0.cast_unsigned().into(),
            Key::Cpu => hit.cpu?.into(),
            Key::Time => hit.time.0 - hit.time.0 % self.quantum.0.max(1),
            Key::Parallelism => subject.parallelism,
            Key::Cgroup => batch.sample(hit).cgroup,
            Key::Parent => (*parent)?.0.into(),
            Key::Dso(spot) | Key::Symbol(spot) | Key::SourceLine(spot) => {
                branch.as_ref()?.1[usize::from(*spot == Spot::To)].0.into()
            }
            Key::Syscall => self.syscall_code(subject, tables)?,
            Key::Trace => self.payload_code(subject, tables)?,
            Key::Field(field) => self.field_code(field, subject, tables)?,
            Key::Access(access) => self.access_code(*access, subject, tables),
            Key::Mispredicted => {
                flags().filter(|it| it.predicted || it.mispredicted).map(|it| !it.predicted)?.into()
            }
            Key::Aborted => flags()?.aborted.into(),
            Key::InTransaction => flags()?.in_transaction.into(),
            Key::Cycles => flags()?.cycles.into(),
            Key::SourceFile | Key::Ipc => return None,
        })
    }

    fn code_of(&self, id: ContextId, key: &Key) -> u64 {
        let index = self.keys.iter().position(|ours| ours == key);
        index.map_or(NOTHING, |index| self.list[id.0 as usize][index + 1])
    }

    /// The end of a branch that a key is about.
    pub fn site(&self, id: ContextId, key: &Key) -> SiteId {
        SiteId(self.code_of(id, key) as u32)
    }

    /// What a key says of a context.
    pub fn value(&self, id: ContextId, key: &Key, sites: &Sites, naming: Naming) -> Value {
        let code = self.code_of(id, key);
        let machine = naming.tables.machine();
        let site = || &sites[SiteId(code as u32)];
        match key {
            Key::Cpu | Key::Parallelism => Value::Number(code.cast_signed()),
            _ if code == NOTHING => Value::Unknown,
            Key::Comm => Value::name(machine.comm_in_hindsight(CommId(code as u32))),
            Key::Thread | Key::Process => {
                let id = code as i32;
                Value::Task { id, name: last_name(naming.tables, Tid(id)).into() }
            }
            Key::Time => Value::Time(Nanos(code)),
            Key::Cgroup if code == 0 => Value::Unknown,
            Key::Cgroup => Value::name(machine.cgroup(code).unwrap_or(b"unknown")),
            Key::Parent => site().name().map_or(Value::Unknown, |name| Value::Name(name.clone())),
            Key::Dso(_) | Key::Symbol(_) | Key::SourceLine(_) => site().value(key, naming),
            Key::Syscall | Key::Trace | Key::Field(_) | Key::Access(Access::Symbol | Access::Object) => {
                self.traced[code as usize].clone()
            }
            Key::Access(access) => access.value(code),
            Key::Mispredicted | Key::Aborted | Key::InTransaction => Value::Flag(code != 0),
            Key::Cycles => Value::Cycles(Reverse(code as u16)),
            Key::SourceFile | Key::Ipc => Value::Unknown,
        }
    }

    fn access_code(&mut self, key: Access, Subject { batch, hit, .. }: &Subject, tables: &Tables) -> u64 {
        let code = key.code(&batch.sample(hit), &batch.header().events[hit.event].attr);
        if !matches!(key, Access::Symbol | Access::Object) {
            return code;
        }
        let frame = batch.locate(tables, hit, code);
        let dso = frame.dso.map_or(NOTHING, |dso| dso.0.into());
        let place = if key == Access::Symbol { [code, frame.offset] } else { [NOTHING; 2] };
        self.text.clear();
        self.text.extend([0, 2, u8::from(key == Access::Symbol)]);
        self.text.extend([dso].iter().chain(&place).flat_map(|number| number.to_ne_bytes()));
        self.traced_code(|_| key.place_value(code, frame, tables))
    }

    fn syscall_code(&mut self, subject: &Subject, tables: &Tables) -> Option<u64> {
        let (format, raw) = subject.payload().filter(|(format, _)| super::key::is_of_syscalls(format))?;
        let number = format.field("id")?.number(raw)?;
        let abi = abi_of(tables.machine(), subject.batch.space(subject.hit));
        self.text.clear();
        self.text.extend([0, 3, abi.map_or(u8::MAX, |abi| abi as u8)]);
        self.text.extend(number.to_ne_bytes());
        Some(self.traced_code(|_| match abi.and_then(|abi| abi.name(number)) {
            Some(name) => Value::name(name.as_bytes()),
            None => Value::name(format!("syscall_{}", number.cast_signed()).as_bytes()),
        }))
    }

    fn payload_code(&mut self, subject: &Subject, tables: &Tables) -> Option<u64> {
        let (format, raw) = subject.payload()?;
        self.text.clear();
        format.print(raw, tables, &mut self.text);
        Some(self.traced_code(Value::name))
    }

    fn field_code(&mut self, key: &TraceField, subject: &Subject, tables: &Tables) -> Option<u64> {
        let (format, raw) = subject.payload().filter(|_| subject.hit.event == key.event)?;
        let field = &key.field;
        let stored = if field.is_string() { field.string(raw) } else { field.bytes(raw) }?;
        // The bytes are enough to find a value again, so only a new one is printed.
        self.text.clear();
        self.text.extend([0, key.raw.into()]);
        self.text.extend([key.event, field.offset].iter().flat_map(|number| number.to_ne_bytes()));
        self.text.extend(stored);
        Some(self.traced_code(|_| {
            let mut text = Vec::new();
            match key.raw {
                true => format.print_raw_field(field, raw, tables, &mut text),
                false => format.print_field(field, raw, tables, &mut text),
            }
            Value::Field { stored: Reverse(stored.into()), text: text.into() }
        }))
    }

    fn traced_code(&mut self, value: impl FnOnce(&[u8]) -> Value) -> u64 {
        *self.traced_codes.entry_ref(&self.text[..]).or_insert_with(|| {
            self.traced.push(value(&self.text));
            self.traced.len() as u64 - 1
        })
    }
}

impl Subject<'_> {
    fn payload(&self) -> Option<(&Format, &[u8])> {
        let format = super::key::format_of(&self.batch.header().events[self.hit.event], self.tracing)?;
        Some((format, self.batch.sample(self.hit).raw))
    }
}

/// The last name of a thread, or `:TID` if the replay has forgotten it.
pub(super) fn last_name(tables: &Tables, tid: Tid) -> Vec<u8> {
    let name = tables.machine().thread(tid).map(|thread| thread.comm);
    name.map_or_else(|| format!(":{tid}").into_bytes(), |comm| tables.comm(comm).to_vec())
}
