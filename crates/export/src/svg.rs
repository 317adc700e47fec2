//! A flame graph as a picture. It has no script, so it shows wherever images do.

use std::io::{self, Write};

use dwell_analysis::profile::{Block, Flame, Profile, State, Unit};
use dwell_analysis::why::Kind;

use crate::text::{amount, markup, text};

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const HEADING: usize = 48;
const ROW: usize = 17;
const LETTER: f64 = 7.2;
/// A narrower block is left out, with all that it calls.
const NARROWEST: f64 = 0.1;

/// Blocks are as wide as their weights. Those that only wait have the colour of their kind of wait.
pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let (flame, unit, total) = (Flame::new(profile, None), profile.unit, profile.total());
    let mut states = Vec::from_iter(profile.entries.iter().map(|entry| entry.state));
    states.sort_unstable();
    states.dedup();
    let key =
        states.iter().filter(|_| states.len() > 1).map(|&state| (color(state, 0), state.name().to_owned()));
    let title = format!("{}: {}", text(&profile.name), amount(total, unit));
    draw(out, &flame, &title, key.collect(), |block| {
        let share = 100.0 * block.weight as f64 / total.max(1) as f64;
        let shade =
            flame.name(block).iter().fold(0_u8, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte));
        let fill = match block.state {
            Some(State::Running) if block.is_kernel => format!("hsl(14,75%,{}%)", 70 + shade % 8),
            Some(state) => color(state, shade),
            None => "hsl(220,10%,82%)".to_owned(),
        };
        (fill, format!("{}, {share:.2}%", amount(block.weight, unit)))
    })
}

/// Blocks are red where the weight grew and blue where it shrank, and as wide as both weights together, so
/// that what has gone still shows. Unless `is_absolute`, the baseline is first scaled to the same total.
pub fn write_differential(
    out: &mut dyn Write,
    baseline: &Profile,
    profile: &Profile,
    is_absolute: bool,
) -> io::Result<()> {
    let (flame, unit) = (Flame::new(profile, Some(baseline)), profile.unit);
    let totals = [baseline.total(), profile.total()];
    let scale = if is_absolute { 1.0 } else { totals[1] as f64 / totals[0].max(1) as f64 };
    let [before, after] = totals.map(|total| amount(total, unit));
    let compared = if !is_absolute {
        "shares"
    } else if unit == Unit::Count {
        "counts"
    } else {
        "times"
    };
    let title = format!("{}: {before} before and {after} after, by {compared}", text(&profile.name));
    let tint = |change: f64| {
        format!("hsl({},80%,{:.0}%)", if change > 0.0 { 4 } else { 215 }, 94.0 - 32.0 * change.abs())
    };
    draw(out, &flame, &title, vec![(tint(-1.0), "less".into()), (tint(1.0), "more".into())], |block| {
        let (before, after) = (block.baseline as f64 * scale, block.weight as f64);
        let note = format!("{} before, {} after", amount(block.baseline, unit), amount(block.weight, unit));
        (tint((after - before) / after.max(before).max(1.0)), note)
    })
}

/// The page has the same hues.
fn color(state: State, shade: u8) -> String {
    let (hue, saturation) = match state {
        State::Running => (36, 90),
        State::Runnable => (58, 65),
        State::Blocked(Kind::Lock) => (338, 75),
        State::Blocked(Kind::Disk) => (268, 65),
        State::Blocked(Kind::Pipe) => (172, 50),
        State::Blocked(Kind::Network) => (130, 42),
        State::Blocked(Kind::Sleep) => (212, 80),
        State::Blocked(Kind::Child) => (235, 35),
        State::Blocked(Kind::Poll) => (192, 60),
        State::Blocked(Kind::PageFault) => (302, 45),
        State::Blocked(Kind::Other) => (25, 12),
    };
    format!("hsl({hue},{saturation}%,{}%)", 68 + shade % 8)
}

/// `describe` gives a block's colour, and what to say of it.
fn draw(
    out: &mut dyn Write,
    flame: &Flame,
    title: &str,
    key: Vec<(String, String)>,
    describe: impl Fn(&Block) -> (String, String),
) -> io::Result<()> {
    let (blocks, breadth) = (flame.blocks(), |block: &Block| block.weight as f64 + block.baseline as f64);
    let scale = (WIDTH - 2.0 * MARGIN) / breadth(&blocks[0]).max(1.0);
    let (mut placed, mut pending) = (Vec::new(), vec![(&blocks[0], MARGIN, 0)]);
    while let Some((block, mut left, depth)) = pending.pop() {
        placed.push((block, left, depth));
        for child in block.children.iter().map(|&child| &blocks[child as usize]) {
            pending.extend((breadth(child) * scale >= NARROWEST).then_some((child, left, depth + 1)));
            left += breadth(child) * scale;
        }
    }
    let height =
        HEADING + ROW * (placed.iter().map(|&(.., depth)| depth).max().unwrap_or(0) + 1) + MARGIN as usize;
    writeln!(
        out,
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" height="{height}" font-family="monospace" font-size="12" fill="#1b1b1f">
<rect width="100%" height="100%" fill="#fff"/>
<text x="{MARGIN}" y="20" font-size="15" font-weight="bold">{}</text>"##,
        markup(title)
    )?;
    let mut left = MARGIN;
    for (fill, name) in key {
        write!(out, r#"<rect x="{left:.0}" y="29" width="10" height="10" rx="2" fill="{fill}"/>"#)?;
        writeln!(out, r#"<text x="{:.0}" y="38">{name}</text>"#, left + 14.0)?;
        left += 28.0 + LETTER * name.len() as f64;
    }
    for (block, left, depth) in placed {
        let (name, (fill, note)) = (text(flame.name(block)), describe(block));
        let (width, top) = (breadth(block) * scale, height - MARGIN as usize - ROW * (depth + 1));
        write!(
            out,
            r#"<g data-depth="{depth}" data-weight="{}"><title>{} ({note})</title>"#,
            block.weight,
            markup(&name)
        )?;
        write!(
            out,
            r#"<rect x="{left:.1}" y="{top}" width="{:.1}" height="{}" rx="2" fill="{fill}"/>"#,
            width - width.min(2.0) / 4.0,
            ROW - 1
        )?;
        if let Some(label) = fitted(&name, ((width - 6.0) / LETTER) as usize) {
            write!(out, r#"<text x="{:.1}" y="{}">{}</text>"#, left + 3.0, top + 12, markup(&label))?;
        }
        writeln!(out, "</g>")?;
    }
    writeln!(out, "</svg>")
}

fn fitted(name: &str, room: usize) -> Option<String> {
    let cut = || name.chars().take(room - 1).chain(['…']).collect();
    (room >= 3).then(|| if name.chars().count() <= room { name.to_owned() } else { cut() })
}
