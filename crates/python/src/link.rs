//! Our side of the talk with a script's host: calls go down, and questions come up.

use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use dwell_replay::{FrameId, Tables};
use dwell_tracepoint::syscalls::Abi;
use hashbrown::HashMap;
use rustix::event::{PollFd, PollFlags, poll};

use crate::Error;
use crate::pickle::Pickle;

/// The modules that scripts import.
const MODULES: [(&str, &str); 4] = [
    ("perf_trace_context", include_str!("../modules/perf_trace_context.py")),
    ("Core", include_str!("../modules/Core.py")),
    ("Util", include_str!("../modules/Util.py")),
    ("EventClass", include_str!("../modules/EventClass.py")),
];

/// A list of calls is sent at this size, so that its objects are still in the cache when they are used.
const LIST_BYTES: usize = 32 << 10;

/// A script that has yet to be loaded.
pub struct Starting {
    pub(crate) calls: UnixStream,
    pub(crate) control: UnixStream,
}

/// A script that has been loaded, and has run `trace_begin`.
///
/// Sending waits while the socket is full, so memory stays bounded however slow the script is.
pub struct Link {
    calls: UnixStream,
    control: BufReader<UnixStream>,
    /// The script's functions with their numbers of parameters, and the switches that it set.
    globals: HashMap<String, usize>,
    pickle: Pickle,
    packet: Vec<u8>,
}

impl Starting {
    /// Waits for the script to be ready. It will name the system calls of `arch`, or else of this machine.
    pub fn open(self, arch: Option<&str>) -> Result<Link, Error> {
        let Self { calls, control } = self;
        let (control, mut pickle, mut packet) = (BufReader::new(control), Pickle::default(), Vec::new());
        MODULES.iter().fold(pickle.begin().begin(), |pickle, (name, source)| pickle.text(name).text(source));
        let calls_of_arch = arch.map_or(Abi::native(), Abi::from_arch).into_iter().flat_map(Abi::all);
        calls_of_arch
            .fold(pickle.dictionary().begin(), |pickle, (number, name)| pickle.integer(number).text(name));
        pickle.dictionary().tuple().take(&mut packet);
        (&calls).write_all(&packet).map_err(ended)?;
        calls.set_nonblocking(true)?;
        let mut link = Link { calls, control, globals: HashMap::new(), pickle, packet };
        let entry = |word: &str| {
            word.rsplit_once('=').and_then(|(name, count)| Some((name.into(), count.parse().ok()?)))
        };
        link.globals = link.line()?.split_whitespace().filter_map(entry).collect();
        Ok(link)
    }
}

impl Link {
    /// Whether the script has a function, or has set a switch.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.globals.contains_key(name)
    }

    /// How many parameters a function of the script's names.
    pub(crate) fn parameters(&self, function: &str) -> Option<usize> {
        self.globals.get(function).copied()
    }

    /// Queues a call to a function that the script has. `sample` is what its context will say.
    #[inline]
    pub(crate) fn call(&mut self, function: &str, sample: Option<u64>, arguments: impl FnOnce(&mut Pickle)) {
        if self.pickle.len() == 0 {
            self.pickle.begin();
        }
        arguments(self.pickle.begin().name(function).begin());
        match sample {
            Some(sample) => self.pickle.tuple().integer(sample),
            None => self.pickle.tuple().none(),
        }
        .tuple();
    }

    /// Sends the queued calls if there are many.
    #[inline]
    pub(crate) fn pace(&mut self, tables: Option<&Tables>) -> Result<(), Error> {
        if self.pickle.len() >= LIST_BYTES { self.flush(tables) } else { Ok(()) }
    }

    /// Sends the queued calls, and answers questions while the script has no room for them.
    pub(crate) fn flush(&mut self, tables: Option<&Tables>) -> Result<(), Error> {
        if self.pickle.len() == 0 {
            return Ok(());
        }
        self.packet.clear();
        self.pickle.list().take(&mut self.packet);
        let mut sent = 0;
        while sent < self.packet.len() {
            match self.calls.write(&self.packet[sent..]) {
                Ok(count) => sent += count,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.await_room(tables)?,
                Err(error) => return Err(ended(error)),
            }
        }
        Ok(())
    }

    /// Sends the last calls, and waits until the script has made them.
    pub(crate) fn finish(mut self, tables: Option<&Tables>) -> Result<(), Error> {
        self.flush(tables)?;
        self.calls.shutdown(Shutdown::Write)?;
        while self.answer(tables)? {}
        Ok(())
    }

    fn await_room(&mut self, tables: Option<&Tables>) -> Result<(), Error> {
        let mut fds =
            [PollFd::new(&self.calls, PollFlags::OUT), PollFd::new(self.control.get_ref(), PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut fds, None)).map_err(io::Error::from)?;
        if fds[1].revents().is_empty() || self.answer(tables)? { Ok(()) } else { Err(Error::Ended) }
    }

    /// Answers one question. Returns false if the script says instead that it is done.
    fn answer(&mut self, tables: Option<&Tables>) -> Result<bool, Error> {
        let line = self.line()?;
        let Some((question, frame)) = line.trim_end().split_once(' ') else { return Ok(false) };
        let is_known = |(tables, frame): &(&Tables, FrameId)| (frame.0 as usize) < tables.frame_count();
        let (mut answer, mut packet) = (Pickle::default(), Vec::new());
        let found =
            tables.zip(frame.parse().ok().map(FrameId)).filter(is_known).and_then(|(tables, frame)| {
                match question {
                    "instruction" => instruction(tables, frame, &mut answer),
                    _ => source_line(tables, frame, &mut answer),
                }
            });
        if found.is_none() {
            answer.none();
        }
        answer.take(&mut packet);
        self.control.get_mut().write_all(&packet).map_err(ended)?;
        Ok(true)
    }

    fn line(&mut self) -> Result<String, Error> {
        let mut line = String::new();
        if self.control.read_line(&mut line).map_err(ended)? == 0 { Err(Error::Ended) } else { Ok(line) }
    }
}

fn instruction(tables: &Tables, frame: FrameId, answer: &mut Pickle) -> Option<()> {
    let frame = tables.frame(frame);
    let (binary, address) = tables.machine().dsos().code_at(frame.dso?, frame.offset)?;
    answer.bytes(binary.instruction_at(binary.file_offset_of(address)?)?.bytes);
    Some(())
}

fn source_line(tables: &Tables, frame: FrameId, answer: &mut Pickle) -> Option<()> {
    let innermost = tables.source_of(frame).into_iter().next()?;
    let (file, line) = innermost.file.zip(innermost.line)?;
    answer.begin().text(file).integer(line).tuple();
    Some(())
}

fn ended(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => Error::Ended,
        _ => Error::Link(error),
    }
}
