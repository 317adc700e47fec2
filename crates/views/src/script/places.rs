//! The text of each frame, made once.

use dwell_replay::{Batch, FrameId, Item, Tables};
use rayon::prelude::*;

use super::Options;
use super::fields::Fields;
use super::layout::Plan;
use super::put::Put;
use super::sieve::Line;
use super::spot::{END_OF_INLINED, Spot, Style};

/// A text of at most this length is copied in one step.
const SHORT: usize = 96;

/// Where a frame's text is kept. The text follows the frame's address, which differs among processes.
#[derive(Clone, Copy, Default)]
struct Place {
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
            if place.has_inlined {
                for text in self.text_of(place).split(|&byte| byte == END_OF_INLINED) {
                    out.text("\t").address(address).text(text);
                }
            } else if let Some(short) =
                self.text[place.start..].first_chunk::<SHORT>().filter(|_| place.length as usize <= SHORT)
            {
                out.text("\t").address(address).first(short, place.length as usize);
            } else {
                out.text("\t").address(address).text(self.text_of(place));
            }
            if place.is_last {
                break;
            }
        }
    }

    #[inline]
    fn text_of(&self, place: Place) -> &[u8] {
        &self.text[place.start..][..place.length as usize]
    }

    fn want(&mut self, frames: &[FrameId]) {
        if frames.iter().fold(0, |highest, frame| highest.max(frame.0)) < self.complete {
            return;
        }
        for &frame in frames {
            let place = &mut self.places[frame.0 as usize];
            if !place.is_wanted {
                place.is_wanted = true;
                self.wanted.push(frame);
            }
        }
    }

    fn make_wanted(&mut self, tables: &Tables, options: &Options) {
        let describe =
            |&frame: &FrameId| Spot::new(tables, tables.frame(frame)).describe(self.style, options);
        let made: Vec<_> = self.wanted.par_iter().map(describe).collect();
        for (frame, (text, is_last)) in self.wanted.drain(..).zip(made) {
            let (start, length, has_inlined) =
                (self.text.len(), text.len() as u32, text.contains(&END_OF_INLINED));
            self.places[frame.0 as usize] = Place { start, length, is_wanted: true, has_inlined, is_last };
            self.text.extend(text);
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
                    texts.want(frames);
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
