//! Stacks as lists of sites, each made once.

use std::hash::BuildHasher;
use std::ops::Range;

use dwell_replay::{FrameId, Space, StackId};
use hashbrown::{DefaultHashBuilder, HashMap, HashTable};
use regex_lite::Regex;

use super::sites::{Naming, SiteId, Sites};
use super::{Direction, Settings};

/// A chain's number in [`Chains`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ChainId(pub u32);

impl ChainId {
    pub const EMPTY: Self = Self(0);
}

/// What a report makes of a stack.
#[derive(Clone, Default)]
pub(super) struct Chain {
    sites: Range<usize>,
    /// The first site that matches the pattern for parents.
    pub parent: Option<SiteId>,
    /// The site that is charged in place of the sampled one, because its callees are ignored.
    pub charged: Option<SiteId>,
}

/// A sample's stack.
#[derive(Clone, Copy)]
pub(super) struct Stacked<'a> {
    /// Empty if the replay interns none.
    pub id: StackId,
    pub frames: &'a [FrameId],
    pub space: &'a Space,
}

/// What is known of a stack.
#[derive(Clone, Copy)]
enum Known {
    Nothing,
    Everywhere(ChainId),
    /// It has addresses in it, which differ among address spaces.
    PerSpace,
}

/// The chains so far.
#[derive(Clone)]
pub(super) struct Chains {
    list: Vec<Chain>,
    /// The sites of all chains end to end, each in the order in which it is shown.
    sites: Vec<SiteId>,
    by_sites: HashTable<(u64, ChainId)>,
    hasher: DefaultHashBuilder,
    by_stack: Vec<Known>,
    by_space: HashMap<(StackId, u32), ChainId>,
    parents: Option<Matcher>,
    ignored: Option<Matcher>,
    /// Whether a chain lasts only until the next is made.
    pub are_fleeting: bool,
}

/// Remembers which sites are in a function that matches a pattern.
#[derive(Clone)]
struct Matcher {
    pattern: Regex,
    known: HashMap<SiteId, bool>,
}

impl Matcher {
    fn new(pattern: &Regex) -> Self {
        Self { pattern: pattern.clone(), known: HashMap::new() }
    }

    fn matches(&mut self, site: SiteId, sites: &Sites) -> bool {
        let name = sites[site].name();
        let test = || name.is_some_and(|name| self.pattern.is_match(&String::from_utf8_lossy(name)));
        *self.known.entry(site).or_insert_with(test)
    }
}

impl Chains {
    pub fn new(settings: &Settings, finds_parents: bool) -> Self {
        Self {
            list: vec![Chain::default()],
            sites: Vec::new(),
            by_sites: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
            by_stack: vec![Known::Everywhere(ChainId::EMPTY)],
            by_space: HashMap::new(),
            parents: finds_parents.then(|| Matcher::new(&settings.parent)),
            ignored: settings.ignore_callees.as_ref().map(Matcher::new),
            are_fleeting: false,
        }
    }

    #[inline]
    pub fn get(&self, id: ChainId) -> &Chain {
        &self.list[id.0 as usize]
    }

    #[inline]
    pub fn sites(&self, id: ChainId) -> &[SiteId] {
        &self.sites[self.get(id).sites.clone()]
    }

    /// The chain of a sample.
    #[inline]
    pub fn of(&mut self, stacked: Stacked, sites: &mut Sites, naming: Naming) -> ChainId {
        if self.are_fleeting {
            self.sites.clear();
            self.list.truncate(1);
        }
        if self.are_fleeting || stacked.id == StackId::EMPTY && !stacked.frames.is_empty() {
            return self.add(stacked, sites, naming).0;
        }
        let stack = stacked.id.0 as usize;
        if self.by_stack.len() <= stack {
            self.by_stack.resize(naming.tables.stack_count(), Known::Nothing);
        }
        let in_space = || (stacked.id, stacked.space.version());
        let known = match self.by_stack[stack] {
            Known::Nothing => None,
            Known::Everywhere(chain) => Some(chain),
            Known::PerSpace => self.by_space.get(&in_space()).copied(),
        };
        known.unwrap_or_else(|| {
            let (chain, has_addresses) = self.add(stacked, sites, naming);
            self.by_stack[stack] = if has_addresses { Known::PerSpace } else { Known::Everywhere(chain) };
            self.by_space.extend(has_addresses.then(|| (in_space(), chain)));
            chain
        })
    }

    fn add(
        &mut self,
        Stacked { frames, space, .. }: Stacked,
        sites: &mut Sites,
        naming: Naming,
    ) -> (ChainId, bool) {
        let depth = self.ignored.as_mut().and_then(|ignored| {
            frames.iter().rposition(|&frame| ignored.matches(sites.sampled(frame, naming), sites))
        });
        let start = self.sites.len();
        let has_addresses = sites.expand(&frames[depth.unwrap_or(0)..], space, naming, &mut self.sites);
        if naming.settings.direction == Direction::FromCaller {
            self.sites[start..].reverse();
        }
        let charged = depth.map(|depth| sites.sampled(frames[depth], naming));
        (self.intern(start, charged, sites), has_addresses)
    }

    /// The chain of the sites from `start` on, which are kept only if it is new.
    fn intern(&mut self, start: usize, charged: Option<SiteId>, sites: &Sites) -> ChainId {
        let own = &self.sites[start..];
        let hash = (!self.are_fleeting).then(|| self.hasher.hash_one(own));
        let is_same = |&(_, id): &(u64, ChainId)| self.sites(id) == own && self.get(id).charged == charged;
        if let Some(&(_, id)) = hash.and_then(|hash| self.by_sites.find(hash, is_same)) {
            self.sites.truncate(start);
            return id;
        }
        let find_parent =
            |parents: &mut Matcher| own.iter().copied().find(|&site| parents.matches(site, sites));
        let parent = self.parents.as_mut().and_then(find_parent);
        let id = ChainId(self.list.len() as u32);
        self.list.push(Chain { sites: start..self.sites.len(), parent, charged });
        if let Some(hash) = hash {
            self.by_sites.insert_unique(hash, (hash, id), |&(hash, _)| hash);
        }
        id
    }
}
