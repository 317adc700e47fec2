//! Commands for a running recorder, a line each, from a FIFO or a descriptor.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::time::Duration;

use dwell_sys::{Readiness, duplicate_descriptor, wait_for_input};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// As perf does, this sends the terminator too. Some programs read exactly that many bytes.
const ACKNOWLEDGEMENT: &[u8] = b"ack\n\0";
const LONGEST_LINE: usize = 4096;

/// Why a recorder can't be controlled as asked.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ControlError {
    #[error("expected fifo:COMMANDS[,ACKS] or fd:COMMANDS[,ACKS]")]
    Syntax,
    #[error("cannot open '{name}': {cause}")]
    Open { name: String, cause: io::Error },
}

/// Where commands come from, and where each is acknowledged.
#[derive(Debug)]
pub struct Control {
    /// Gone once its last writer has left.
    commands: Option<File>,
    acknowledgements: Option<File>,
    unread: Vec<u8>,
}

impl Control {
    /// Opens `fifo:COMMANDS[,ACKS]` or `fd:COMMANDS[,ACKS]`.
    pub fn open(text: &str) -> Result<Self, ControlError> {
        let (kind, names) = text
            .split_once(':')
            .filter(|(kind, _)| matches!(*kind, "fifo" | "fd"))
            .ok_or(ControlError::Syntax)?;
        let open = |name: &str| {
            let file = if kind == "fd" { descriptor(name) } else { fifo(name) };
            file.map_err(|cause| ControlError::Open { name: name.into(), cause })
        };
        let (commands, acknowledgements) =
            names.split_once(',').map_or((names, None), |(first, second)| (first, Some(second)));
        Ok(Self {
            commands: Some(open(commands)?),
            acknowledgements: acknowledgements.map(open).transpose()?,
            unread: Vec::new(),
        })
    }

    pub(crate) fn wakeup(&self) -> Option<BorrowedFd<'_>> {
        self.commands.as_ref().map(File::as_fd)
    }

    /// The next whole command that has come, without waiting.
    pub(crate) fn next(&mut self) -> io::Result<Option<String>> {
        loop {
            self.unread.drain(..self.unread.iter().take_while(|byte| b"\n\0".contains(byte)).count());
            let end = self.unread.iter().position(|byte| b"\n\0".contains(byte));
            if let Some(end) = end.or((self.unread.len() > LONGEST_LINE).then_some(LONGEST_LINE)) {
                return Ok(Some(
                    String::from_utf8_lossy(self.unread.drain(..end).as_slice()).trim().to_owned(),
                ));
            }
            let Some(commands) = &mut self.commands else { return Ok(None) };
            if wait_for_input(&[commands.as_fd()], Duration::ZERO)? == [Readiness::Idle] {
                return Ok(None);
            }
            let mut bytes = [0; 256];
            match commands.read(&mut bytes)? {
                0 => {
                    self.commands = None;
                    self.unread.push(b'\n');
                }
                count => self.unread.extend_from_slice(&bytes[..count]),
            }
        }
    }

    /// A controller that has left, or doesn't read, is no reason to end the recording.
    pub(crate) fn acknowledge(&mut self) {
        let has_room = |file: &&mut File| {
            poll(&mut [PollFd::new(*file, PollFlags::OUT)], Some(&Timespec::default())) == Ok(1)
        };
        let _ = self
            .acknowledgements
            .iter_mut()
            .filter(has_room)
            .try_for_each(|file| file.write_all(ACKNOWLEDGEMENT));
    }
}

/// Open for writing too, so that it neither waits for the other side nor ends when that leaves.
fn fifo(path: &str) -> io::Result<File> {
    if !std::fs::metadata(path)?.file_type().is_fifo() {
        return Err(io::Error::other("it is not a FIFO"));
    }
    File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path)
}

fn descriptor(number: &str) -> io::Result<File> {
    duplicate_descriptor(number.parse().map_err(|_| io::Error::other("it is not a number"))?)
}
