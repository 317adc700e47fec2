//! `script`: a line for each sample, with its call chain below.
//!
//! A batch takes two passes. [`sieve`] goes through it in order, and settles all that depends on
//! earlier lines. Each line is then a function of its own item, so threads format runs of them side
//! by side from the text that [`places`] keeps for each frame, and take [`turns`] to write.

mod branches;
mod dumping;
mod fields;
mod layout;
mod line;
mod path;
mod payload;
mod per_event;
mod places;
pub(crate) mod put;
mod registers;
mod sieve;
mod source_code;
mod spot;
mod turns;
mod wall_clock;

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use dwell_format::attr::software;
use dwell_format::{Form, Header, Kind};
use dwell_replay::{Batch, Filter, Foresight, Replay, Tables};
use fields::Fields;
pub use fields::{FieldError, Selection};
use layout::Plan;
use line::Printer;
pub use per_event::{EventFile, EventFiles};
use places::Places;
use sieve::{Line, Sieve};

/// What the time of a line counts from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeOrigin {
    /// The zero of the recording's clock.
    #[default]
    Clock,
    /// The first line.
    FirstLine,
    /// The line before.
    PreviousLine,
}

/// The events between which samples are shown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Switches {
    /// A sample of this event starts the showing. Without one, it starts at once.
    pub on: Option<String>,
    /// A sample of this event stops it.
    pub off: Option<String>,
    /// Whether those samples are shown too.
    pub are_shown: bool,
}

/// What to show, and how.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// The fields of each type of event.
    pub fields: Selection,
    /// The records that get a line although they are not samples.
    pub records: Vec<Kind>,
    /// Whether times have nine decimals and not six.
    pub nanoseconds: bool,
    /// What times count from.
    pub time_origin: TimeOrigin,
    /// Whether the thread's name and the CPU take less room.
    pub narrow: bool,
    /// Whether call chains are left out.
    pub hide_call_graph: bool,
    /// Whether call chains leave out inlined functions.
    pub hide_inlined: bool,
    /// Whether source files are shown with their directories.
    pub full_source_path: bool,
    /// The functions whose callers are left out.
    pub last_frames: Vec<Vec<u8>>,
    /// The most blocks of instructions to show of a branch stack.
    pub max_blocks: Option<usize>,
    /// When samples are shown.
    pub switches: Switches,
}

/// Why a recording can't be shown as was asked.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("the field '{field}' adds to '{needed}', which is not among the fields")]
    Dependent { field: &'static str, needed: &'static str },
    #[error("the samples of {event} lack the field '{field}'{}", advice(flag))]
    NotRecorded { event: String, field: &'static str, flag: &'static str },
    #[error("the recording has no event '{0}' to switch on or off at")]
    NoSuchEvent(String),
    #[error("the field 'tod' needs the time of day in the recording: record with -k")]
    NoReferenceTime,
    #[error(transparent)]
    Header(#[from] dwell_format::Error),
    #[error("can't write the output")]
    Output(#[source] io::Error),
    #[error("can't write {}", .0.display())]
    EventFile(PathBuf, #[source] io::Error),
}

fn advice(flag: &str) -> String {
    if flag.is_empty() { String::new() } else { format!(": record with {flag}") }
}

/// Prints the batches of one replay, which must not have [`dwell_replay::Options::intern_stacks`].
pub struct Script {
    options: Options,
    /// The header that `plan` was made for. A pipe can bring more events at any time.
    header: Arc<Header>,
    plan: Plan,
    sieve: Sieve,
    places: Places,
    buffers: turns::Buffers,
    /// Present if every frame is to be named.
    foresight: Option<Foresight>,
}

impl Script {
    /// Checks `options` against what the recording holds.
    pub fn new(options: Options, filter: Filter, replay: &Replay) -> Result<Self, Error> {
        let (header, plan) = (replay.header().clone(), Plan::new(replay, &options)?);
        if *replay.form() != Form::Pipe {
            layout::check_names(&header, &options)?;
        }
        if plan.layouts.iter().any(|layout| layout.fields.contains(Fields::IP | Fields::SYM)) {
            replay.expect_naming();
        }
        let shows_all = filter == Filter::default()
            && options.switches == Switches::default()
            && plan.layouts.iter().zip(header.events.iter()).all(|(layout, event)| {
                layout.shows_chain && layout.fields.contains(Fields::SYM)
                    || event.attr.is_software(software::DUMMY)
            });
        let (sieve, foresight) = (Sieve::new(filter, &options), shows_all.then(Foresight::default));
        Ok(Self {
            options,
            header,
            plan,
            sieve,
            places: Places::default(),
            buffers: Default::default(),
            foresight,
        })
    }

    /// Whether every frame is to be named, so that [`Self::foresee`] is of use.
    pub fn names_all(&self) -> bool {
        self.foresight.is_some()
    }

    /// Begins to load what the batches that have been replayed, and not yet written, will need.
    pub fn foresee(&mut self, tables: &Tables) {
        self.foresight.iter_mut().for_each(|foresight| foresight.look(tables, !self.options.hide_inlined));
    }

    /// Writes the lines of a batch of `replay`. Batches must come in order.
    pub fn write(&mut self, batch: &Batch, replay: &Replay, out: impl Write + Send) -> Result<(), Error> {
        let lines = self.lines_of(batch, replay)?;
        let printer = self.printer(batch, replay);
        self.buffers.write(&lines, |run, text| printer.write(run, text), out).map_err(Error::Output)
    }

    /// A batch's lines, with all that printing them needs made ready.
    fn lines_of<'a>(&mut self, batch: &'a Batch, replay: &Replay) -> Result<Vec<Line<'a>>, Error> {
        if !Arc::ptr_eq(&self.header, replay.header()) {
            (self.header, self.plan) = (replay.header().clone(), Plan::new(replay, &self.options)?);
        }
        let lines = self.sieve.lines_of(batch, &self.plan, replay.tables(), &self.options);
        self.places.prepare(&lines, batch, &self.plan, replay.tables(), &self.options);
        Ok(lines)
    }

    fn printer<'a>(&'a self, batch: &'a Batch, replay: &'a Replay) -> Printer<'a> {
        Printer {
            options: &self.options,
            plan: &self.plan,
            places: &self.places,
            tables: replay.tables(),
            batch,
        }
    }

    /// Checks what can't be known of a pipe until it has ended.
    pub fn finish(self) -> Result<(), Error> {
        layout::check_names(&self.header, &self.options)
    }
}
