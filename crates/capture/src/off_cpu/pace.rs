//! Bounding how many waits are explained, so that a long recording of many threads stays small.

use std::time::{Duration, Instant};

/// This many waits are free. After them the period is set so that about [`RATE`] come in a second.
const BURST: f64 = 150_000.0;
const RATE: f64 = 6000.0;
/// The longest period is about a quarter of a second, which is below the default threshold.
const MOST_DOUBLINGS: u8 = 8;
/// A period is kept for at least this long, so that its rate can be told.
const STEP: Duration = Duration::from_millis(100);

/// Chooses how many times the sampling period is doubled.
#[derive(Debug)]
pub struct Pace {
    credit: f64,
    doublings: u8,
    since: Option<Instant>,
    waits: usize,
    is_behind: bool,
}

impl Default for Pace {
    fn default() -> Self {
        Self { credit: BURST, doublings: 0, since: None, waits: 0, is_behind: false }
    }
}

impl Pace {
    /// Takes in the waits of one round, and whether the ring was filling. Returns any new choice.
    pub fn after(&mut self, waits: usize, is_behind: bool, now: Instant) -> Option<u8> {
        self.waits += waits;
        self.is_behind |= is_behind;
        let elapsed = now - *self.since.get_or_insert(now);
        if elapsed < STEP {
            return None;
        }
        let (spent, earned) = (std::mem::take(&mut self.waits) as f64, RATE * elapsed.as_secs_f64());
        (self.credit, self.since) = ((self.credit + earned - spent).clamp(-BURST, BURST), Some(now));
        let wanted = match std::mem::take(&mut self.is_behind) || (self.credit < 0.0 && spent > earned) {
            true => (self.doublings + 1).min(MOST_DOUBLINGS),
            false if self.credit > 0.0 && spent < earned => self.doublings.saturating_sub(1),
            false => self.doublings,
        };
        (std::mem::replace(&mut self.doublings, wanted) != wanted).then_some(wanted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Threads whose every wait takes 10 ms. Returns the waits sent in a minute, and the last choice.
    fn run(pace: &mut Pace, threads: f64, start: Instant) -> (f64, u8) {
        let mut sent = 0.0;
        for round in 0..600 {
            let waits = threads * 100.0 / f64::from(1 << pace.doublings).max(10.0);
            pace.after(waits as usize, false, start + STEP * round);
            sent += waits;
        }
        (sent, pace.doublings)
    }

    #[test]
    fn a_flood_is_bounded_and_the_period_recovers_after_it() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        assert_eq!(run(&mut Pace::default(), 50.0, start), (300_000.0, 0));
        let (sent, doublings) = run(&mut pace, 1000.0, start);
        assert!(sent < 1.1 * (BURST + 60.0 * RATE) && doublings > 4, "{sent} {doublings}");
        assert_eq!(run(&mut pace, 10.0, start + STEP * 600).1, 0);
    }
}
