//! Recordings with every kind of field and record, chosen by dice. Making one checks that each
//! record decodes to what it was made from.

use dwell_format::features::{
    BuildId, BuildIds, ClockReference, CommandLine, CpuCounts, CpuPlace, CpuTopology, Group, Groups,
    NumaNode, NumaNodes, PmuCapabilities, PmuMappings, SampleTimes, TotalMemory,
};
use dwell_format::{
    Attr, AttrFlags, Body, BranchSampleType, Branches, Event, Feature, Features, FileIdentity, Header,
    Ksymbol, Lineage, Misc, Mmap, Nanos, Pid, ReadFormat, Reading, Record, Registers, Sample, SampleId,
    SampleType, Task, Throttling, Words,
};

use crate::support::Dice;

pub struct Recording {
    pub header: Header,
    pub records: Vec<u8>,
}

impl Recording {
    pub fn new(dice: &mut Dice, length: usize) -> Self {
        let (count, size) =
            (1 + dice.below(3) as u64, dice.pick(&[64, 72, 80, 96, 104, 112, 128, 136, 144, 200]));
        let mut events: Vec<_> = (1..=count).map(|number| event(dice, number, size)).collect();
        // Records of several events must all say whose they are, in one way.
        for event in events.iter_mut().filter(|_| count > 1) {
            event.attr.sample_type |= SampleType::IDENTIFIER;
            event.attr.flags |= AttrFlags::SAMPLE_ID_ALL;
        }
        let mut records = Vec::new();
        for _ in 0..length {
            let event = &events[dice.below(events.len())];
            records.extend(if dice.below(2) == 0 { sample(dice, event) } else { other(dice, event) });
        }
        Self { header: Header { events: events.into_iter().collect(), features: features(dice) }, records }
    }
}

fn event(dice: &mut Dice, number: u64, size: usize) -> Event {
    let mut attr = Attr::from_bytes(&dice.words(size / 8).as_flattened()[..size]);
    attr.size = size as u32;
    attr.sample_type &= SampleType::from_bits_retain((1 << 25) - 1);
    attr.read_format &= ReadFormat::from_bits_retain((1 << 5) - 1);
    Event::new(format!("event-{number}"), attr, vec![100 * number, 100 * number + 1])
}

fn task(dice: &mut Dice) -> Task {
    Task::new(dice.word() as i32, dice.word() as i32)
}

fn reading(dice: &mut Dice, format: ReadFormat) -> Vec<[u8; 8]> {
    let count = |flags: ReadFormat| (format & flags).bits().count_ones() as usize;
    let (times, each) = (
        count(ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING),
        1 + count(ReadFormat::ID | ReadFormat::LOST),
    );
    if !format.contains(ReadFormat::GROUP) {
        return dice.words(times + each);
    }
    let members = 1 + dice.below(3);
    [Words::pack([members as u64]), dice.words(times + members * each)].concat()
}

fn sample(dice: &mut Dice, event: &Event) -> Vec<u8> {
    let attr = &event.attr;
    let has = |field| attr.sample_type.intersects(field);
    let mut words = |field, count: fn(&mut Dice) -> usize| {
        let count = if has(field) { count(dice) } else { 0 };
        dice.words(count)
    };
    let (chain, stack) =
        (words(SampleType::CALLCHAIN, |it| it.below(9)), words(SampleType::STACK_USER, |it| it.below(9)));
    let (raw, aux) = (words(SampleType::RAW, |it| 1 + it.below(4)), words(SampleType::AUX, |it| it.below(3)));
    let branches = words(SampleType::BRANCH_STACK, |it| 3 * it.below(4));
    let keeps = |part| has(SampleType::BRANCH_STACK) && attr.branch_sample_type.contains(part);
    let counters = dice.words(if keeps(BranchSampleType::COUNTERS) { branches.len() / 3 } else { 0 });
    let (values, registers) = (reading(dice, attr.read_format), dice.words(64));
    let mut registers_of = |field, mask: u64| match dice.below(3) as u64 {
        abi if abi != 0 && has(field) => {
            Registers { abi, values: Words(&registers[..mask.count_ones() as usize]) }
        }
        _ => Registers::default(),
    };
    let user_registers = registers_of(SampleType::REGS_USER, attr.sample_regs_user);
    let interrupt_registers = registers_of(SampleType::REGS_INTR, attr.sample_regs_intr);
    let (task, id) = (task(dice), dice.pick(&event.ids));
    let mut word = |field| if has(field) { dice.word() } else { 0 };
    let index = word(SampleType::BRANCH_STACK);
    let sample = Sample {
        misc: Misc::USER | Misc::EXACT_IP,
        id: if has(SampleType::ID | SampleType::IDENTIFIER) { id } else { 0 },
        ip: word(SampleType::IP),
        task: if has(SampleType::TID) { task } else { Task::NONE },
        time: Nanos(word(SampleType::TIME)),
        addr: word(SampleType::ADDR),
        stream_id: word(SampleType::STREAM_ID),
        cpu: has(SampleType::CPU).then(|| word(SampleType::CPU) as u32),
        period: if has(SampleType::PERIOD) { word(SampleType::PERIOD) } else { attr.sample_period },
        reading: if has(SampleType::READ) {
            Reading { format: attr.read_format, words: Words(&values) }
        } else {
            Reading::default()
        },
        callchain: Words(&chain),
        raw: raw.as_flattened().get(4..).unwrap_or_default(),
        branches: Branches {
            hardware_index: if keeps(BranchSampleType::HW_INDEX) { index } else { 0 },
            entries: Words(&branches),
            counters: Words(&counters),
        },
        user_registers,
        user_stack: stack.as_flattened(),
        weight: word(SampleType::WEIGHT | SampleType::WEIGHT_STRUCT),
        data_source: word(SampleType::DATA_SRC),
        transaction: word(SampleType::TRANSACTION),
        interrupt_registers,
        physical_addr: word(SampleType::PHYS_ADDR),
        cgroup: word(SampleType::CGROUP),
        data_page_size: word(SampleType::DATA_PAGE_SIZE),
        code_page_size: word(SampleType::CODE_PAGE_SIZE),
        aux: aux.as_flattened(),
    };
    let mut bytes = Vec::new();
    event.write_sample(&sample, &mut bytes);
    assert_eq!(event.sample(Record::first(&bytes).unwrap().unwrap()), Ok(sample));
    bytes
}

fn other(dice: &mut Dice, event: &Event) -> Vec<u8> {
    let (name, words, values) = (&dice.name(40)[..], dice.words(6), reading(dice, event.attr.read_format));
    let (parent, task, time) = (task(dice), task(dice), Nanos(dice.word()));
    let [a, b, c] = [(); 3].map(|()| dice.word());
    let mmap = Mmap { task, start: a, length: b, file_offset: c, path: name, ..Mmap::default() };
    let mmap2 = |identity| Body::Mmap(Mmap { identity, protection: 5, flags: 0x802, ..mmap });
    let body = dice.pick(&[
        Body::Mmap(mmap),
        mmap2(FileIdentity::Inode { major: a as u32, minor: b as u32, number: c, generation: a }),
        mmap2(FileIdentity::BuildId(&words.as_flattened()[..a as usize % 21])),
        Body::Comm { task, name },
        Body::Fork(Lineage { task, parent, time }),
        Body::Exit(Lineage { task, parent, time }),
        Body::Lost { id: a, count: b },
        Body::LostSamples { count: a },
        Body::Throttle(Throttling { time, id: a, stream_id: b }),
        Body::Unthrottle(Throttling { time, id: a, stream_id: b }),
        Body::Read { task, values: values.as_flattened() },
        Body::Aux { offset: a, size: b, flags: c },
        Body::ItraceStart { task },
        Body::Switch,
        Body::SwitchCpuWide { other: task },
        Body::Namespaces { task, links: Words(&words) },
        Body::Ksymbol(Ksymbol { addr: a, length: b as u32, kind: 1, flags: c as u16, name }),
        Body::BpfEvent { kind: 1, flags: a as u16, id: b as u32, tag: words[0] },
        Body::Cgroup { id: a, path: name },
        Body::TextPoke { addr: a, old: name, new: &words[0][..5] },
        Body::AuxOutputHardwareId { id: a },
        Body::DeferredChain { cookie: a, chain: Words(&words) },
        Body::FinishedRound,
        Body::FinishedInit,
    ]);
    let has = |field| event.trailer_fields(body.kind()).intersects(field);
    let id = SampleId {
        task: if has(SampleType::TID) { parent } else { Task::NONE },
        time: Nanos(if has(SampleType::TIME) { a } else { 0 }),
        id: if has(SampleType::ID | SampleType::IDENTIFIER) { event.ids[1] } else { 0 },
        stream_id: if has(SampleType::STREAM_ID) { b } else { 0 },
        cpu: has(SampleType::CPU).then_some(c as u32),
    };
    let mut bytes = Vec::new();
    event.write_record(&body, Misc::USER, &id, &mut bytes);
    assert_eq!(event.body(Record::first(&bytes).unwrap().unwrap()), Ok((body, id)));
    bytes
}

fn features(dice: &mut Dice) -> Features {
    let mut features = Features::default();
    let mut text = || String::from_utf8_lossy(&dice.name(70)).into_owned();
    features.set_text(Feature::HOSTNAME, text());
    features.set(&CpuCounts { available: 2, online: 1 });
    features.set(&CommandLine(vec![text().into(), text().into()]));
    features.set(&PmuMappings(vec![(4, text()), (9, text())]));
    features.set(&PmuCapabilities(vec![(text(), vec![(text(), text())])]));
    features.set(&Groups(vec![Group { name: text(), leader: 0, members: 1 }]));
    features.set(&NumaNodes(vec![NumaNode { id: 1, total: 1 << 40, free: 7, cpus: text() }]));
    let cpus = vec![CpuPlace { core: 1, socket: 2, die: 3 }, CpuPlace { core: 4, socket: 5, die: 6 }];
    CpuTopology { sockets: vec![text()], threads: vec![text(), text()], dies: vec![text()], cpus }
        .add_to(&mut features);
    features.set(&TotalMemory(dice.word()));
    features.set(&SampleTimes { first: Nanos(dice.word()), last: Nanos(dice.word()) });
    features.set(&ClockReference { clock: 1, wall: Nanos(dice.word()), time: Nanos(dice.word()) });
    let mut build_id =
        || BuildId { misc: Misc::USER, machine: Pid(-1), id: dice.name(20), path: dice.name(90) };
    features.set(&BuildIds(vec![build_id(), build_id()]));
    features
}

/// Every section that [`Recording`] has, decoded, since a pipe pads their bytes.
pub fn decoded(features: &Features) -> String {
    let (recording, machine) = (
        (features.get::<CommandLine>(), features.get::<Groups>(), features.get::<SampleTimes>()),
        (features.text(Feature::HOSTNAME), features.get::<CpuCounts>(), features.get::<TotalMemory>()),
    );
    let (pmus, layout) = (
        (features.get::<PmuMappings>(), features.get::<PmuCapabilities>()),
        (features.get::<NumaNodes>(), CpuTopology::of(features)),
    );
    format!(
        "{:?}",
        (recording, machine, pmus, layout, features.get::<ClockReference>(), features.get::<BuildIds>())
    )
}
