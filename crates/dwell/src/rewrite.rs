//! Writing a recording anew, for the commands that put one through a pipeline.

use std::fs::{self, Metadata};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use dwell_capture::Destination;
use dwell_format::{WriteOptions, Writer};
use dwell_inject::{Error, Pipeline};

use crate::input::Source;

/// An input, and an output that is known not to displace it.
pub struct Rewrite<'a> {
    source: &'a Source,
    output: &'a Path,
}

impl<'a> Rewrite<'a> {
    pub fn new(source: &'a Source, output: &'a Path) -> Result<Self> {
        ensure!(
            !would_lose(source.path(), output),
            "cannot write '{}': the input would be lost",
            output.display()
        );
        Ok(Self { source, output })
    }

    /// The output takes its name once it is whole. Then the stages' notes are shown, and `notes`.
    pub fn run(self, pipeline: Result<Pipeline, Error>, notes: Vec<String>) -> Result<ExitCode> {
        let Self { source, output } = self;
        let unusable = || format!("can't rewrite {}", source.name());
        let unwritable = || format!("cannot write '{}'", output.display());
        let pipeline = pipeline.with_context(unusable)?;
        let destination = if output == "-" { Destination::stdout() } else { Destination::path(output) };
        let mut destination = destination.with_context(unwritable)?;
        ensure!(
            !destination.file().is_terminal(),
            "a recording is not text: name a file with -o, or use a pipe"
        );

        let begin = if destination.is_stream() { Writer::pipe } else { Writer::file };
        let file = destination.file().try_clone();
        let writer = file.and_then(|file| begin(file, pipeline.header(), WriteOptions::default()));
        let of_stages = match writer.map_err(Error::Write).and_then(|writer| pipeline.run(writer)) {
            // Bare, so that it is known for a reader that has left.
            Err(Error::Write(error)) if error.kind() == io::ErrorKind::BrokenPipe => return Err(error.into()),
            Err(Error::Write(error)) => return Err(error).with_context(unwritable),
            Err(Error::Format(fault)) if fault.is_truncation() => {
                return Err(fault)
                    .with_context(|| format!("{} until `dwell data repair` has mended it", unusable()));
            }
            result => result.with_context(unusable)?,
        };
        destination.commit().with_context(unwritable)?;
        of_stages.iter().chain(&notes).try_for_each(|note| writeln!(io::stderr(), "{note}"))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Whether the input is the output, the `.old` file that an earlier output becomes, or their directory.
fn would_lose(input: &Path, output: &Path) -> bool {
    let identity = |about: Metadata| (about.is_file() || about.is_dir()).then(|| (about.dev(), about.ino()));
    let of = |path: &Path| identity(fs::metadata(path).ok()?);
    let input = of(if input == "-" { Path::new("/dev/stdin") } else { input });
    let Ok(output) = fs::canonicalize(if output == "-" { Path::new("/dev/stdout") } else { output }) else {
        return false;
    };
    let displaced = [output.with_added_extension("old"), output.with_file_name(""), output];
    input.is_some() && displaced.iter().any(|path| of(path) == input)
}
