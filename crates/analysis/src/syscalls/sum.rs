//! The durations and errors of many calls, in bounded space.

use std::collections::BTreeMap;

use dwell_format::Nanos;

/// The durations in a band agree in their leading bit and this many more, as in the kernel's cells.
const PRECISION_BITS: u32 = 4;

/// Calls of about one duration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Band {
    pub calls: u64,
    pub total: Nanos,
    pub shortest: Nanos,
    pub longest: Nanos,
    /// The sum of the durations' squares.
    pub squares: u128,
}

impl From<Nanos> for Band {
    fn from(time: Nanos) -> Self {
        Self { calls: 1, total: time, shortest: time, longest: time, squares: u128::from(time.0).pow(2) }
    }
}

impl Band {
    fn join(self, other: Self) -> Self {
        Self {
            calls: self.calls + other.calls,
            total: Nanos(self.total.0.saturating_add(other.total.0)),
            shortest: self.shortest.min(other.shortest),
            longest: self.longest.max(other.longest),
            squares: self.squares.saturating_add(other.squares),
        }
    }

    /// The least duration that could be in it.
    fn floor(&self) -> u64 {
        let dropped = self.shortest.0.max(1).ilog2().saturating_sub(PRECISION_BITS);
        self.shortest.0 >> dropped << dropped
    }

    /// The mean duration.
    pub fn mean(&self) -> Nanos {
        Nanos(self.total.0 / self.calls.max(1))
    }

    /// The standard error of the mean, as a share of it.
    pub fn relative_error(&self) -> f64 {
        let (calls, total) = (self.calls as f64, self.total.0 as f64);
        let variance = (self.squares as f64 - total * total / calls).max(0.0) / (calls - 1.0);
        if self.calls < 2 || total == 0.0 { 0.0 } else { (variance * calls).sqrt() / total }
    }
}

/// Any number of calls.
#[derive(Clone, Debug, Default)]
pub struct Sum {
    bands: BTreeMap<u64, Band>,
    errnos: BTreeMap<u16, u64>,
}

impl Sum {
    /// Adds calls that all returned `errno`, or none.
    pub fn add(&mut self, band: Band, errno: Option<u16>) {
        self.bands.entry(band.floor()).and_modify(|known| *known = known.join(band)).or_insert(band);
        if let Some(errno) = errno {
            *self.errnos.entry(errno).or_default() += band.calls;
        }
    }

    /// Adds all of another's.
    pub fn merge(&mut self, other: &Self) {
        other.bands.values().for_each(|&band| self.add(band, None));
        other.errnos().for_each(|(errno, calls)| *self.errnos.entry(errno).or_default() += calls);
    }

    /// All the calls as one band. Its figures are exact.
    pub fn whole(&self) -> Band {
        self.bands.values().copied().reduce(Band::join).unwrap_or(Band { calls: 0, ..Nanos(0).into() })
    }

    /// How many calls returned each errno.
    pub fn errnos(&self) -> impl Iterator<Item = (u16, u64)> {
        self.errnos.iter().map(|(&errno, &calls)| (errno, calls))
    }

    /// The least duration that `percent` of the calls did not exceed, to within a sixteenth.
    pub fn percentile(&self, percent: u64) -> Nanos {
        let mut shorter = (self.whole().calls * percent).div_ceil(100).saturating_sub(1);
        for band in self.bands.values() {
            if shorter < band.calls {
                let way = u128::from(band.longest.since(band.shortest).0) * u128::from(shorter);
                return Nanos(band.shortest.0 + (way / u128::from((band.calls - 1).max(1))) as u64);
            }
            shorter -= band.calls;
        }
        Nanos(0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn figures_agree_with_the_sorted_durations(
            mut times in prop::collection::vec((0..40_u32, 0..1_u64 << 40).prop_map(|(shift, it)| it >> shift), 2..300),
        ) {
            let mut halves = [Sum::default(), Sum::default()];
            for &time in &times {
                halves[time as usize % 2].add(Nanos(time).into(), (time % 3 == 0).then_some(2));
            }
            let [mut sum, other] = halves;
            sum.merge(&other);
            times.sort_unstable();
            let (whole, count) = (sum.whole(), times.len());
            prop_assert_eq!([whole.shortest.0, whole.longest.0, whole.total.0], [times[0], times[count - 1], times.iter().sum()]);
            prop_assert_eq!(sum.errnos().map(|it| it.1 as usize).sum::<usize>(), times.iter().filter(|&it| it % 3 == 0).count());
            for percent in [1, 50, 99, 100] {
                let truth = times[(count * percent).div_ceil(100) - 1];
                prop_assert!(sum.percentile(percent as u64).0.abs_diff(truth) <= truth / 16);
            }
            let mean = whole.total.0 as f64 / count as f64;
            let variance = times.iter().map(|&it| (it as f64 - mean).powi(2)).sum::<f64>() / (count - 1) as f64;
            prop_assert!(mean == 0.0 || (whole.relative_error() - (variance / count as f64).sqrt() / mean).abs() < 1e-6);
        }
    }
}
