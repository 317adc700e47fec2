//! The text of each frame, made once.

use dwell_replay::{Batch, FrameId, Item, Tables};
use rayon::prelude::*;

use super::Options;
use super::fields::Fields;
use super::layout::Plan;
use super::put::Put;
use super::sieve::Line;
use super::spot::{END_OF_INLINED, Spot, Style};

/// Fewer frames are not worth describing on another thread.
const PIECE: usize = 16;
/// The length of a tab and an address.
const LEAD: usize = 17;

/// Where a frame's text is kept. It follows a tab and the address that the frame had first, which other
/// processes may not share.
#[derive(Clone, Copy, Default)]
struct Place {
    address: u64,
    /// Where the tab is, and the length from there.
    start: usize,
    length: u32,
    is_wanted: bool,
    has_inlined: bool,
    /// Whether its callers are left out.
    is_last: bool,
}

/// The text of frames in one style. It is kept end to end, since printing waits on little but memory.
pub(super) struct Texts {
    style: Style,
    places: Vec<Place>,
    text: Vec<u8>,
    /// The frames that are wanted, and have no text yet.
    wanted: Vec<FrameId>,
    /// All frames below this one have their text.
    complete: u32,
}

impl Texts {
    /// Appends a frame's address and text.
    #[inline]
    pub fn write(&self, frame: FrameId, address: u64, out: &mut Vec<u8>) {
        out.address(address).text(self.text_of(self.places[frame.0 as usize]));
    }

    /// Appends the lines of a call chain.
    #[inline]
    pub fn write_chain(&self, frames: &[FrameId], addresses: impl Iterator<Item = u64>, out: &mut Vec<u8>) {
        out.text("\n");
        for (frame, address) in frames.iter().zip(addresses) {
            let place = self.places[frame.0 as usize];
            let (line, length) = (&self.text[place.start..], place.length as usize);
            // Copying a fixed length is the fastest.
            match (line.first_chunk::<64>(), line.first_chunk::<128>()) {
                _ if place.has_inlined || place.address != address => self.write_lines(place, address, out),
                (Some(short), _) if length <= short.len() => _ = out.first(short, length),
                (_, Some(long)) if length <= long.len() => _ = out.first(long, length),
                _ => _ = out.text(&line[..length]),
            }
            if place.is_last {
                break;
            }
        }
    }

    fn write_lines(&self, place: Place, address: u64, out: &mut Vec<u8>) {
        let mut write = |text| _ = out.text("\t").address(address).text(text);
        let (text, mut start) = (self.text_of(place), 0);
        for end in memchr::memchr_iter(END_OF_INLINED, if place.has_inlined { text } else { &[] }) {
            write(&text[start..end]);
            start = end + 1;
        }
        write(&text[start..]);
    }

    #[inline]
    fn text_of(&self, place: Place) -> &[u8] {
        &self.text[place.start..][LEAD..place.length as usize]
    }

    /// `addresses` is asked only if a frame is new. Those that it lacks are taken to be 0.
    fn want<A: Iterator<Item = u64>>(&mut self, frames: &[FrameId], addresses: impl FnOnce() -> A) {
        let is_wanted = |frame: &FrameId| frame.0 < self.complete || self.places[frame.0 as usize].is_wanted;
        if frames.iter().fold(0, |highest, frame| highest.max(frame.0)) < self.complete
            || frames.iter().all(is_wanted)
        {
            return;
        }
        for (&frame, address) in frames.iter().zip(addresses().chain(std::iter::repeat(0))) {
            let place = &mut self.places[frame.0 as usize];
            if !place.is_wanted {
                (place.is_wanted, place.address) = (true, address);
                self.wanted.push(frame);
            }
        }
    }

    fn make_wanted(&mut self, tables: &Tables, options: &Options) {
        let describe =
            |&frame: &FrameId| Spot::new(tables, tables.frame(frame)).describe(self.style, options);
        let made: Vec<_> = self.wanted.par_iter().with_min_len(PIECE).map(describe).collect();
        for (frame, (text, is_last)) in self.wanted.drain(..).zip(made) {
            let (place, has_inlined) = (&mut self.places[frame.0 as usize], text.contains(&END_OF_INLINED));
            *place = Place {
                start: self.text.len(),
                length: (LEAD + text.len()) as u32,
                has_inlined,
                is_last,
                ..*place
            };
            self.text.text("\t").address(place.address).text(text);
        }
        self.complete +=
            self.places[self.complete as usize..].iter().take_while(|it| it.is_wanted).count() as u32;
    }
}

/// The texts of each style that is in use.
#[derive(Default)]
pub(super) struct Places(Vec<Texts>);

impl Places {
    /// Makes the text of those frames of `lines` that have none. Frames that no line shows are never
    /// named, so their binaries are not loaded.
    pub fn prepare(
        &mut self,
        lines: &[Line],
        batch: &Batch,
        plan: &Plan,
        tables: &Tables,
        options: &Options,
    ) {
        for layout in plan.layouts.iter().filter(|layout| layout.fields.contains(Fields::IP)) {
            if !self.0.iter().any(|texts| texts.style == layout.style) {
                self.0.push(Texts {
                    style: layout.style,
                    places: Vec::new(),
                    text: Vec::new(),
                    wanted: Vec::new(),
                    complete: 0,
                });
            }
        }
        for texts in &mut self.0 {
            texts.places.resize(tables.frame_count(), Place::default());
            for line in lines {
                let (event, frames) = match line.item {
                    Item::Sample(hit) if texts.style.in_chain => (hit.event, batch.frames(hit)),
                    Item::Sample(hit) => (hit.event, std::slice::from_ref(&hit.frame)),
                    Item::Other(other) => (other.event, tables.stack(other.stack)),
                };
                if plan.layouts.get(event).is_some_and(|layout| layout.style == texts.style) {
                    let hit = if let Item::Sample(hit) = line.item { Some(hit) } else { None };
                    texts.want(frames, || {
                        hit.into_iter().flat_map(|hit| batch.addresses(hit, &batch.sample(hit)))
                    });
                }
            }
            texts.make_wanted(tables, options);
        }
    }

    /// The texts in the style of a layout that shows addresses.
    pub fn in_style(&self, style: Style) -> &Texts {
        self.0.iter().find(|texts| texts.style == style).expect("the style was prepared")
    }
}
