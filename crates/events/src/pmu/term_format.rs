//! Which bits of an attr a PMU's term sets.

use dwell_format::Attr;

/// A file of a PMU's `format` directory, such as `event` holding `config:0-7,32-35`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TermFormat {
    /// The term's name.
    pub name: String,
    /// 0 for `config`, 1 for `config1`, and so on to 4.
    pub word: usize,
    /// The bits that the value is spread over, lowest first.
    pub bits: u64,
}

impl TermFormat {
    pub(super) fn parse(name: &str, text: &str) -> Option<Self> {
        let (word, ranges) = text.strip_prefix("config")?.split_once(':')?;
        let word = if word.is_empty() { 0 } else { word.parse().ok().filter(|word| *word <= 4)? };
        let bits = super::parse_cpu_list(ranges)?;
        let bits = bits.into_iter().try_fold(0, |all, bit| Some(all | 1u64.checked_shl(bit)?))?;
        (bits != 0).then(|| Self { name: name.into(), word, bits })
    }

    /// The largest value that fits.
    pub fn max(&self) -> u64 {
        u64::MAX.unbounded_shr(self.bits.count_zeros())
    }

    pub(crate) fn set(&self, attr: &mut Attr, value: u64) {
        let words =
            [&mut attr.config, &mut attr.config1, &mut attr.config2, &mut attr.config3, &mut attr.config4];
        let places = (0..64).filter(|place| self.bits >> place & 1 == 1);
        let spread: u64 = places.enumerate().map(|(bit, place)| (value >> bit & 1) << place).sum();
        *words[self.word] = *words[self.word] & !self.bits | spread;
    }
}
