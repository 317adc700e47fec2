//! Sorting samples into buckets as they are replayed.

mod finish;

use std::sync::Arc;

use dwell_format::attr::software;
use dwell_format::features::{CpuCounts, Group, Groups};
use dwell_format::{AttrFlags, CpuMode, Feature, Form, Header, SampleType};
use dwell_replay::{Batch, Foresight, FrameId, Hit, Item, Replay, Space, Tables, is_off_cpu};

use super::buckets::{Bucket, Buckets};
use super::chains::{ChainId, Chains, Stacked};
use super::context::{Contexts, Subject};
use super::heaps::{Heap, Heaps, Source};
use super::key::format_of;
use super::layout::Offer;
use super::parts::{Addend, Parts};
use super::sites::{Naming, SiteId, Sites};
use super::{Error, Grain, Key, KeyError, Layout, Settings, Sums};
use crate::call_tree::{Weight, faded};

/// How many heaps wait before they go into parts, if stacks come from call chains and if from stack copies.
/// It shows by then whether stacks recur. Copies are unwound whether they do or not, so there is less to lose.
const WAITING_HEAPS: [usize; 2] = [1 << 17, 1 << 13];

/// With more stacks than this, a report that shows none stops keeping them.
const MOST_STACKS: usize = 1 << 19;

/// Gathers the samples of a report.
#[derive(Clone)]
pub struct Collector {
    settings: Settings,
    layout: Layout,
    groups: Vec<Group>,
    counts_branches: bool,
    needs_stacks: bool,
    /// Whether samples can wait in heaps. They can't if their contexts depend on names.
    heaps_first: bool,
    /// Whether all of the replay's frames come to be named, so that it pays to name them side by side.
    names_all: bool,
    heaps: Heaps,
    foresight: Foresight,
    contexts: Contexts,
    sites: Sites,
    chains: Chains,
    buckets: Buckets,
    /// If present, it takes the place of the buckets.
    parts: Option<Parts>,
    /// By event.
    totals: Vec<Sums>,
    cpus: u64,
    /// How many samples were taken while several threads were running, and how many in all.
    parallel: (u64, u64),
    has_faded: bool,
}

/// In thousandths, so that a period of 1 can be shared among threads.
#[inline]
fn latency(hit: &Hit, parallelism: u64) -> u64 {
    let whole = hit.period.saturating_mul(1000);
    if parallelism == 1 { whole } else { whole / parallelism }
}

#[inline]
fn parallelism(hit: &Hit, cpus: u64) -> u64 {
    u64::try_from(hit.running).unwrap_or(0).min(cpus).max(1)
}

#[inline]
fn weight(batch: &Batch, hit: &Hit, settings: &Settings) -> Weight {
    let of_access = || batch.sample(hit).weights(&batch.header().events[hit.event].attr).0.max(1);
    Weight { period: if settings.wishes.memory { of_access() } else { hit.period }, samples: 1 }
}

impl Settings {
    fn admits(&self, hit: &Hit, parallelism: u64, tables: &Tables) -> bool {
        self.filter.admits_thread(hit.task, hit.comm, tables)
            && (self.parallelism.is_empty() || self.parallelism.contains(&(parallelism as u32)))
    }
}

fn has_stacks(header: &Header) -> bool {
    let fields = SampleType::CALLCHAIN | SampleType::STACK_USER;
    header.events.sample_fields().intersects(fields) || header.events.iter().any(is_off_cpu)
}

impl Collector {
    /// Checks the settings against a recording whose replay has not begun.
    pub fn new(mut settings: Settings, replay: &Replay) -> Result<Self, Error> {
        let (header, tracing) = (replay.header(), replay.tracing().map(Arc::as_ref));
        // perf chooses its default columns before a pipe has said what it holds, and scripts rely on them.
        let is_pipe = *replay.form() == Form::Pipe;
        let counts_branches = settings
            .branches
            .unwrap_or(!is_pipe && !settings.wishes.memory && header.features.has(Feature::BRANCH_STACK));
        let fields = header.events.sample_fields();
        let has_branches = fields.contains(SampleType::BRANCH_STACK);
        if settings.wishes.memory {
            if !fields.contains(SampleType::DATA_SRC) {
                return Err(Error::NoAccesses);
            }
            settings.children = Some(false);
        }
        if settings.branches == Some(true) && !has_branches {
            return Err(Error::NoBranches);
        }
        if settings.demands_graphs && !has_stacks(header) && !has_branches {
            return Err(Error::NoCallChains);
        }
        if counts_branches || !has_stacks(header) {
            (settings.children, settings.graphs) = (Some(false), None);
        }
        settings.children.get_or_insert(!is_pipe);
        let events =
            Vec::from_iter(header.events.iter().map(|it| (it.name.as_str(), format_of(it, tracing))));
        let mut sampling =
            header.events.iter().filter(|event| !event.attr.is_software(software::DUMMY)).peekable();
        let offer = Offer {
            events: &events,
            fields,
            only_tracepoints: !is_pipe
                && sampling.peek().is_some()
                && sampling.all(|it| format_of(it, tracing).is_some()),
            call_chains: has_stacks(header),
            children: settings.has_children(),
            branches: counts_branches,
            is_pipe,
            switches: header.events.iter().any(|event| event.attr.flags.contains(AttrFlags::CONTEXT_SWITCH)),
        };
        let layout = Layout::new(&settings.wishes, &offer)?;
        let mut keys = Vec::from_iter(layout.keys().filter(|key| !key.is_per_frame()).cloned());
        keys.extend(settings.is_browsed.then_some(Key::Thread));
        if !settings.parallelism.is_empty() && !offer.switches {
            return Err(KeyError::NeedsSwitches("--parallelism".into()).into());
        }
        let finds_parents = keys.contains(&Key::Parent);
        let shows_lines = settings.graphs.is_some_and(|grain| grain != Grain::Function)
            || layout.keys().any(|key| matches!(key, Key::SourceLine(_) | Key::SourceFile));
        if settings.needs_parent && !finds_parents {
            return Err(Error::NoParent);
        }
        let groups = header.features.get::<Groups>()?.unwrap_or_default().0;
        if settings.group_sort_index > 0 && !settings.group.unwrap_or(!groups.is_empty()) {
            return Err(Error::NoGroups);
        }
        replay.expect_naming();
        let heaps_first =
            !finds_parents && !counts_branches && !settings.is_browsed && replay.interns_stacks();
        Ok(Self {
            heaps_first,
            names_all: heaps_first && settings.filter.windows.0.is_empty() && settings.filter.cpus.is_empty(),
            heaps: Heaps::default(),
            foresight: Foresight::default(),
            groups,
            needs_stacks: finds_parents || settings.needs_stacks(),
            contexts: Contexts::new(keys, settings.time_quantum),
            sites: Sites::new(shows_lines),
            chains: Chains::new(&settings, finds_parents),
            buckets: Buckets::default(),
            parts: None,
            totals: Vec::new(),
            cpus: header.features.get::<CpuCounts>()?.unwrap_or_default().available.into(),
            parallel: (0, 0),
            has_faded: false,
            settings,
            layout,
            counts_branches,
        })
    }

    /// The settings, less what the recording can't give.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Whether the replay may as well skip stacks.
    pub fn ignores_stacks(&self) -> bool {
        !self.needs_stacks
    }

    /// Whether it counts taken branches, and so needs [`Self::add`].
    pub fn counts_branches(&self) -> bool {
        self.counts_branches
    }

    /// Has the replay and the collector keep no more than one last report needs. [`Self::fade`] is of no use then.
    pub fn economize(&mut self, replay: &mut Replay) {
        if self.ignores_stacks() {
            replay.skip_stacks();
        } else if self.settings.graphs.is_none()
            && !self.counts_branches
            && !self.settings.is_browsed
            && self.layout.levels.len() == 1
        {
            (self.parts, self.chains.are_fleeting) = (Some(Parts::new(self.layout.keys(), None)), true);
        }
    }

    /// Adds the samples of a batch of `replay`, or their branches.
    pub fn add(&mut self, batch: &Batch, replay: &mut Replay) {
        if !self.counts_branches {
            return self.add_samples(batch, replay);
        }
        self.totals.resize(batch.header().events.len(), Sums::default());
        for hit in batch.hits() {
            if let Some(sample) = self.add_hit(batch, hit, replay) {
                self.add_branches(sample, replay);
            }
        }
    }

    /// As [`Self::add`], for a collector that counts no branches.
    pub fn add_samples(&mut self, batch: &Batch, replay: &Replay) {
        debug_assert!(!self.counts_branches, "branches need `add`");
        let tables = replay.tables();
        self.totals.resize(batch.header().events.len(), Sums::default());
        if !self.heaps_first {
            self.name_frames(tables);
            return batch.hits().for_each(|hit| _ = self.add_hit(batch, hit, replay));
        }
        self.add_to_heaps(batch, replay);
        if self.names_all {
            self.foresight
                .look(tables, self.needs_stacks && self.settings.inline || self.sites.tells_lines_apart);
        }
        if self.heaps.is_full() || self.parts.is_some() && self.have_heaps_waited(replay) {
            self.take_heaps(tables);
            // Where few stacks recur, samples had better go straight into the parts.
            let seldom_recur = 4 * tables.stack_count() as u64 > 3 * replay.quality().samples;
            if self.parts.is_some() && (seldom_recur || tables.stack_count() > MOST_STACKS) {
                self.heaps_first = false;
                replay.stop_interning();
            }
        }
    }

    fn have_heaps_waited(&self, replay: &Replay) -> bool {
        let has_copies = replay.header().events.sample_fields().contains(SampleType::STACK_USER);
        self.heaps.list.len() >= WAITING_HEAPS[usize::from(has_copies)]
            && !replay.tables().machine().dsos().awaits_kernel()
    }

    fn add_to_heaps(&mut self, batch: &Batch, replay: &Replay) {
        let (tables, items, nowhere) = (replay.tables(), batch.items(), Space::default());
        let Self { heaps, contexts, settings, cpus, needs_stacks, .. } = self;
        let (are_of_threads, tracing) = (contexts.are_of_threads(), replay.tracing().map(Arc::as_ref));
        heaps.reserve(tables.stack_count().max(tables.frame_count()));
        for (index, item) in items.iter().enumerate() {
            heaps.prefetch(
                |ahead| if let Item::Sample(hit) = items.get(index + ahead)? { Some(hit) } else { None },
            );
            let Item::Sample(hit) = item else { continue };
            if !settings.filter.admits_moment(hit) {
                continue;
            }
            let (parallelism, space) =
                (parallelism(hit, *cpus), if *needs_stacks { batch.space(hit) } else { &nowhere });
            let source = heaps.source(hit, space, are_of_threads, || {
                let subject = Subject { batch, hit, branch: None, parent: None, parallelism, tracing };
                let context =
                    settings.admits(hit, parallelism, tables).then(|| contexts.of(&subject, tables));
                Source { event: hit.event, context, parallelism }
            });
            heaps.add(source, hit, weight(batch, hit, settings), latency(hit, parallelism));
        }
    }

    fn name_frames(&mut self, tables: &Tables) {
        if self.names_all {
            self.sites.prepare(self.needs_stacks, Naming { tables, settings: &self.settings });
        }
    }

    fn take_heaps(&mut self, tables: &Tables) {
        let heaps = std::mem::take(&mut self.heaps);
        self.name_frames(tables);
        for heap @ &Heap { weight, latency, thread, .. } in &heaps.list {
            let (source, space) = heaps.source_of(heap);
            let stacked = Stacked { id: heap.stack, frames: tables.stack(heap.stack), space };
            let Some((chain, site)) = self.locate(heap.frame, stacked, tables) else { continue };
            let is_wanted = source.context.is_some() && self.sites[site].is_wanted;
            if let Some(context) = source.context.filter(|_| is_wanted || self.settings.has_children()) {
                self.keep(Bucket { context, site, chain, weight, latency, thread }, tables);
            }
            self.count(source.event, is_wanted, source.parallelism, weight, latency);
        }
    }

    /// A sample's chain, and the site that it is charged to, unless it is hidden.
    #[inline]
    fn locate(&mut self, frame: FrameId, stacked: Stacked, tables: &Tables) -> Option<(ChainId, SiteId)> {
        let naming = Naming { tables, settings: &self.settings };
        let chain =
            if self.needs_stacks { self.chains.of(stacked, &mut self.sites, naming) } else { ChainId::EMPTY };
        let site = self.chains.get(chain).charged.unwrap_or_else(|| self.sites.sampled(frame, naming));
        (!self.settings.hide_unresolved || self.sites[site].name().is_some()).then_some((chain, site))
    }

    #[inline]
    fn keep(&mut self, bucket: Bucket, tables: &Tables) {
        let Some(parts) = &mut self.parts else { return self.buckets.add(bucket) };
        let (chain, naming) = (self.chains.sites(bucket.chain), Naming { tables, settings: &self.settings });
        parts.add(Addend { bucket: &bucket, index: None, chain, sites: &self.sites, naming });
    }

    #[inline]
    fn count(&mut self, event: usize, is_wanted: bool, parallelism: u64, weight: Weight, latency: u64) {
        self.parallel.0 += if parallelism > 1 { weight.samples } else { 0 };
        self.parallel.1 += weight.samples;
        if is_wanted || !self.settings.relative {
            self.totals[event].add_own(weight, latency, CpuMode::Unknown);
        }
    }

    /// Returns the sample if its branches are still to be added.
    fn add_hit<'a>(&mut self, batch: &'a Batch, hit: &'a Hit, replay: &Replay) -> Option<Subject<'a>> {
        if !self.settings.filter.admits_moment(hit) {
            return None;
        }
        let tables = replay.tables();
        let stacked = Stacked { id: hit.stack, frames: batch.stack(hit, tables), space: batch.space(hit) };
        let (chain, site) = self.locate(hit.frame, stacked, tables)?;
        let (settings, parent, parallelism) =
            (&self.settings, self.chains.get(chain).parent, parallelism(hit, self.cpus));
        let is_admitted =
            settings.admits(hit, parallelism, tables) && (parent.is_some() || !settings.needs_parent);
        let is_wanted = is_admitted && self.sites[site].is_wanted;
        let (mut weight, mut latency) = (weight(batch, hit, settings), latency(hit, parallelism));
        let subject = Subject { batch, hit, branch: None, parent, parallelism, tracing: None };
        if self.counts_branches {
            weight.period = batch.sample(hit).branches.iter().len() as u64;
            latency = latency.saturating_mul(weight.period);
        } else if is_wanted || is_admitted && settings.has_children() {
            let context =
                self.contexts.of(&Subject { tracing: replay.tracing().map(Arc::as_ref), ..subject }, tables);
            self.keep(Bucket { context, site, chain, weight, latency, thread: hit.task.tid }, tables);
        }
        self.count(hit.event, is_wanted, parallelism, weight, latency);
        (self.counts_branches && is_wanted).then_some(subject)
    }

    fn add_branches(&mut self, sample: Subject, replay: &mut Replay) {
        let Subject { batch, hit, .. } = sample;
        for branch in batch.sample(hit).branches.iter() {
            let ends =
                [branch.from, branch.to].map(|address| (replay.frame_at(batch, hit, address), address));
            let naming = Naming { tables: replay.tables(), settings: &self.settings };
            let sites = ends.map(|(frame, address)| self.sites.branch_end(frame, address, naming));
            if self.settings.hide_unresolved && sites.iter().any(|&site| self.sites[site].name().is_none()) {
                continue;
            }
            let tracing = replay.tracing().map(Arc::as_ref);
            let subject = Subject { branch: Some((branch, sites)), tracing, ..sample };
            self.buckets.add(Bucket {
                context: self.contexts.of(&subject, naming.tables),
                site: sites[1],
                chain: ChainId::EMPTY,
                weight: Weight { period: 1, samples: 1 },
                latency: latency(hit, sample.parallelism),
                thread: hit.task.tid,
            });
        }
    }

    /// Scales all that has been added by a number of eighths, so that a live view favours what is recent.
    pub fn fade(&mut self, eighths: u8) {
        for Heap { weight, latency, .. } in &mut self.heaps.list {
            weight.fade(eighths);
            *latency = faded(*latency, eighths);
        }
        // What the buckets lose by rounding must go from the totals too.
        let mut rests = Vec::from_iter(self.totals.iter().map(|total| total.own.period));
        let mut kept = vec![0_u64; rests.len()];
        for Bucket { context, site, weight, latency, .. } in &mut self.buckets.list {
            let (event, is_own) = (self.contexts.event(*context), u64::from(self.sites[*site].is_wanted));
            rests[event] = rests[event].saturating_sub(weight.period * is_own);
            weight.fade(eighths);
            *latency = faded(*latency, eighths);
            kept[event] = kept[event].saturating_add(weight.period * is_own);
        }
        for ((total, rest), kept) in self.totals.iter_mut().zip(rests).zip(kept) {
            total.own = Weight {
                period: faded(rest, eighths).saturating_add(kept),
                samples: faded(total.own.samples, eighths),
            };
            total.latency = faded(total.latency, eighths);
        }
        self.has_faded = true;
    }
}
