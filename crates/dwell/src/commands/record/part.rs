//! One file or stream of a recording, from its header to its build ids.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use dwell_capture::{Background, Destination, Listed, Needs, Sink, Summary};
use dwell_format::checkpoint::{Checkpoints, path_beside};
use dwell_format::features::{BuildId, BuildIds, Carried};
use dwell_format::{Header, WriteOptions, Writer, Written};
use dwell_symbols::{Cache, Search, StandIns, pack};
use dwell_sys::Outlet;

use super::Options;

/// A file that is being written.
pub struct Part {
    /// Gone if its thread has failed.
    writing: Option<Writing>,
    /// The file again, if it is one that can be read back.
    readable: Option<File>,
    sums: Option<Checkpoints>,
    preamble: Option<u64>,
}

enum Writing {
    Direct(Box<Writer>),
    Queued(Background<Counted>, Arc<AtomicU64>),
}

/// A writer that lets another thread know the bytes of its records.
struct Counted(Writer, Arc<AtomicU64>);

impl Sink for Counted {
    fn write(&mut self, batch: &[u8]) -> io::Result<()> {
        Sink::write(&mut self.0, batch).map(|()| self.1.store(self.0.written().data, Ordering::Relaxed))
    }
}

/// What a file came to.
pub struct Finished {
    pub written: Written,
    pub warnings: Vec<String>,
}

impl Part {
    /// Writes the header.
    pub fn begin(destination: &Destination, header: &Header, options: &Options) -> io::Result<Self> {
        let how = WriteOptions {
            compression: options.compression,
            early_features: true,
            ..WriteOptions::default()
        };
        let (file, is_stream) = (destination.file().try_clone()?, destination.is_stream());
        let readable = (!is_stream && file.metadata()?.is_file()).then(|| file.try_clone()).transpose()?;
        let writer = if is_stream {
            Writer::pipe(Outlet::new(file)?, header, how)
        } else {
            Writer::file(file, header, how)
        }?;
        let writing = match options.queue_depth {
            Some(depth) => {
                let size = Arc::<AtomicU64>::default();
                Writing::Queued(Background::start(Counted(writer, size.clone()), depth)?, size)
            }
            None => Writing::Direct(Box::new(writer)),
        };
        Ok(Self { writing: Some(writing), readable, sums: None, preamble: None })
    }

    /// Where no file can be made beside it, settled sums go to a temporary one, or else stay in memory.
    pub fn keep_sums_beside(&mut self, path: &Path, header: &Header) {
        let beside =
            self.readable.as_ref().and_then(|_| Checkpoints::create(&path_beside(path), header).ok());
        self.sums = beside.or_else(|| tempfile::tempfile().and_then(Checkpoints::unnamed).ok());
    }

    pub fn keeps_sums(&self) -> bool {
        self.sums.is_some()
    }

    /// The bytes of its records so far. Those in a queue do not count yet.
    pub fn size(&self) -> u64 {
        match &self.writing {
            Some(Writing::Direct(writer)) => writer.written().data,
            Some(Writing::Queued(_, bytes)) => bytes.load(Ordering::Relaxed),
            None => 0,
        }
    }

    /// The same without its first batch, which only tells what was running.
    pub fn growth(&self) -> u64 {
        self.size().saturating_sub(self.preamble.unwrap_or(0))
    }

    pub fn write(&mut self, batch: &[u8]) -> io::Result<()> {
        self.preamble.get_or_insert(batch.len() as u64);
        match &mut self.writing {
            Some(Writing::Queued(queue, _)) => queue.write(batch),
            writing => Sink::write(direct(writing)?, batch),
        }
    }

    pub fn checkpoint(&mut self, settled: &[u8], snapshot: &[u8]) -> io::Result<()> {
        self.sums.iter_mut().try_for_each(|sums| sums.add(settled, snapshot))
    }

    /// Writes the sums that checkpoints settled, and then `last`.
    pub fn write_sums(&mut self, last: &[u8]) -> io::Result<()> {
        let writer = direct(&mut self.writing)?;
        if let Some(sums) = &self.sums {
            sums.fold(writer.offset().unwrap_or(0), |records| writer.write(records))?;
        }
        Sink::write(writer, last)
    }

    /// Lists and keeps what its frames need to be named, and completes it.
    pub fn finish(mut self, summary: Summary, options: &Options) -> io::Result<Finished> {
        let Summary { mut header, mut warnings, held, perf_maps, .. } = summary;
        direct(&mut self.writing)?;
        let Some(Writing::Direct(writer)) = self.writing else { return Err(failed()) };
        let listed = if options.all_build_ids { Listed::Mapped } else { Listed::Sampled };
        let needs = self
            .readable
            .filter(|_| !options.no_build_ids)
            .map(|file| dwell_capture::needs_of(file, listed, held.clone()));
        let needs = needs
            .transpose()
            .inspect_err(|error| warnings.push(format!("the header lists no build ids: {error}")));
        let Needs { build_ids, to_carry } = needs.ok().flatten().unwrap_or_default();
        if !build_ids.is_empty() {
            header.features.set(&BuildIds(build_ids.clone()));
        }
        let carried = to_carry.into_iter().chain(perf_maps).map(|(key, file)| Ok((key.0, pack(&file)?)));
        let carried = Carried(carried.collect::<io::Result<_>>()?);
        if !carried.0.is_empty() {
            header.features.set(&carried);
        }
        let written = writer.finish(&header)?;
        self.sums.map_or(Ok(()), Checkpoints::remove)?;
        warnings.extend((!options.no_cache).then(|| cache(&build_ids, &held)).flatten());
        Ok(Finished { written, warnings })
    }
}

/// The writer, once any queue before it has been emptied.
fn direct(writing: &mut Option<Writing>) -> io::Result<&mut Writer> {
    if let Some(Writing::Queued(queue, _)) = writing.take_if(|writing| matches!(writing, Writing::Queued(..)))
    {
        *writing = Some(Writing::Direct(Box::new(queue.finish()?.0)));
    }
    if let Some(Writing::Direct(writer)) = writing { Ok(writer) } else { Err(failed()) }
}

fn failed() -> io::Error {
    io::Error::other("an earlier write failed")
}

/// Copies `binaries` into the user's cache, and returns a warning if some are left out.
pub fn cache(binaries: &[BuildId], held: &StandIns) -> Option<String> {
    let errors = dwell_capture::cache_binaries(binaries, held, &Cache::new(Search::from_env().buildid_dir?));
    let (count, first) = (errors.len(), errors.first()?);
    Some(format!(
        "{count} of the binaries were not cached, and lose their names if replaced (-N skips this): {first}"
    ))
}
