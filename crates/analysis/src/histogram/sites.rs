//! Frames as a report tells them apart.

use std::ops::Range;

use dwell_format::CpuMode;
use dwell_replay::{DsoId, DsoKind, Frame, FrameId, Function, FunctionId, Space, Tables};
use hashbrown::HashMap;
use rayon::prelude::*;

use super::site::{Name, Site};
use super::{Place, Settings};

/// Fewer frames are not worth naming on another thread.
const PIECE: usize = 64;

/// A site's number in [`Sites`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct SiteId(pub u32);

impl std::hash::Hash for SiteId {
    #[inline]
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u32(self.0);
    }

    #[inline]
    fn hash_slice<H: std::hash::Hasher>(sites: &[Self], state: &mut H) {
        dwell_replay::hash_numbers(sites, |site| site.0, state);
    }
}

/// Several sites, innermost first.
type Expansion = Range<u32>;

/// The sites that a frame of a stack stands for.
#[derive(Clone, Copy)]
enum Expanded {
    Unknown,
    One(SiteId),
    Several {
        start: u32,
        end: u32,
    },
    /// With its site in the address space that it was last met in, whose version that is.
    Unnamed(SiteId, u32),
    /// It has no name, and has been met in no address space.
    NeverPlaced,
}

impl Expanded {
    fn of(expansion: Option<Expansion>) -> Self {
        match expansion {
            Some(Range { start, end }) if end - start == 1 => Self::One(SiteId(start)),
            Some(Range { start, end }) => Self::Several { start, end },
            None => Self::NeverPlaced,
        }
    }
}

/// The sites so far.
#[derive(Clone, Default)]
pub(super) struct Sites {
    pub tells_lines_apart: bool,
    /// By function, and the names that are inlined there. Empty if lines are told apart.
    alike: HashMap<(FunctionId, Vec<Name>), Expansion>,
    list: Vec<Site>,
    /// By frame.
    sampled: Vec<Option<SiteId>>,
    expansions: Vec<Expanded>,
    /// As in perf, a stack's frame with no name goes by its address in the process.
    unnamed: HashMap<(FrameId, u64), SiteId>,
    branch_ends: HashMap<(FrameId, u64), SiteId>,
    names: HashMap<FunctionId, Name>,
    dso_names: HashMap<DsoId, Name>,
    /// How many frames [`Self::prepare`] has seen.
    prepared: u32,
}

/// What is needed to name a frame.
#[derive(Clone, Copy)]
pub(super) struct Naming<'a> {
    pub tables: &'a Tables,
    pub settings: &'a Settings,
}

impl std::ops::Index<SiteId> for Sites {
    type Output = Site;

    #[inline]
    fn index(&self, id: SiteId) -> &Site {
        &self.list[id.0 as usize]
    }
}

/// The entry of a table by frame, which grows to have it.
#[inline]
fn slot<T: Clone>(table: &mut Vec<Option<T>>, frame: FrameId) -> &mut Option<T> {
    if table.len() <= frame.0 as usize {
        table.resize(frame.0 as usize + 1, None);
    }
    &mut table[frame.0 as usize]
}

/// The functions that are inlined at a frame, innermost first, if those are wanted.
fn inlined_at(frame: FrameId, function: &Function, Naming { tables, settings }: Naming) -> Vec<Name> {
    let mut lines = if settings.inline { tables.source_of(frame) } else { Vec::new() };
    lines.pop();
    let names = lines.iter().map(|line| line.function.as_deref().unwrap_or("??").as_bytes());
    names.map(|name| tables.shown(function.id.dso, name).into()).collect()
}

fn offset_in_binary(frame: FrameId, tables: &Tables) -> Place {
    let Frame { dso, offset, .. } = tables.frame(frame);
    // The frames of modules hold addresses, as the kernel's do.
    let module = dso.filter(|&dso| tables.dso(dso).kind == DsoKind::Module);
    let mapping = tables.machine().kernel_space().find(offset).filter(|mapping| Some(mapping.dso) == module);
    Place::Address(mapping.map_or(offset, |mapping| offset - mapping.start).cast_signed())
}

impl Sites {
    pub fn new(tells_lines_apart: bool) -> Self {
        Self { tells_lines_apart, ..Self::default() }
    }

    pub fn all(&self) -> &[Site] {
        &self.list
    }

    /// The site of a sample's own address, which is the function that has the symbol.
    #[inline]
    pub fn sampled(&mut self, frame: FrameId, naming: Naming) -> SiteId {
        if let Some(site) = *slot(&mut self.sampled, frame) {
            return site;
        }
        let site = match naming.tables.function_of(frame) {
            Some(function) => SiteId(self.named(frame, &function, Vec::new(), naming).start),
            None => self.push(frame, offset_in_binary(frame, naming.tables), 0, naming),
        };
        *slot(&mut self.sampled, frame).insert(site)
    }

    /// The site of the source or the target of a branch.
    pub fn branch_end(&mut self, frame: FrameId, address: u64, naming: Naming) -> SiteId {
        let site = self.sampled(frame, naming);
        if self[site].name().is_some() {
            return site;
        }
        *self.branch_ends.entry((frame, address)).or_insert_with(|| {
            self.list.push(Site {
                branch_address: Some(address.cast_signed()),
                ..self.list[site.0 as usize].clone()
            });
            SiteId(self.list.len() as u32 - 1)
        })
    }

    /// Appends the sites of some frames of a sample's stack, and says whether they hold only for
    /// its address space.
    pub fn expand(
        &mut self,
        frames: &[FrameId],
        space: &Space,
        naming: Naming,
        out: &mut Vec<SiteId>,
    ) -> bool {
        self.expansions.resize(naming.tables.frame_count(), Expanded::Unknown);
        let mut has_addresses = false;
        for &frame in frames {
            match self.expansions[frame.0 as usize] {
                Expanded::One(site) => out.push(site),
                Expanded::Unnamed(site, version) if version == space.version() => {
                    has_addresses = true;
                    out.push(site);
                }
                _ => has_addresses |= self.expand_other(frame, space, naming, out),
            }
        }
        has_addresses
    }

    #[inline(never)]
    fn expand_other(&mut self, frame: FrameId, space: &Space, naming: Naming, out: &mut Vec<SiteId>) -> bool {
        let index = frame.0 as usize;
        if let Expanded::Unknown = self.expansions[index] {
            let named = |function| self.named(frame, &function, inlined_at(frame, &function, naming), naming);
            self.expansions[index] = Expanded::of(naming.tables.function_of(frame).map(named));
        }
        match self.expansions[index] {
            Expanded::One(site) => out.push(site),
            Expanded::Several { start, end } => out.extend((start..end).map(SiteId)),
            _ if naming.settings.hide_unresolved => {}
            _ => {
                let site = self.unnamed(frame, naming.tables.address_in(frame, space), naming);
                let is_of_space = naming.tables.frame(frame).mode == CpuMode::User;
                self.expansions[index] =
                    if is_of_space { Expanded::Unnamed(site, space.version()) } else { Expanded::One(site) };
                out.push(site);
                return is_of_space;
            }
        }
        false
    }

    fn unnamed(&mut self, frame: FrameId, address: u64, naming: Naming) -> SiteId {
        if let Some(&site) = self.unnamed.get(&(frame, address)) {
            return site;
        }
        let site = self.push(frame, Place::Address(address.cast_signed()), 0, naming);
        self.unnamed.insert((frame, address), site);
        site
    }

    /// Names all new frames in parallel. That pays if nearly all will be needed, `in_stacks` or else as sampled.
    pub fn prepare(&mut self, in_stacks: bool, naming: Naming) {
        let (tables, count) = (naming.tables, naming.tables.frame_count() as u32);
        let describe = |frame| {
            let function = tables.function_of(FrameId(frame))?;
            Some((
                function,
                if in_stacks { inlined_at(FrameId(frame), &function, naming) } else { Vec::new() },
            ))
        };
        let frames = std::mem::replace(&mut self.prepared, count)..count;
        let described = Vec::from_par_iter(frames.clone().into_par_iter().with_min_len(PIECE).map(describe));
        let functions = described.iter().flatten().map(|(function, _)| (function.id, function));
        let nameless = HashMap::<_, _>::from_iter(functions.filter(|(id, _)| !self.names.contains_key(id)));
        let named = Vec::from_iter(nameless)
            .into_par_iter()
            .with_min_len(PIECE)
            .map(|(id, it)| (id, tables.name_of(it).into()));
        self.names.extend(Vec::<(FunctionId, Name)>::from_par_iter(named));
        self.expansions.resize(count as usize, Expanded::Unknown);
        for (frame, described) in frames.map(FrameId).zip(described) {
            let expansion =
                described.map(|(function, inlined)| self.named(frame, &function, inlined, naming));
            let expanded = Expanded::of(expansion);
            if let Expanded::One(site) = expanded {
                slot(&mut self.sampled, frame).get_or_insert(site);
            }
            if in_stacks && let known @ Expanded::Unknown = &mut self.expansions[frame.0 as usize] {
                *known = expanded;
            }
        }
    }

    /// The sites of the functions that are `inlined` at a frame, and then of its own.
    fn named(
        &mut self,
        frame: FrameId,
        function: &Function,
        inlined: Vec<Name>,
        naming: Naming,
    ) -> Expansion {
        let key = (function.id, inlined);
        if let Some(expansion) = self.alike.get(&key) {
            return expansion.clone();
        }
        let own =
            self.names.entry(function.id).or_insert_with(|| naming.tables.name_of(function).into()).clone();
        let first = self.list.len() as u32;
        for (index, name) in key.1.iter().cloned().chain([own]).enumerate() {
            let place = Place::Function { start: function.start, name, is_inlined: index < key.1.len() };
            self.push(frame, place, index, naming);
        }
        let expansion = first..self.list.len() as u32;
        if !self.tells_lines_apart {
            self.alike.insert(key, expansion.clone());
        }
        expansion
    }

    fn push(&mut self, frame: FrameId, place: Place, line_index: usize, naming: Naming) -> SiteId {
        let name_of =
            |dso| self.dso_names.entry(dso).or_insert_with(|| naming.tables.dso(dso).name[..].into()).clone();
        let dso_name = naming.tables.frame(frame).dso.map(name_of);
        let mut site = Site { frame, place, dso_name, line_index, is_wanted: true, branch_address: None };
        site.is_wanted = site.passes(naming);
        self.list.push(site);
        SiteId(self.list.len() as u32 - 1)
    }
}
