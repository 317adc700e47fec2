//! The text of one item.

use std::ops::Range;

use dwell_format::{Body, CpuMode, Kind, Misc, Nanos, Sample, Task, context};
use dwell_replay::{Batch, CommId, Hit, Item, Sideband, Tables};

use super::fields::Fields;
use super::layout::{Layout, Plan};
use super::path::Path;
use super::places::Places;
use super::put::Put;
use super::sieve::Line;
use super::spot::Spot;
use super::{Options, branches, payload};
use crate::hardware::page_size;
use crate::{memory, record_text};

/// What perf leaves for the flags of a branch, which only a decoded hardware trace has.
const FLAGS_WIDTH: usize = 24;
const LEADS: usize = 8;

const ACCESS: Fields = Fields::ADDR
    .union(Fields::DATA_SRC)
    .union(Fields::WEIGHT)
    .union(Fields::INS_LAT)
    .union(Fields::RETIRE_LAT);

/// All that the lines of a batch are made from.
pub(super) struct Printer<'a> {
    pub options: &'a Options,
    pub plan: &'a Plan,
    pub places: &'a Places,
    pub tables: &'a Tables,
    pub batch: &'a Batch,
}

/// The columns that follow the thread's, in samples and other records alike.
struct Start {
    kind: Kind,
    misc: Misc,
    time: Nanos,
    shown_time: Nanos,
}

/// Where the text for a thread stands in the lines so far. Most lines begin as a recent one did.
#[derive(Default)]
struct Leads([Option<(Lead, Range<usize>)>; LEADS]);

/// All that decides the columns before the time.
type Lead = (usize, CommId, Task, Option<u32>);

impl Printer<'_> {
    pub fn write(&self, lines: &[Line], out: &mut Vec<u8>) {
        let mut leads = Leads::default();
        for line in lines {
            match line.item {
                Item::Sample(hit) => self.write_sample(hit, line, &mut leads, out),
                Item::Other(other) => self.write_record(other, line.time, out),
            }
        }
    }

    fn write_record(&self, other: &Sideband, shown_time: Nanos, out: &mut Vec<u8>) {
        let (record, body) = self.batch.body(other);
        let (kind, misc, id) = (record.kind(), record.misc(), other.id);
        if let Some(layout) = self.plan.layouts.get(other.event).filter(|_| kind.is_from_kernel()) {
            let has_id = !self.batch.header().events[other.event].trailer_fields(kind).is_empty();
            let (task, cpu) = if has_id { (id.task, id.cpu) } else { (other.task, Some(0)) };
            self.write_lead((other.event, other.comm, task, cpu), out);
            self.write_start(Start { kind, misc, time: id.time, shown_time }, layout, out);
            if let Body::DeferredChain { cookie, chain } = body {
                out.text("DEFERRED CALLCHAIN [cookie: ").hex(cookie).text("]");
                if layout.shows_chain {
                    let addresses = chain.iter().filter(|&address| address < context::LOWEST);
                    self.places.in_style(layout.style).write_chain(
                        self.tables.stack(other.stack),
                        addresses,
                        out,
                    );
                }
                out.text("\n");
                return;
            }
        }
        record_text::write(out, misc, &body, self.tables.machine());
        if let Body::Throttle(throttling) | Body::Unthrottle(throttling) = body {
            let events = &self.batch.header().events;
            if let Some(event) = events.index_of_id(throttling.id) {
                out.pop();
                out.text(" ").name(&events[event].name).text("\n");
            }
        }
    }

    fn write_lead(&self, (event, comm, task, cpu): Lead, out: &mut Vec<u8>) {
        let layout = &self.plan.layouts[event];
        let has = |field| layout.fields.contains(field);
        if has(Fields::COMM) {
            let comm = self.tables.comm(comm);
            let (width, comm) = match (self.options.narrow, layout.bare_comm) {
                (true, _) => (8, &comm[..comm.len().min(8)]),
                (false, true) => (0, comm),
                (false, false) => (16, comm),
            };
            out.spaces(usize::saturating_sub(width, comm.len())).name(comm).text(" ");
        }
        let (pid, tid) = (task.pid.0, task.tid.0);
        match (has(Fields::PID), has(Fields::TID)) {
            (true, true) => out.number(7, pid).text("/").left(7, itoa::Buffer::new().format(tid)).text(" "),
            (true, false) => out.number(7, pid).text(" "),
            (false, true) => out.number(7, tid).text(" "),
            (false, false) => out,
        };
        if has(Fields::CPU) {
            match (self.options.narrow, cpu.map_or(-1, |cpu| cpu as i32)) {
                (true, cpu) => out.decimal(3, cpu).text(" "),
                (false, cpu @ 0..) => out.text("[").zero_padded(3, cpu as u64).text("] "),
                (false, cpu) => out.text("[-").zero_padded(2, cpu.unsigned_abs().into()).text("] "),
            };
        }
    }

    #[inline(always)]
    fn write_start(&self, start: Start, layout: &Layout, out: &mut Vec<u8>) {
        let has = |field| layout.fields.contains(field);
        if has(Fields::MISC) {
            write_misc(start.kind, start.misc, out);
        }
        if has(Fields::TOD) {
            self.plan.wall_clock.write(start.time, self.options.nanoseconds, out);
        }
        if has(Fields::TIME) {
            let (seconds, fraction) = start.shown_time.split();
            let (digits, fraction) =
                if self.options.nanoseconds { (9, fraction) } else { (6, fraction / 1000) };
            out.number(5, seconds).text(".").zero_padded(digits, fraction).text(": ");
        }
    }

    fn write_sample(&self, hit: &Hit, line: &Line, Leads(leads): &mut Leads, out: &mut Vec<u8>) {
        self.batch.prefetch_after(hit);
        let (layout, sample) = (&self.plan.layouts[hit.event], self.batch.sample(hit));
        let has = |field| layout.fields.contains(field);
        let Hit { event, comm, task, cpu, time, .. } = *hit;
        let lead = (event, comm, task, cpu);
        match &mut leads[(task.tid.0 as usize).wrapping_mul(3).wrapping_add(event) % LEADS] {
            Some((known, text)) if *known == lead => out.extend_from_within(text.clone()),
            other => {
                let start = out.len();
                self.write_lead(lead, out);
                *other = Some((lead, start..out.len()));
            }
        }
        self.write_start(
            Start { kind: Kind::SAMPLE, misc: sample.misc, time, shown_time: line.time },
            layout,
            out,
        );
        if has(Fields::PERIOD) {
            out.number(10, hit.period).text(" ");
        }
        if has(Fields::EVENT) {
            out.text(&layout.label);
        }
        if has(Fields::FLAGS) {
            out.spaces(FLAGS_WIDTH);
        }
        if let Some(trace) = &layout.trace {
            trace.write(sample.raw, self.tables, out);
        }
        if layout.fields.intersects(ACCESS) {
            self.write_access(hit, &sample, line.source_width, out);
        }
        if has(Fields::CGROUP) {
            out.text(" ").name(self.tables.machine().cgroup(sample.cgroup).unwrap_or(b"unknown"));
        }
        if has(Fields::IP) {
            self.write_location(hit, &sample, layout, out);
        }
        self.write_machine_state(hit, &sample, out);
        out.text("\n").text(line.code.as_deref().unwrap_or_default());
    }

    /// The columns that describe an access to memory.
    fn write_access(&self, hit: &Hit, sample: &Sample, source_width: usize, out: &mut Vec<u8>) {
        let Layout { fields, names_addr, .. } = self.plan.layouts[hit.event];
        if fields.contains(Fields::ADDR) {
            out.address(sample.addr);
            if names_addr {
                let spot = Spot::new(self.tables, self.batch.locate(self.tables, hit, sample.addr));
                if fields.contains(Fields::SYM) {
                    spot.write_symbol(fields.contains(Fields::SYMOFF), out.text(" "));
                }
                spot.write_dso(fields, out);
            }
        }
        if fields.contains(Fields::DATA_SRC) {
            let start = out.len();
            memory::data_source(sample.data_source, out);
            out.resize(start + source_width, b' ');
        }
        let (weight, instruction, retirement) = sample.weights(&self.batch.header().events[hit.event].attr);
        let weights = [
            (Fields::WEIGHT, weight),
            (Fields::INS_LAT, instruction.into()),
            (Fields::RETIRE_LAT, retirement.into()),
        ];
        for (_, value) in weights.into_iter().filter(|&(field, _)| fields.contains(field)) {
            out.decimal(16, value);
        }
    }

    fn write_location(&self, hit: &Hit, sample: &Sample, layout: &Layout, out: &mut Vec<u8>) {
        let texts = self.places.in_style(layout.style);
        if !layout.shows_chain {
            return texts.write(hit.frame, hit.ip, out.text(" "));
        }
        let (stack, addresses) = (self.batch.frames(hit), self.batch.addresses(hit, sample));
        let cookie = sample
            .deferred_cookie()
            .filter(|&cookie| stack.last().is_some_and(|&last| self.tables.frame(last).offset == cookie));
        texts.write_chain(&stack[..stack.len() - usize::from(cookie.is_some())], addresses, out);
        if let Some(cookie) = cookie {
            let word = |field, text| if layout.fields.contains(field) { text } else { "" };
            out.text("\t").address(cookie).text(word(Fields::SYM, " (cookie)"));
            out.text(word(Fields::DSO, " ([unknown])")).text("\n");
        }
    }

    /// The columns that follow the location.
    fn write_machine_state(&self, hit: &Hit, sample: &Sample, out: &mut Vec<u8>) {
        let (fields, attr) =
            (self.plan.layouts[hit.event].fields, &self.batch.header().events[hit.event].attr);
        if fields.contains(Fields::IREGS) {
            self.plan.registers.write(sample.interrupt_registers, attr.sample_regs_intr, out);
        }
        if fields.contains(Fields::UREGS) {
            self.plan.registers.write(sample.user_registers, attr.sample_regs_user, out);
        }
        if fields.intersects(Fields::BRANCHES) {
            branches::write(sample.branches, fields, hit, self.batch, self.tables, out);
        }
        if fields.contains(Fields::BPF_OUTPUT) {
            payload::bpf_output(sample.raw, out);
        }
        if fields.intersects(Fields::INSN | Fields::INSNLEN) {
            let code = Spot::new(self.tables, self.tables.frame(hit.frame)).instruction();
            write_instruction(code.map(|it| it.bytes).unwrap_or_default(), fields, out);
        }
        if fields.intersects(Fields::PATH) {
            Path::new(fields, self.options, hit, self.batch, self.tables).write(sample.branches, out);
        }
        if fields.contains(Fields::PHYS_ADDR) {
            out.address(sample.physical_addr);
        }
        if fields.contains(Fields::DATA_PAGE_SIZE) {
            out.text(" ").text(page_size(sample.data_page_size));
        }
        if fields.contains(Fields::CODE_PAGE_SIZE) {
            out.text(" ").text(page_size(sample.code_page_size));
        }
    }
}

fn write_instruction(code: &[u8], fields: Fields, out: &mut Vec<u8>) {
    if fields.contains(Fields::INSNLEN) {
        out.text(" ilen: ").decimal(0, code.len());
    }
    if fields.contains(Fields::INSN) && !code.is_empty() {
        code.iter().fold(out.text(" insn:"), |out, &byte| out.text(" ").hex_byte(byte));
    }
}

/// Appends a letter for the mode, and for each flag that a record of this kind can have.
fn write_misc(kind: Kind, misc: Misc, out: &mut Vec<u8>) {
    let start = out.len();
    out.text(match misc.mode() {
        CpuMode::Unknown => "",
        CpuMode::Kernel => "K",
        CpuMode::User => "U",
        CpuMode::Hypervisor => "H",
        CpuMode::GuestKernel => "G",
        CpuMode::GuestUser => "g",
    });
    out.text(match kind {
        Kind::MMAP | Kind::MMAP2 if misc.has(Misc::MMAP_DATA) => "M",
        Kind::COMM if misc.has(Misc::COMM_EXEC) => "E",
        Kind::SWITCH | Kind::SWITCH_CPU_WIDE if misc.has(Misc::SWITCH_OUT) => {
            if misc.has(Misc::SWITCH_OUT_PREEMPT) { "Sp" } else { "S" }
        }
        _ => "",
    });
    out.resize(start + 6, b' ');
}
