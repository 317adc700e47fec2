//! The letters after an event or a group, as in `cycles:upp`.

use dwell_format::{Attr, AttrFlags};

use crate::error::{Located, Problem};
use crate::syntax::Word;

pub(crate) const LETTERS: &str = "ukhIGHpPSDWebRX";
const MAX_PRECISE: u8 = 3;

/// Which modifiers were given. Those down to `exclusive` are already in the event's attr; the rest
/// are for whoever opens it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modifiers {
    /// `u`
    pub user: bool,
    /// `k`
    pub kernel: bool,
    /// `h`
    pub hypervisor: bool,
    /// `I`
    pub non_idle: bool,
    /// `G`
    pub guest: bool,
    /// `H`
    pub host: bool,
    /// The number of `p`s.
    pub precise: u8,
    /// `D`
    pub pinned: bool,
    /// `e`
    pub exclusive: bool,
    /// `P`: use the highest precision that the kernel accepts.
    pub precise_max: bool,
    /// `S`: samples hold counter values, and in a group only the leader samples.
    pub sample_read: bool,
    /// `W`: if the group can't be opened, open its events one by one.
    pub weak: bool,
    /// `b`: count through BPF.
    pub bpf: bool,
    /// `R`: give the retirement latency in place of a count.
    pub retire_latency: bool,
    /// `X`: keep the event in its group whatever its PMU.
    pub no_regroup: bool,
}

impl Modifiers {
    /// Whether `u`, `k` or `h` was given, so that falling back to user mode would go against the user.
    pub fn has_privilege_level(&self) -> bool {
        self.user || self.kernel || self.hypervisor
    }

    /// Adds the letters of `word` to those already given.
    pub(crate) fn add(&mut self, word: Word<'_>) -> Result<(), Located> {
        for (index, letter) in word.text.char_indices() {
            let repeated = || Problem::RepeatedModifier(letter).at(word.offset + index);
            let flag = match letter {
                'p' if self.precise == MAX_PRECISE => return Err(repeated()),
                'p' => {
                    self.precise += 1;
                    continue;
                }
                _ if word.text[..index].contains(letter) => return Err(repeated()),
                'u' => &mut self.user,
                'k' => &mut self.kernel,
                'h' => &mut self.hypervisor,
                'I' => &mut self.non_idle,
                'G' => &mut self.guest,
                'H' => &mut self.host,
                'D' => &mut self.pinned,
                'e' => &mut self.exclusive,
                'P' => &mut self.precise_max,
                'S' => &mut self.sample_read,
                'W' => &mut self.weak,
                'b' => &mut self.bpf,
                'R' => &mut self.retire_latency,
                'X' => &mut self.no_regroup,
                _ => return Err(Problem::UnknownModifier(letter).at(word.offset + index)),
            };
            *flag = true;
        }
        Ok(())
    }

    pub(crate) fn apply(&self, attr: &mut Attr) {
        let by_level = self.has_privilege_level();
        let by_machine = self.guest || self.host;
        attr.flags.set(AttrFlags::EXCLUDE_USER, by_level && !self.user);
        attr.flags.set(AttrFlags::EXCLUDE_KERNEL, by_level && !self.kernel);
        attr.flags.set(AttrFlags::EXCLUDE_HV, by_level && !self.hypervisor);
        attr.flags.set(AttrFlags::EXCLUDE_HOST, by_machine && !self.host);
        attr.flags.set(AttrFlags::EXCLUDE_GUEST, by_machine && !self.guest);
        attr.flags.set(AttrFlags::EXCLUDE_IDLE, self.non_idle);
        attr.flags.set(AttrFlags::PINNED, self.pinned);
        attr.flags.set(AttrFlags::EXCLUSIVE, self.exclusive);
        attr.precise_ip = self.precise;
    }
}
