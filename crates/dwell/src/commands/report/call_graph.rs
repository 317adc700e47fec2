//! The value of `-g`.

use anyhow::{Result, bail, ensure};
use dwell_analysis::histogram::{Direction, Grain};
use dwell_views::report::{GraphStyle, Shape, Unit};

use crate::options::{Table, Value, set};

/// What the command line says of call graphs.
#[derive(Clone, Copy, Debug)]
pub struct CallGraph {
    pub is_on: bool,
    /// Whether `-g` asked for them.
    pub is_demanded: bool,
    pub style: GraphStyle,
    pub grain: Grain,
    pub direction: Option<Direction>,
}

impl Default for CallGraph {
    fn default() -> Self {
        Self {
            is_on: true,
            is_demanded: false,
            style: GraphStyle::default(),
            grain: Grain::Function,
            direction: None,
        }
    }
}

impl CallGraph {
    /// Whether it asks for a form that the browser, which shows both callers and callees in percent, lacks.
    pub fn is_for_text(&self) -> bool {
        self.style.shape != Shape::Graph || self.style.unit != Unit::Percent || self.style.limit.is_some()
    }
}

enum Word {
    None,
    Shape(Shape),
    Direction(Direction),
    Grain(Grain),
    Unit(Unit),
}

/// A word may be cut short, and then means the first here that begins so.
const WORDS: [(&str, Word); 13] = [
    ("graph", Word::Shape(Shape::Graph)),
    ("flat", Word::Shape(Shape::Flat)),
    ("fractal", Word::Shape(Shape::Fractal)),
    ("folded", Word::Shape(Shape::Folded)),
    ("none", Word::None),
    ("caller", Word::Direction(Direction::FromCaller)),
    ("callee", Word::Direction(Direction::FromCallee)),
    ("function", Word::Grain(Grain::Function)),
    ("address", Word::Grain(Grain::Address)),
    ("srcline", Word::Grain(Grain::SourceLine)),
    ("percent", Word::Unit(Unit::Percent)),
    ("period", Word::Unit(Unit::Period)),
    ("count", Word::Unit(Unit::Count)),
];

impl CallGraph {
    /// They say how graphs look, and don't ask for any.
    pub fn keys() -> Table<Self> {
        let word = |it: &mut Self, value: &Value| {
            let was_on = it.is_on;
            it.read(value.text()?)?;
            (it.is_on, it.is_demanded) = (was_on && it.is_on, false);
            Ok(())
        };
        Table::<Self>::shared()
            .key("call-graph.print-type", word)
            .key("call-graph.print-value", word)
            .key("call-graph.order", word)
            .key("call-graph.sort-key", word)
            .key("call-graph.threshold", |it, value| set(&mut it.style.threshold, percentage(value.text()?)?))
            .key("call-graph.print-limit", |it, value| {
                set(&mut it.style.limit, Some(value.parse()?).filter(|&limit| limit > 0))
            })
    }

    /// Takes in words in any order. The first number is the threshold, and the second the limit.
    pub fn read(&mut self, words: &str) -> Result<()> {
        self.is_on = true;
        let mut has_threshold = false;
        for word in words.split(',').filter(|word| !word.is_empty()) {
            match WORDS.iter().find(|(known, _)| known.starts_with(word)).map(|(_, meaning)| meaning) {
                Some(Word::None) => self.is_on = false,
                Some(&Word::Shape(shape)) => self.style.shape = shape,
                Some(&Word::Direction(direction)) => self.direction = Some(direction),
                Some(&Word::Grain(grain)) => self.grain = grain,
                Some(&Word::Unit(unit)) => self.style.unit = unit,
                None if word == "branch" => bail!("perf can put branches in call graphs, but dwell does not"),
                None if word.starts_with(|letter: char| letter.is_ascii_alphabetic()) => {
                    let known = WORDS.map(|(known, _)| known).join(", ");
                    bail!("'{word}' is neither a number nor one of {known}")
                }
                None if has_threshold => self.style.limit = Some(word.parse()?).filter(|&limit| limit > 0),
                None => (self.style.threshold, has_threshold) = (percentage(word)?, true),
            }
        }
        self.is_demanded = self.is_on;
        Ok(())
    }
}

/// A number from 0 to 100, with or without its sign.
pub fn percentage(text: &str) -> Result<f64> {
    let percent = text.strip_suffix('%').unwrap_or(text).parse().unwrap_or(f64::NAN);
    ensure!((0.0..=100.0).contains(&percent), "'{text}' is not a percentage from 0 to 100");
    Ok(percent)
}
