//! The length from which a wait is written as a sample of its own.

use std::num::IntErrorKind;
use std::str::FromStr;

const UNITS: [(&str, u64); 5] =
    [("", 1_000_000), ("ns", 1), ("us", 1_000), ("ms", 1_000_000), ("s", 1_000_000_000)];

/// Waits of at least this length are written one by one, with their times. Shorter ones are summed.
///
/// ```
/// use dwell_capture::off_cpu::Threshold;
///
/// assert_eq!("50".parse::<Threshold>()?.nanoseconds(), 50_000_000);
/// assert_eq!("100us".parse::<Threshold>()?.nanoseconds(), 100_000);
/// # Ok::<(), dwell_capture::off_cpu::ThresholdError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threshold {
    nanoseconds: u64,
    lacks_unit: bool,
}

/// Why a text is not a [`Threshold`]. Each variant holds the text.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ThresholdError {
    /// It is not digits and a unit.
    #[error(
        "invalid off-CPU threshold {0:?}: give whole milliseconds, or a whole number and ns, us, ms or s"
    )]
    Malformed(String),
    /// It is below zero.
    #[error("invalid off-CPU threshold {0:?}: it cannot be negative")]
    Negative(String),
    /// It does not fit.
    #[error("invalid off-CPU threshold {0:?}: it overflows 64 bits of nanoseconds")]
    Overflow(String),
}

impl Threshold {
    /// A threshold of exactly this length.
    pub const fn from_nanoseconds(nanoseconds: u64) -> Self {
        Self { nanoseconds, lacks_unit: false }
    }

    /// The length.
    pub const fn nanoseconds(self) -> u64 {
        self.nanoseconds
    }

    /// A line for the user if a bare number is so large that microseconds were probably meant.
    pub fn hint(self) -> Option<String> {
        let number = self.nanoseconds / 1_000_000;
        (self.lacks_unit && number >= 100_000).then(|| {
            format!(
                "an off-CPU threshold of {number} is in milliseconds ({} s): for microseconds write {number}us",
                number / 1_000
            )
        })
    }
}

impl Default for Threshold {
    fn default() -> Self {
        Self::from_nanoseconds(500_000_000)
    }
}

impl FromStr for Threshold {
    type Err = ThresholdError;

    fn from_str(text: &str) -> Result<Self, ThresholdError> {
        if text.strip_prefix('-').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) {
            return Err(ThresholdError::Negative(text.into()));
        }
        let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
        let Some((_, scale)) = UNITS.iter().find(|(name, _)| *name == unit) else {
            return Err(ThresholdError::Malformed(text.into()));
        };
        let nanoseconds = match text[..text.len() - unit.len()].parse::<u64>() {
            Err(error) if *error.kind() == IntErrorKind::Empty => {
                return Err(ThresholdError::Malformed(text.into()));
            }
            number => number.ok().and_then(|number| number.checked_mul(*scale)),
        };
        let nanoseconds = nanoseconds.ok_or_else(|| ThresholdError::Overflow(text.into()))?;
        Ok(Self { nanoseconds, lacks_unit: unit.is_empty() })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(text: &str) -> Result<u64, ThresholdError> {
        text.parse().map(Threshold::nanoseconds)
    }

    #[test]
    fn units_scale_to_nanoseconds() {
        for text in ["500", "500ms", "500000us", "500000000ns", "0500"] {
            assert_eq!(parse(text), Ok(Threshold::default().nanoseconds()), "{text}");
        }
        assert_eq!(parse("0"), Ok(0));
        assert_eq!(parse("5s"), Ok(5_000_000_000));
        assert_eq!(parse("4294967296"), Ok(4_294_967_296_000_000));
        assert_eq!(parse("18446744073709551615ns"), Ok(u64::MAX));
    }

    #[test]
    fn errors_name_the_value_and_its_fault() {
        for text in ["", "ms", "-", "5x", "5 ms", " 5", "+5", "1.5", "5mss", "5MS", "0x10", "５"] {
            assert_eq!(parse(text), Err(ThresholdError::Malformed(text.into())));
        }
        for text in ["-1", "-5ms"] {
            assert_eq!(parse(text), Err(ThresholdError::Negative(text.into())));
        }
        for text in ["18446744073709551616ns", "18446744073710", "18446744074s"] {
            assert_eq!(parse(text), Err(ThresholdError::Overflow(text.into())));
        }
    }

    #[test]
    fn only_a_large_bare_number_gets_the_hint() {
        let hint = |text: &str| text.parse::<Threshold>().unwrap().hint();
        assert!(hint("100000").unwrap().ends_with("100000us"));
        assert_eq!([hint("99999"), hint("100000ms"), hint("500000us")], [None, None, None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_number_is_scaled_exactly_or_overflows(bits: u128, shift in 60..128, unit in 0..UNITS.len()) {
            let (number, (name, scale)) = (bits >> shift, UNITS[unit]);
            let text = format!("{number}{name}");
            let exact = u64::try_from(number * u128::from(scale));
            prop_assert_eq!(parse(&text), exact.map_err(|_| ThresholdError::Overflow(text.clone())));
        }

        #[test]
        fn anything_after_the_unit_is_refused(text in "[0-9]{1,5}(ns|us|ms|s)\\PC{1,3}") {
            prop_assert_eq!(parse(&text), Err(ThresholdError::Malformed(text.clone())));
        }
    }
}
