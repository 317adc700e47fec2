//! A made-up recording with fields that this machine can't produce.

use std::fs::File;
use std::path::Path;

use dwell_format::attr::{kind, software};
use dwell_format::features::{CommandLine, CpuCounts, PmuMappings, SampleTimes, TotalMemory};
use dwell_format::{
    Attr, AttrFlags, Body, BranchSampleType, Branches, Event, Feature, FileIdentity, Header, Ksymbol,
    Lineage, Misc, Mmap, Nanos, ReadFormat, Reading, Registers, Sample, SampleId, SampleType, Task, Words,
    WriteOptions, Writer, context,
};

pub const SAMPLES: u64 = 24;
const CODE: u64 = 0x40_0000;
const PARENT: Task = Task::new(700, 700);
const CHILD: Task = Task::new(700, 701);

pub struct Showcase {
    header: Header,
    records: Vec<u8>,
}

impl Showcase {
    pub fn new(architecture: &str, branch_sample_type: BranchSampleType) -> Self {
        let left_out = SampleType::WEIGHT | SampleType::AUX | SampleType::CGROUP | SampleType::IDENTIFIER;
        let attr = Attr {
            sample_type: SampleType::from_bits_retain((1 << 25) - 1) - left_out,
            read_format: ReadFormat::ID | ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::LOST,
            flags: AttrFlags::SAMPLE_ID_ALL | AttrFlags::MMAP2 | AttrFlags::COMM | AttrFlags::EXCLUDE_HV,
            sample_period: 1000,
            precise_ip: 2,
            branch_sample_type,
            sample_regs_user: 0b111,
            sample_regs_intr: 0xff_f800,
            sample_stack_user: 16,
            ..Attr::new(kind::SOFTWARE, software::TASK_CLOCK)
        };
        let event = Event::new("task-clock", attr, vec![11]);
        let mut records = sideband(&event);
        (0..SAMPLES).for_each(|number| write_sample(&event, number, &mut records));
        let mut header = Header::new([event]);
        let features = &mut header.features;
        features.set_text(Feature::HOSTNAME, "elsewhere");
        features.set_text(Feature::ARCH, architecture);
        features.set(&CpuCounts { available: 4, online: 3 });
        features.set(&TotalMemory(1 << 33));
        features.set(&CommandLine(vec!["record".into(), "show".into()]));
        features.set(&PmuMappings(vec![(1, "software".into())]));
        features.set(&SampleTimes { first: time_of(0), last: time_of(SAMPLES - 1) });
        Self { header, records }
    }

    pub fn save(&self, path: &Path, is_pipe: bool, options: WriteOptions) {
        let start = if is_pipe { Writer::pipe } else { Writer::file };
        let mut writer = start(File::create(path).unwrap(), &self.header, options).unwrap();
        writer.write(&self.records).unwrap();
        writer.finish(&self.header).unwrap();
    }
}

fn time_of(number: u64) -> Nanos {
    Nanos(5_000_000_000 + 1000 * number)
}

fn sideband(event: &Event) -> Vec<u8> {
    let identity = FileIdentity::Inode { major: 8, minor: 1, number: 1234, generation: 5 };
    let (task, path) = (PARENT, &b"/nowhere/show"[..]);
    let mmap = Mmap {
        task,
        start: CODE,
        length: 0x4000,
        identity,
        protection: 5,
        flags: 2,
        path,
        ..Mmap::default()
    };
    let bodies = [
        Body::Comm { task, name: b"show" },
        Body::Mmap(mmap),
        Body::Fork(Lineage { task: CHILD, parent: PARENT, time: Nanos(3) }),
        Body::Lost { id: 11, count: 3 },
        Body::SwitchCpuWide { other: CHILD },
        Body::Ksymbol(Ksymbol {
            addr: 0xffff_ffff_c000_0000,
            length: 64,
            kind: 1,
            flags: 0,
            name: b"bpf_prog_1",
        }),
    ];
    let mut records = Vec::new();
    for (time, body) in (1..).zip(bodies) {
        let id = SampleId { task, time: Nanos(time), id: 11, stream_id: 11, cpu: Some(1) };
        event.write_record(&body, Misc::USER, &id, &mut records);
    }
    records
}

fn write_sample(event: &Event, number: u64, out: &mut Vec<u8>) {
    let ip = CODE + 16 * number;
    // Between them, the samples have each outcome, kind and speculation of a branch.
    let flags =
        (number % 16) | (300 + number) << 4 | number.min(15) << 20 | (number % 4) << 24 | (number % 3) << 26;
    let entries = Words::pack([ip - 8 + 0x100, ip, flags, CODE + 0x200, CODE + 0x300, 2]);
    let chain = Words::pack([context::USER, ip, CODE + 0x2000]);
    let (values, registers) = (Words::pack([1000 * (number + 1), 77, 11, 2]), Words::pack(0x100..0x10d));
    let sample = Sample {
        misc: Misc::USER,
        id: 11,
        stream_id: 11,
        ip,
        task: if number.is_multiple_of(2) { PARENT } else { CHILD },
        time: time_of(number),
        addr: 0x7000_0000 + number,
        cpu: Some(number as u32 % 3),
        period: 1000,
        reading: Reading { format: event.attr.read_format, words: Words(&values) },
        callchain: Words(&chain),
        raw: &[0; 4],
        branches: Branches { entries: Words(&entries), ..Branches::default() },
        user_registers: Registers { abi: 2, values: Words(&registers[..3]) },
        user_stack: &[0; 16][..16 * (number as usize % 2)],
        weight: number | 7 << 32 | 9 << 48,
        data_source: 0x1_1868_0242,
        transaction: 0x1b,
        interrupt_registers: Registers { abi: 1, values: Words(&registers) },
        physical_addr: 0x1234_5000,
        data_page_size: 1 << (10 + number),
        code_page_size: 4096,
        ..Sample::default()
    };
    event.write_sample(&sample, out);
}
