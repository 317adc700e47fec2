//! Recordings that a test makes up record by record, for what can't be provoked or must be exact.

use std::fs::File;
use std::path::Path;

use dwell_format::attr::{kind, software};
use dwell_format::{
    Attr, AttrFlags, Body, Event, Features, Header, Misc, Nanos, Sample, SampleId, SampleType, Task,
    WriteOptions, Writer,
};

/// A recording of one event, by default `cpu-clock`. Each record is a microsecond later than the last.
pub struct MadeUp {
    event: Event,
    records: Vec<u8>,
    pub now: Nanos,
    /// Of the samples to come.
    pub period: u64,
    pub features: Features,
}

impl MadeUp {
    pub fn new() -> Self {
        Self::with_fields(SampleType::IP | SampleType::TID | SampleType::TIME | SampleType::PERIOD)
    }

    pub fn with_fields(sample_type: SampleType) -> Self {
        let plain = Attr::new(kind::SOFTWARE, software::CPU_CLOCK);
        Self::of_event("cpu-clock", Attr { sample_type, ..plain })
    }

    pub fn of_event(name: &str, attr: Attr) -> Self {
        let attr = Attr { sample_period: 1000, flags: AttrFlags::SAMPLE_ID_ALL, ..attr };
        Self {
            event: Event::new(name, attr, vec![1]),
            records: Vec::new(),
            now: Nanos(0),
            period: 1000,
            features: Features::default(),
        }
    }

    pub fn record(&mut self, task: Task, misc: Misc, body: Body) -> &mut Self {
        let id = SampleId { task, time: self.tick(), id: 1, ..SampleId::default() };
        self.event.write_record(&body, misc, &id, &mut self.records);
        self
    }

    /// A sample in user space.
    pub fn sample(&mut self, task: Task, ip: u64) -> &mut Self {
        self.add(Sample { ip, task, ..Sample::default() })
    }

    /// A sample in user space that has more than an address.
    pub fn add(&mut self, sample: Sample) -> &mut Self {
        let sample = Sample { misc: Misc::USER, id: 1, time: self.tick(), period: self.period, ..sample };
        self.event.write_sample(&sample, &mut self.records);
        self
    }

    pub fn save(&self, path: &Path) {
        let mut header = Header::new([self.event.clone()]);
        header.features.clone_from(&self.features);
        let mut writer = Writer::file(File::create(path).unwrap(), &header, WriteOptions::default()).unwrap();
        writer.write(&self.records).unwrap();
        writer.finish(&header).unwrap();
    }

    /// A sample in the kernel, with the fields that `sample` has.
    pub fn in_kernel(&mut self, sample: Sample) -> &mut Self {
        let sample = Sample { misc: Misc::KERNEL, id: 1, time: self.tick(), period: self.period, ..sample };
        self.event.write_sample(&sample, &mut self.records);
        self
    }

    fn tick(&mut self) -> Nanos {
        self.now.0 += 1000;
        self.now
    }
}
