//! Accounts of off-CPU time, in which every nanosecond is given out exactly once.
//!
//! Each thread has a clock that runs only while it is off the CPU. The kernel tells of some spans of it:
//!
//! ```text
//! clock  0 |--A--|-|-|-B|-|------C------|-|--?--|-| total
//!           exact      sampled   timed       lost
//! ```
//!
//! C reaches the threshold and is written at once. A is summed under its stack at its own length. B is a
//! sample of the short waits around it: all that no exact or lost wait explains is shared among such
//! samples by their weights. Lost time is known by its amount alone, and goes under no stack.

use std::collections::BTreeMap;

/// One thread, from its start or exec to its next exec or exit. Later accounts have higher numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AccountId(pub u64);

/// A span of one thread's off-CPU clock. All lengths are in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub account: AccountId,
    /// The clock when the wait began.
    pub before: u64,
    /// The wait's length, or 0 if the entry only gives the clock.
    pub wait: u64,
    /// The wait's weight as a sample, or 0 if it stands for itself alone.
    pub weight: u64,
    /// How much of `before` was in waits that were due to be sent, and could not be.
    pub lost: u64,
}

/// What became of an entry's wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Posting {
    /// It reaches the threshold. The caller writes it, with this length, and no sum will include it.
    Timed(u64),
    /// It will be part of a sum.
    Summed,
    /// There was no wait, or it had been posted before.
    Nothing,
}

/// The time that one thread spent under one stack, in waits below the threshold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sum<Stack> {
    pub account: AccountId,
    pub stack: Stack,
    pub nanoseconds: u64,
}

#[derive(Clone, Default)]
struct Share {
    exact: u64,
    weight: u64,
}

#[derive(Clone, Default)]
struct Account<Stack> {
    /// The highest reading of the clock.
    total: u64,
    /// Where the last posted wait ended.
    posted_until: u64,
    /// The time of the waits that stood for themselves, timed or summed, and all that is no longer to be given out.
    exact: u64,
    lost: u64,
    /// How much of `lost` is in `exact`.
    lost_earlier: u64,
    shares: BTreeMap<Stack, Share>,
}

/// Every thread's account. The default `Stack` stands for time whose stack is unknown.
pub struct Ledger<Stack> {
    threshold: u64,
    accounts: BTreeMap<AccountId, Account<Stack>>,
}

impl<Stack: Clone + Ord + Default> Ledger<Stack> {
    pub fn new(threshold: u64) -> Self {
        Self { threshold, accounts: BTreeMap::new() }
    }

    /// Takes in an entry. One account's waits must come in order, but any entry may come again later,
    /// and longer: then only the rest of it counts.
    /// `stack` is called only for a wait that is summed.
    pub fn post(&mut self, entry: &Entry, stack: impl FnOnce() -> Stack) -> Posting {
        let account = self.accounts.entry(entry.account).or_default();
        let end = entry.before.saturating_add(entry.wait);
        if entry.wait > 0 && end <= account.posted_until {
            return Posting::Nothing;
        }
        account.total = account.total.max(end);
        account.lost = account.lost.max(entry.lost);
        if entry.wait == 0 {
            return Posting::Nothing;
        }
        let wait = end - entry.before.max(std::mem::replace(&mut account.posted_until, end));
        if wait >= self.threshold {
            account.exact += wait;
            return Posting::Timed(wait);
        }
        let share = account.shares.entry(stack()).or_default();
        if entry.weight == 0 {
            account.exact += wait;
            share.exact += wait;
        } else {
            share.weight += entry.weight;
        }
        Posting::Summed
    }

    /// Moves an account's clock on to the end of an entry, and counts none of that time.
    pub fn skip(&mut self, entry: &Entry) {
        let account = self.accounts.entry(entry.account).or_default();
        let (skipped, lost) = (
            entry.before.saturating_add(entry.wait).saturating_sub(account.total),
            entry.lost.saturating_sub(account.lost),
        );
        (account.total, account.exact) = (account.total + skipped, account.exact + skipped);
        (account.lost, account.lost_earlier) = (account.lost + lost, account.lost_earlier + lost);
        account.posted_until = account.total;
    }

    /// All of an account's time that was not timed, in the order of its stacks.
    pub fn sums(&self, id: AccountId) -> impl Iterator<Item = Sum<Stack>> + use<Stack> {
        let sums = self.accounts.get(&id).cloned().unwrap_or_default().settle();
        sums.map(move |(stack, nanoseconds)| Sum { account: id, stack, nanoseconds })
    }

    /// For when every sum has been given out.
    pub fn begin_afresh(&mut self) {
        for account in self.accounts.values_mut() {
            let Account { total, lost, .. } = *account;
            *account = Account {
                total,
                posted_until: total,
                exact: total,
                lost,
                lost_earlier: lost,
                shares: BTreeMap::new(),
            };
        }
    }

    /// Forgets an account of which no more will be heard.
    pub fn remove(&mut self, id: AccountId) {
        self.accounts.remove(&id);
    }
}

impl<Stack: Ord + Default> Account<Stack> {
    fn settle(mut self) -> impl Iterator<Item = (Stack, u64)> {
        let unexplained = self.total.saturating_sub(self.exact);
        let all_weight: u128 = self.shares.values().map(|share| u128::from(share.weight)).sum();
        let sampled =
            if all_weight == 0 { 0 } else { unexplained.saturating_sub(self.lost - self.lost_earlier) };
        self.shares.entry(Stack::default()).or_default().exact += unexplained - sampled;

        // Rounding the running total, and not each share, makes the shares add up.
        let (mut weight_so_far, mut given) = (0, 0);
        self.shares.into_iter().filter_map(move |(stack, share)| {
            weight_so_far += u128::from(share.weight);
            let due = (u128::from(sampled) * weight_so_far).checked_div(all_weight).unwrap_or(0) as u64;
            let nanoseconds = share.exact + (due - std::mem::replace(&mut given, due));
            (nanoseconds > 0).then_some((stack, nanoseconds))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const THRESHOLD: u64 = 5_000_000;
    const UNKNOWN: u8 = 0;

    /// What the kernel does with a wait.
    #[derive(Clone, Copy, Debug)]
    enum Fate {
        Exact,
        Repeated,
        Sampled(u64),
        Unsent,
        Lost,
    }

    #[derive(Clone, Copy, Debug)]
    struct Wait {
        account: u64,
        stack: u8,
        length: u64,
        fate: Fate,
    }

    fn waits() -> impl Strategy<Value = Vec<Wait>> {
        let any_length = prop_oneof![1..2 * THRESHOLD, Just(THRESHOLD), 1..1u64 << 50];
        let length_and_fate = prop_oneof![
            (any_length, prop_oneof![Just(Fate::Exact), Just(Fate::Repeated), Just(Fate::Lost)]),
            (1..THRESHOLD, prop_oneof![Just(Fate::Unsent), (1..1u64 << 40).prop_map(Fate::Sampled)]),
        ];
        let wait = (0..3u64, 1..5u8, length_and_fate).prop_map(|(account, stack, (length, fate))| Wait {
            account,
            stack,
            length,
            fate,
        });
        prop::collection::vec(wait, 0..60)
    }

    /// Plays the kernel's part. Returns the timed waits as (account, length), and the sums.
    fn run(waits: &[Wait]) -> (Vec<(u64, u64)>, Vec<Sum<u8>>) {
        let mut ledger = Ledger::new(THRESHOLD);
        let mut clocks =
            [0, 1, 2].map(|id| Entry { account: AccountId(id), before: 0, wait: 0, weight: 0, lost: 0 });
        let (mut entries, mut repeats) = (Vec::new(), Vec::new());
        for wait in waits {
            let clock = &mut clocks[wait.account as usize];
            let entry = Entry { wait: wait.length, ..*clock };
            match wait.fate {
                Fate::Exact => entries.push((entry, wait.stack)),
                Fate::Repeated => {
                    entries.push((entry, wait.stack));
                    repeats.extend([(entry, wait.stack), (*clock, UNKNOWN)]);
                }
                Fate::Sampled(weight) => entries.push((Entry { weight, ..entry }, wait.stack)),
                Fate::Unsent => {}
                Fate::Lost => clock.lost += wait.length,
            }
            clock.before += wait.length;
        }
        entries.extend(clocks.map(|clock| (clock, UNKNOWN)));
        entries.extend(repeats);
        entries.retain(|(entry, stack)| {
            ledger.post(entry, || *stack) != Posting::Nothing && entry.wait >= THRESHOLD
        });
        (
            entries.iter().map(|(entry, _)| (entry.account.0, entry.wait)).collect(),
            (0..3).flat_map(|id| ledger.sums(AccountId(id))).collect(),
        )
    }

    fn is_exact(wait: &Wait) -> bool {
        matches!(wait.fate, Fate::Exact | Fate::Repeated)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_nanosecond_is_lost_or_invented(waits in waits()) {
            let (timed, sums) = run(&waits);
            for id in 0..3 {
                let truth: u64 = waits.iter().filter(|w| w.account == id).map(|w| w.length).sum();
                let timed: u64 = timed.iter().filter(|t| t.0 == id).map(|t| t.1).sum();
                let summed: u64 = sums.iter().filter(|s| s.account.0 == id).map(|s| s.nanoseconds).sum();
                prop_assert_eq!(timed + summed, truth);
            }
        }

        #[test]
        fn each_long_wait_is_timed_once(waits in waits()) {
            let long = waits.iter().filter(|w| is_exact(w) && w.length >= THRESHOLD);
            prop_assert_eq!(run(&waits).0, long.map(|w| (w.account, w.length)).collect::<Vec<_>>());
        }

        #[test]
        fn a_stack_gets_its_exact_waits_and_its_share_by_weight(mut waits in waits()) {
            let sums = run(&waits).1;
            waits.retain(|w| w.account == 0);
            let weight = |w: &Wait| if let Fate::Sampled(weight) = w.fate { u128::from(weight) } else { 0 };
            let all_weight: u128 = waits.iter().map(weight).sum();
            let short = waits.iter().filter(|w| matches!(w.fate, Fate::Sampled(_) | Fate::Unsent));
            let short: u128 = short.map(|w| u128::from(w.length)).sum();
            for stack in 1..5 {
                let own = || waits.iter().filter(|w| w.stack == stack);
                let exact: u64 = own().filter(|w| is_exact(w) && w.length < THRESHOLD).map(|w| w.length).sum();
                let share = (short * own().map(weight).sum::<u128>()).checked_div(all_weight).unwrap_or(0);
                let sum = sums.iter().find(|s| s.account.0 == 0 && s.stack == stack);
                let least = exact + share as u64;
                prop_assert!((least..=least + 1).contains(&sum.map_or(0, |s| s.nanoseconds)));
            }
        }
    }

    #[test]
    fn a_wait_that_spans_a_cut_or_a_pause_is_shared_between_its_sides() {
        let (mut ledger, account) = (Ledger::new(THRESHOLD), AccountId(1));
        let so_far = |wait| Entry { account, before: 0, wait, weight: 0, lost: 0 };
        let total = |ledger: &Ledger<u8>| ledger.sums(account).map(|sum| sum.nanoseconds).sum::<u64>();
        ledger.post(&so_far(30), || 1);
        assert_eq!(total(&ledger), 30);
        ledger.begin_afresh();
        ledger.post(&so_far(50), || 1);
        ledger.skip(&so_far(90));
        ledger.post(&so_far(100), || 1);
        assert_eq!(total(&ledger), 20 + 10);
    }

    #[test]
    fn a_wait_that_the_ring_lost_and_the_final_pass_found_counts_once() {
        let mut ledger = Ledger::new(THRESHOLD);
        let found = Entry { account: AccountId(1), before: 0, wait: 70, weight: 0, lost: 70 };
        assert_eq!(ledger.post(&found, || 1u8), Posting::Summed);
        let sums: Vec<_> = ledger.sums(AccountId(1)).map(|sum| (sum.stack, sum.nanoseconds)).collect();
        assert_eq!(sums, [(1, 70)]);
    }
}
