//! The dictionary that tells all about a sample. Its keys come in perf's order.

use dwell_format::attr::{kind, software};
use dwell_format::{Attr, Branch, CpuMode, ReadFormat, Reading, Registers, Sample, SampleType};
use dwell_replay::{Batch, Frame, FunctionId, Hit, Mapping, Tables};
use dwell_views::{hardware, memory};
use hashbrown::HashMap;

use crate::frames::Frames;
use crate::pickle::{Memo, Pickle};

/// The data source of a sample that has none: every part is "not available".
pub(crate) const NO_DATA_SOURCE: u64 = 0x1e_0508_0021;

/// The keys that describe the sampled address, and those for a data address.
const CODE_KEYS: [&str; 7] =
    ["dso", "dso_bid", "dso_map_start", "dso_map_end", "map_pgoff", "symbol", "symoff"];
const DATA_KEYS: [&str; 7] = [
    "addr_dso",
    "addr_dso_bid",
    "addr_dso_map_start",
    "addr_dso_map_end",
    "addr_map_pgoff",
    "addr_symbol",
    "addr_symoff",
];

/// A sample, with all that it takes to describe it.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub batch: &'a Batch,
    pub hit: &'a Hit,
    pub sample: &'a Sample<'a>,
    pub tables: &'a Tables,
}

/// What is the same from one sample to the next, so that it is sent once.
pub(crate) struct Dictionaries {
    frames: Frames,
    attrs: HashMap<usize, Memo>,
    functions: HashMap<FunctionId, Memo>,
    build_ids: HashMap<u32, Memo>,
    data_sources: HashMap<u64, Memo>,
}

/// Recalls what `known` has for `key`, or else has `put` build it.
fn once<K: Eq + std::hash::Hash>(
    known: &mut HashMap<K, Memo>,
    key: K,
    pickle: &mut Pickle,
    put: impl FnOnce(&mut Pickle) -> &mut Pickle,
) {
    match known.get(&key) {
        Some(&memo) => _ = pickle.recall(memo),
        None => _ = known.insert(key, put(pickle).remember()),
    }
}

impl Dictionaries {
    pub fn new(shows_inlined: bool) -> Self {
        let (attrs, functions, build_ids, data_sources) = Default::default();
        Self { frames: Frames::new(shows_inlined), attrs, functions, build_ids, data_sources }
    }

    pub fn put_chain(&mut self, pickle: &mut Pickle, Subject { batch, hit, sample, tables }: Subject) {
        self.frames.put_chain(pickle, batch, hit, sample, tables);
    }

    pub fn put(&mut self, pickle: &mut Pickle, subject: Subject) {
        let Subject { batch, hit, sample, tables } = subject;
        let event = &batch.header().events[hit.event];
        pickle.begin().key("ev_name").name(&event.name).key("attr");
        once(&mut self.attrs, hit.event, pickle, |pickle| pickle.bytes(&attr_bytes(&event.attr)));
        self.put_fields(pickle.key("sample"), subject);
        pickle.key("raw_buf").bytes(sample.raw).key("comm").name(tables.comm(hit.comm));
        let mapping = batch.mapping_at(hit, sample.misc.mode(), hit.ip);
        self.put_place(pickle, &CODE_KEYS, tables.frame(hit.frame), mapping, tables);
        self.put_chain(pickle.key("callchain"), subject);
        pickle.key("brstack").begin();
        sample.branches.iter().for_each(|branch| put_branch(pickle, &branch, subject));
        pickle.list().key("brstacksym").begin();
        sample.branches.iter().for_each(|branch| put_named_branch(pickle, &branch, subject));
        pickle.list();
        for (key, values, mask) in [
            ("iregs", sample.interrupt_registers, event.attr.sample_regs_intr),
            ("uregs", sample.user_registers, event.attr.sample_regs_user),
        ] {
            if mask != 0 {
                pickle.key(key).text(registers(values, mask, tables));
            }
        }
        pickle.dictionary();
    }

    /// As in perf, an id, a CPU or a time that was not recorded is all ones.
    fn put_fields(&mut self, pickle: &mut Pickle, Subject { batch, hit, sample, tables }: Subject) {
        let event = &batch.header().events[hit.event];
        let or =
            |fields, value, absent| if event.attr.sample_type.intersects(fields) { value } else { absent };
        let own_counter =
            sample.reading.counters().filter_map(|counter| counter.id).find(|id| event.ids.contains(id));
        let id = or(SampleType::ID | SampleType::IDENTIFIER, own_counter.unwrap_or(sample.id), u64::MAX);
        pickle.begin().key("id").integer(id);
        pickle.key("stream_id").integer(or(SampleType::STREAM_ID, sample.stream_id, u64::MAX));
        pickle
            .key("pid")
            .integer(hit.task.pid.0.cast_unsigned())
            .key("tid")
            .integer(hit.task.tid.0.cast_unsigned());
        pickle.key("cpu").integer(hit.cpu.unwrap_or(u32::MAX)).key("ip").integer(hit.ip);
        pickle
            .key("time")
            .integer(or(SampleType::TIME, hit.time.0, u64::MAX))
            .key("period")
            .integer(hit.period);
        pickle.key("phys_addr").integer(sample.physical_addr).key("addr").integer(sample.addr);
        put_reading(pickle, event.attr.read_format, sample.reading);
        let (weight, instruction_latency, _) = sample.weights(&event.attr);
        pickle.key("weight").integer(weight).key("ins_lat").integer(instruction_latency);
        let source = or(SampleType::DATA_SRC, sample.data_source, NO_DATA_SOURCE);
        pickle
            .key("transaction")
            .integer(sample.transaction)
            .key("datasrc")
            .integer(source)
            .key("datasrc_decode");
        once(&mut self.data_sources, source, pickle, |pickle| {
            let mut text = Vec::new();
            memory::data_source(source, &mut text);
            pickle.text(&text[text.iter().position(|&byte| byte == b'|').unwrap_or(0)..])
        });
        pickle.key("cpumode").integer(sample.misc.0 & 7);
        if event.attr.sample_type.contains(SampleType::ADDR) && is_page_fault(&event.attr) {
            let mapping =
                [CpuMode::User, CpuMode::Kernel].map(|mode| batch.mapping_at(hit, mode, sample.addr));
            pickle.key("addr_correlates_sym").flag(true);
            self.put_place(
                pickle,
                &DATA_KEYS,
                batch.locate(tables, hit, sample.addr),
                mapping[0].or(mapping[1]),
                tables,
            );
        }
        pickle.dictionary();
    }

    fn put_place(
        &mut self,
        pickle: &mut Pickle,
        keys: &[&'static str; 7],
        frame: Frame,
        mapping: Option<&Mapping>,
        tables: &Tables,
    ) {
        let [path, build_id, start, end, file_offset, symbol, offset] = *keys;
        if let Some((dso, mapping)) = frame.dso.zip(mapping) {
            pickle.key(path).name(&tables.dso(dso).path).key(build_id);
            once(&mut self.build_ids, dso.0, pickle, |pickle| pickle.text(crate::build_id_of(tables, dso)));
            pickle.key(start).integer(mapping.start).key(end).integer(mapping.end);
            pickle.key(file_offset).integer(if tables.dso(dso).is_kernel() {
                0
            } else {
                mapping.recorded_offset
            });
        }
        if let Some(function) = tables.function_at(frame) {
            once(&mut self.functions, function.id, pickle.key(symbol), |pickle| {
                pickle.text(tables.name_of(&function))
            });
            pickle.key(offset).integer(function.offset);
        }
    }
}

/// Scripts unpack it at the size that perf has, whatever size the file's has.
fn attr_bytes(attr: &Attr) -> Vec<u8> {
    let mut bytes = attr.to_bytes();
    bytes.resize(bytes.len().max(Attr::KNOWN_SIZE), 0);
    bytes
}

pub(crate) fn is_page_fault(attr: &Attr) -> bool {
    attr.kind == kind::SOFTWARE
        && [software::PAGE_FAULTS, software::MINOR_FAULTS, software::MAJOR_FAULTS].contains(&attr.config)
}

fn put_reading(pickle: &mut Pickle, format: ReadFormat, reading: Reading) {
    if format.contains(ReadFormat::TOTAL_TIME_ENABLED) {
        pickle.key("time_enabled").integer(reading.time_enabled().unwrap_or(0));
    }
    if format.contains(ReadFormat::TOTAL_TIME_RUNNING) {
        pickle.key("time_running").integer(reading.time_running().unwrap_or(0));
    }
    pickle.key("values").begin();
    if reading.words.is_empty() && !format.contains(ReadFormat::GROUP) {
        pickle.begin().integer(0).integer(0).integer(0).tuple();
    }
    for counter in reading.counters() {
        pickle
            .begin()
            .integer(counter.id.unwrap_or(0))
            .integer(counter.value)
            .integer(counter.lost.unwrap_or(0))
            .tuple();
    }
    pickle.list();
}

fn put_branch(pickle: &mut Pickle, branch: &Branch, Subject { batch, hit, tables, .. }: Subject) {
    pickle.begin().key("from").integer(branch.from).key("to").integer(branch.to);
    pickle.key("mispred").flag(branch.mispredicted).key("predicted").flag(branch.predicted);
    pickle.key("in_tx").flag(branch.in_transaction).key("abort").flag(branch.aborted);
    pickle.key("cycles").integer(branch.cycles);
    for (key, address) in [("from_dsoname", branch.from), ("to_dsoname", branch.to)] {
        let dso = batch.locate(tables, hit, address).dso;
        pickle.key(key).name(dso.map_or(&b"[unknown]"[..], |dso| &tables.dso(dso).path));
    }
    pickle.dictionary();
}

fn put_named_branch(pickle: &mut Pickle, branch: &Branch, Subject { batch, hit, tables, .. }: Subject) {
    pickle.begin();
    for (key, address) in [("from", branch.from), ("to", branch.to)] {
        match tables.function_at(batch.locate(tables, hit, address)) {
            Some(function) => {
                let offset = format!("+{:#x}", function.offset);
                pickle.key(key).text([&tables.name_of(&function), offset.as_bytes()].concat())
            }
            None => pickle.key(key).key("[unknown]"),
        };
    }
    let mark = |is_set, letter| if is_set { letter } else { "-" };
    pickle.key("pred").key(if branch.mispredicted { "M" } else { mark(branch.predicted, "P") });
    pickle.key("in_tx").key(mark(branch.in_transaction, "X")).key("abort").key(mark(branch.aborted, "A"));
    pickle.dictionary();
}

fn registers(registers: Registers, mask: u64, tables: &Tables) -> String {
    let architecture = tables.machine().arch().unwrap_or(std::env::consts::ARCH);
    let one = |(number, value)| format!("{:>5}:{value:#x} ", hardware::register_name(architecture, number));
    registers.numbered(mask).map(one).collect()
}
