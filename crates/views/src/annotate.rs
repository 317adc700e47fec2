//! A function's instructions and source, each with its share of the samples.

use std::io::{self, Write};

use dwell_analysis::annotation::{Instruction, Listing, SourceLine};
use dwell_analysis::call_tree::Weight;

use crate::plain::{Plain, joined};
use crate::report::colored;

/// The least percentage of a line in the summary, and of an instruction that `line_numbers` marks.
const NOTABLE: f64 = 0.5;

/// What the first column holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Figure {
    #[default]
    Percent,
    Period,
    Samples,
}

/// How to show a listing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Style {
    /// What the first column holds.
    pub figure: Figure,
    /// Take percentages of the event, and not of the function.
    pub is_global: bool,
    /// Take them of numbers of samples, and not of periods.
    pub counts_samples: bool,
    /// Leave out the source.
    pub hides_source: bool,
    /// Show each instruction's bytes.
    pub shows_bytes: bool,
    /// Begin with the hottest lines, and mark hot instructions with theirs.
    pub line_numbers: bool,
    /// Keep the directories of source files.
    pub full_paths: bool,
    /// Color the larger percentages.
    pub color: bool,
}

/// One row of a listing.
#[derive(Clone, Debug)]
pub struct Row {
    /// The index of its instruction, unless it is a source line.
    pub instruction: Option<usize>,
    /// An instruction's share. It is 0 for a source line, whose text has its own.
    pub percent: f64,
    /// The first column.
    pub figure: String,
    /// The rest.
    pub text: String,
}

impl Style {
    /// The title of the first column, as wide as that.
    pub fn title(&self) -> &'static str {
        match self.figure {
            Figure::Percent => " Percent",
            Figure::Period => " Period     ",
            Figure::Samples => " Samples",
        }
    }

    /// What percentages are of.
    pub fn basis(&self) -> String {
        format!(
            "{} {}",
            if self.is_global { "global" } else { "local" },
            if self.counts_samples { "hits" } else { "period" }
        )
    }

    fn percent(&self, weight: Weight, listing: &Listing) -> f64 {
        let size = |weight: Weight| if self.counts_samples { weight.samples } else { weight.period };
        100.0 * size(weight) as f64
            / size(if self.is_global { listing.total } else { listing.weight }).max(1) as f64
    }

    fn place(&self, SourceLine { path, number, .. }: &SourceLine) -> String {
        format!(
            "{}:{number}",
            Plain(if self.full_paths { path } else { path.rsplit('/').next().unwrap_or(path) })
        )
    }
}

/// Each instruction, and its source line before it wherever that changes.
pub fn rows(listing: &Listing, style: &Style) -> Vec<Row> {
    let (mut rows, width) = (Vec::new(), style.title().len());
    let digits = listing.instructions.last().map_or(0, |last| format!("{:x}", last.code.address).len()) + 2;
    let most_bytes = listing.instructions.iter().map(|it| it.code.bytes.len()).max().unwrap_or(0);
    let mut last_line = None;
    for (index, Instruction { code, weight, line }) in listing.instructions.iter().enumerate() {
        let is_new = std::mem::replace(&mut last_line, *line) != *line;
        let line = line.map(|line| &listing.lines[line]);
        if let Some(line) = line.filter(|_| is_new && !style.hides_source) {
            let text = source(line, style.percent(line.weight, listing), style);
            rows.push(Row { instruction: None, percent: 0.0, figure: " ".repeat(width), text });
        }
        let percent = style.percent(*weight, listing);
        let figure = match style.figure {
            Figure::Percent => format!("{percent:width$.2}"),
            Figure::Period => format!("{:width$}", weight.period),
            Figure::Samples => format!("{:width$}", weight.samples),
        };
        let bytes = style.shows_bytes.then(|| {
            format!("{:1$} ", joined(code.bytes.iter().map(|it| format!("{it:02x}")), " "), 3 * most_bytes)
        });
        let place = line
            .filter(|_| style.line_numbers && percent > NOTABLE)
            .map(|line| format!(" // {}", style.place(line)));
        let text = format!(
            "{:digits$x}:   {}{}{}",
            code.address,
            bytes.unwrap_or_default(),
            Plain(&code.text),
            place.unwrap_or_default()
        );
        rows.push(Row { instruction: Some(index), percent, figure, text });
    }
    rows
}

fn source(line: &SourceLine, percent: f64, style: &Style) -> String {
    let spaced = |text: &Vec<u8>| {
        Vec::from_iter(text.trim_ascii().iter().map(|&byte| if byte == b'\t' { b' ' } else { byte }))
    };
    let mut share = if percent > 0.0 { format!(", {percent:.2}%") } else { String::new() };
    if line.is_edited {
        share.push_str(" (the file is newer than the binary)");
    }
    match line.text.as_ref().map(spaced) {
        Some(text) => format!("{:<4} {}  // {}{share}", line.number, Plain(text), style.place(line)),
        None => format!("{:<4} // {}{share}", line.number, style.place(line)),
    }
}

/// The text of `annotate --stdio`.
pub fn write(out: &mut impl Write, listing: &Listing, event: &str, style: &Style) -> io::Result<()> {
    if style.line_numbers {
        let mut lines =
            Vec::from_iter(listing.lines.iter().map(|line| (style.percent(line.weight, listing), line)));
        lines.sort_by(|one, other| other.0.total_cmp(&one.0));
        writeln!(out, "\nSorted summary for file {}\n{}\n", Plain(&listing.binary), "-".repeat(46))?;
        for (percent, line) in lines.into_iter().filter(|(percent, _)| *percent > NOTABLE) {
            writeln!(
                out,
                "{} {}",
                colored(format!("{percent:8.2}"), percent, style.color),
                style.place(line)
            )?;
        }
    }
    let (title, samples) = (style.title(), listing.weight.samples);
    let heading = format!(
        "{title} |\tSource code & Disassembly of {} for {} ({samples} samples, percent: {})",
        Plain(&listing.binary),
        Plain(event),
        style.basis()
    );
    let (blank, start) = (" ".repeat(title.len()), listing.instructions[0].code.address);
    writeln!(
        out,
        "{heading}\n{}\n{blank} :\n{blank} : {start:016x} <{}>:",
        "-".repeat(heading.len() + 6),
        Plain(&listing.name)
    )?;
    for Row { percent, figure, text, .. } in rows(listing, style) {
        writeln!(out, "{} : {text}", colored(figure, percent, style.color))?;
    }
    Ok(())
}
