//! Feeding a recording's records through stages to a writer.

use dwell_format::{Feature, Features, Header, Kind, Misc, Nanos, Reader, Record, Round, Writer};
use dwell_replay::rounds::{self, Ending, Message};

use crate::output::Output;
use crate::{Amend, Error, Stage};

/// Enough to keep the stages busy while the reader sorts all that a large ring held.
const ROUNDS_AHEAD: usize = 12;

/// A recording and the stages to put it through.
pub struct Pipeline {
    reader: Reader,
    flow: Flow,
    salvages: bool,
}

struct Flow {
    /// Each stage, with what it has given and the next has yet to take.
    stages: Vec<(Box<dyn Stage>, Vec<u8>)>,
    header: Header,
    /// The latest time so far, and what that was when the last `FINISHED_ROUND` was written.
    latest: Nanos,
    settled: Nanos,
    /// Whether any `BUILD_ID` record may have been given.
    has_build_ids: bool,
}

impl Pipeline {
    /// Fails if the recording lacks what a stage needs.
    pub fn new(reader: Reader, mut stages: Vec<Box<dyn Stage>>) -> Result<Self, Error> {
        let mut header = Header::clone(reader.header());
        // It holds offsets into the old file. Readers find the trace without it.
        header.features.remove(Feature::AUXTRACE);
        if stages.is_empty() {
            stages.push(Box::new(Amend(Features::default())));
        }
        stages.iter_mut().try_for_each(|stage| stage.begin(&mut header))?;
        let has_build_ids = stages.iter().any(|stage| stage.gives_build_ids());
        let stages = stages.into_iter().map(|stage| (stage, Vec::new())).collect();
        Ok(Self {
            reader,
            salvages: false,
            flow: Flow { stages, header, latest: Nanos(0), settled: Nanos(0), has_build_ids },
        })
    }

    /// Takes a fault in the recording for its end, and tells of it in a note.
    pub fn salvaging(self) -> Self {
        Self { salvages: true, ..self }
    }

    /// The header to start the output with.
    pub fn header(&self) -> &Header {
        &self.flow.header
    }

    /// Writes the whole output, and returns the stages' notes.
    pub fn run(self, writer: Writer) -> Result<Vec<String>, Error> {
        let Self { reader, mut flow, salvages } = self;
        let mut notes = Vec::new();
        let first = reader.header().clone();
        let messages = rounds::spawn(reader, ROUNDS_AHEAD).map_err(dwell_format::Error::from)?;
        let mut output = Output::spawn(writer).map_err(Error::Write)?;
        for message in messages {
            match message {
                Message::Round(_, header, ()) if header.events.len() != first.events.len() => {
                    return Err(Error::LateEvent);
                }
                Message::Round(round, header, ()) => flow.pass(&round, &header)?,
                Message::End(Ending { fault: Some(fault), .. })
                    if salvages && !matches!(fault, dwell_format::Error::Io(_)) =>
                {
                    notes.push(format!("Kept every whole record before this fault: {fault}."));
                }
                Message::End(ending) => ending.fault.map_or(Ok(()), Err)?,
            }
            output = output.write(flow.has_build_ids, flow.given()).map_err(Error::Write)?;
        }
        flow.finish()?;
        output
            .write(flow.has_build_ids, flow.given())
            .and_then(|output| output.finish(flow.header))
            .map_err(Error::Write)?;
        Ok(notes.into_iter().chain(flow.stages.iter().flat_map(|(stage, _)| stage.notes())).collect())
    }
}

impl Flow {
    fn pass(&mut self, round: &Round, input: &Header) -> Result<(), Error> {
        let (stage, given) = &mut self.stages[0];
        for (index, record) in round.records().enumerate() {
            let kind = record.kind();
            // A stream names binaries as it goes. The writer has the rest of the header.
            self.has_build_ids |= kind == Kind::BUILD_ID;
            let is_header = kind.is_header() && kind != Kind::BUILD_ID;
            if is_header || kind.is_compressed() || kind == Kind::FINISHED_ROUND {
                continue;
            }
            match stage.take(record, given) {
                Err(Error::Record(fault)) => return Err(round.locate(index, fault).into()),
                result => result?,
            }
        }
        let last = (0..round.len()).rev().find_map(|index| input.events.time_of(round.record(index)));
        self.latest = self.latest.max(last.unwrap_or_default());
        (1..self.stages.len()).try_for_each(|index| self.advance(index))?;
        self.end_round();
        Ok(())
    }

    /// Has a stage take what the one before it gave.
    fn advance(&mut self, index: usize) -> Result<(), Error> {
        let (before, rest) = self.stages.split_at_mut(index);
        let (Some((_, taken)), Some((stage, given))) = (before.last_mut(), rest.first_mut()) else {
            return Ok(());
        };
        Record::each(taken).try_for_each(|record| stage.take(record, given))?;
        taken.clear();
        Ok(())
    }

    /// At a `FINISHED_ROUND`, a reader lets go of all that is as old as what came before the one
    /// before. So there is none while a stage holds back something older.
    fn end_round(&mut self) {
        if self.stages.iter().all(|(stage, _)| stage.held_since().is_none_or(|time| time >= self.settled)) {
            Record::write(Kind::FINISHED_ROUND, Misc::NONE, self.given(), |_| {});
            self.settled = self.latest;
        }
    }

    /// What the last stage has given.
    fn given(&mut self) -> &mut Vec<u8> {
        &mut self.stages.last_mut().expect("a pipeline has a stage").1
    }

    fn finish(&mut self) -> Result<(), Error> {
        for index in 0..self.stages.len() {
            self.advance(index)?;
            let (stage, given) = &mut self.stages[index];
            stage.finish(&mut self.header, given)?;
        }
        Ok(())
    }
}
