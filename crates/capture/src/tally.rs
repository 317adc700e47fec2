//! What a recording holds, and what it is missing.

use dwell_format::features::SampleTimes;
use dwell_format::{Body, Events, Kind, Nanos, Record};
use dwell_replay::Throttled;

/// Counts taken from the records as they pass.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// The samples that were kept.
    pub samples: u64,
    /// The records that the kernel or the recorder dropped.
    pub lost: u64,
    /// The stack copies that were cut because the recorder fell behind.
    pub cut_stacks: u64,
    /// The pauses that the kernel forced on events that fired too often.
    pub throttled: Throttled,
    /// The span of the samples that have a time.
    pub times: Option<SampleTimes>,
    /// The rounds that brought any record.
    pub rounds: u64,
}

impl Tally {
    pub(crate) fn count(&mut self, events: &Events, records: &[u8]) {
        for record in Record::each(records) {
            match record.kind() {
                Kind::SAMPLE => self.count_sample(events.of(record).and_then(|event| event.time(record))),
                Kind::LOST | Kind::LOST_SAMPLES | Kind::THROTTLE | Kind::UNTHROTTLE => {
                    match events.body(record) {
                        Ok((Body::Lost { count, .. } | Body::LostSamples { count }, _)) => self.lost += count,
                        Ok((body, _)) => self.throttled.note(&body),
                        Err(_) => {}
                    }
                }
                _ => {}
            }
        }
    }

    fn count_sample(&mut self, time: Option<Nanos>) {
        self.samples += 1;
        if let Some(time) = time.filter(|&time| time < Nanos::SUMMED) {
            let times = self.times.get_or_insert(SampleTimes { first: time, last: time });
            (times.first, times.last) = (times.first.min(time), times.last.max(time));
        }
    }

    /// What makes the recording incomplete, given rings of `ring_bytes`.
    pub(crate) fn warnings(&self, ring_bytes: usize) -> impl Iterator<Item = String> {
        let Self { samples, lost, cut_stacks, throttled, .. } = self;
        let lost = (*lost > 0).then(|| {
            format!(
                "{lost} records were lost and {samples} samples kept: use rings larger than {}K (-m), or sample \
                 less often",
                ring_bytes / 1024
            )
        });
        let throttled = (throttled.count > 0).then(|| {
            let (count, millis) = (throttled.count, throttled.time().0 as f64 / 1e6);
            format!(
                "sampling was throttled {count} times, for {millis:.3} ms: sample less often (-F, -c), or raise \
                 kernel.perf_event_max_sample_rate"
            )
        });
        let cut = (*cut_stacks > 0).then(|| {
            format!("{cut_stacks} stack copies were cut short, since the output fell behind: sample less often, or use --call-graph unwind")
        });
        lost.into_iter().chain(cut).chain(throttled)
    }
}
