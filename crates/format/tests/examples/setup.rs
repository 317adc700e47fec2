// The libraries' examples include this, so that they run in a directory that has a small perf.data.
{
    use dwell_format::attr::{kind, software};
    use dwell_format::{Attr, Event, Header, Misc, Sample, SampleType, Task, Words, WriteOptions, Writer};

    let directory = tempfile::tempdir().unwrap();
    std::env::set_current_dir(&directory).unwrap();
    let sample_type = SampleType::IP | SampleType::TID | SampleType::PERIOD | SampleType::CALLCHAIN;
    let attr = Attr { sample_type, ..Attr::new(kind::SOFTWARE, software::CPU_CLOCK) };
    let (header, chain) = (Header::new([Event::new("cpu-clock", attr, vec![1])]), Words::pack([0x10, 0x20]));
    let (task, callchain, mut records) = (Task::new(1, 1), Words(&chain), Vec::new());
    let sample = Sample { misc: Misc::USER, ip: 0x10, task, period: 1000, callchain, ..Sample::default() };
    header.events[0].write_sample(&sample, &mut records);

    let file = std::fs::File::create("perf.data").unwrap();
    let mut writer = Writer::file(file, &header, WriteOptions::default()).unwrap();
    writer.write(&records).unwrap();
    writer.finish(&header).unwrap();
    directory
}
