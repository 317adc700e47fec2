//! Parses a formula.

use super::Fault;
use super::formula::Operator;

/// Vendors' formulas nest about twenty deep.
const MAX_NESTING: usize = 64;

/// From the loosest binding to the tightest. Each level groups from the left.
const LEVELS: [&[(char, Operator)]; 6] = [
    &[('|', Operator::Or)],
    &[('^', Operator::Xor)],
    &[('&', Operator::And)],
    &[('<', Operator::Less), ('>', Operator::Greater)],
    &[('+', Operator::Add), ('-', Operator::Subtract)],
    &[('*', Operator::Multiply), ('/', Operator::Divide), ('%', Operator::Remainder)],
];

#[derive(Debug)]
pub(super) enum Expression {
    Number(f64),
    /// An event as `-e` would take it, or a metric.
    Name(String),
    Literal(String),
    HasEvent(String),
    SourceCount(String),
    IsCpu(String),
    /// A list rather than a tree, so that a long sum is not deep.
    Chain(Box<Self>, Vec<(Operator, Self)>),
    /// The condition, the value if it holds, and the value if not.
    Choice(Box<[Self; 3]>),
}

impl Expression {
    fn pair(left: Self, operator: Operator, right: Self) -> Self {
        Self::Chain(left.into(), vec![(operator, right)])
    }
}

pub(super) fn parse(text: &str) -> Result<Expression, Fault> {
    let mut parser = Parser { text, rest: text, nesting: 0 };
    let expression = parser.choice()?;
    match parser.rest.trim_start() {
        "" => Ok(expression),
        _ => Err(parser.expected("an operator")),
    }
}

type Parsed = Result<Expression, Fault>;

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    nesting: usize,
}

impl Parser<'_> {
    fn choice(&mut self) -> Parsed {
        let value = self.chain(0)?;
        if !self.keyword("if") {
            return Ok(value);
        }
        let condition = self.chain(0)?;
        if !self.keyword("else") {
            return Err(self.expected("'else'"));
        }
        Ok(Expression::Choice([condition, value, self.nested(Self::choice)?].into()))
    }

    fn chain(&mut self, level: usize) -> Parsed {
        let Some(operators) = LEVELS.get(level) else { return self.operand() };
        let first = self.chain(level + 1)?;
        let mut rest = Vec::new();
        while let Some(&(_, operator)) = operators.iter().find(|(sign, _)| self.sign(*sign)) {
            rest.push((operator, self.chain(level + 1)?));
        }
        Ok(if rest.is_empty() { first } else { Expression::Chain(first.into(), rest) })
    }

    fn operand(&mut self) -> Parsed {
        if self.sign('-') {
            let operand = self.nested(Self::operand)?;
            return Ok(Expression::pair(Expression::Number(0.0), Operator::Subtract, operand));
        }
        if self.sign('(') {
            return self.argument(')');
        }
        if self.sign('#') {
            return self.name().map(Expression::Literal);
        }
        if let Some(number) = self.number() {
            return Ok(Expression::Number(number));
        }
        let start = self.rest;
        let name = self.name()?;
        if !self.sign('(') {
            return Ok(Expression::Name(name));
        }
        match name.as_str() {
            "min" => self.of_two(Operator::Min),
            "max" => self.of_two(Operator::Max),
            "d_ratio" => self.of_two(Operator::Ratio),
            "has_event" => self.of_name(Expression::HasEvent),
            "source_count" => self.of_name(Expression::SourceCount),
            "strcmp_cpuid_str" => self.of_name(Expression::IsCpu),
            _ => {
                self.rest = start;
                Err(self.expected("a known function"))
            }
        }
    }

    fn of_two(&mut self, operator: Operator) -> Parsed {
        Ok(Expression::pair(self.argument(',')?, operator, self.argument(')')?))
    }

    fn of_name(&mut self, function: fn(String) -> Expression) -> Parsed {
        let name = self.name()?;
        self.close(')').map(|()| function(name))
    }

    fn argument(&mut self, end: char) -> Parsed {
        let inner = self.nested(Self::choice)?;
        self.close(end).map(|()| inner)
    }

    fn close(&mut self, end: char) -> Result<(), Fault> {
        if self.sign(end) { Ok(()) } else { Err(self.expected(if end == ',' { "','" } else { "')'" })) }
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Parsed) -> Parsed {
        if self.nesting == MAX_NESTING {
            return Err(Fault::TooDeep);
        }
        self.nesting += 1;
        let inner = parse(self);
        self.nesting -= 1;
        inner
    }

    fn sign(&mut self, sign: char) -> bool {
        self.rest.trim_start().strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn keyword(&mut self, word: &str) -> bool {
        let after = self.rest.trim_start().strip_prefix(word);
        after.filter(|rest| !rest.starts_with(is_in_name)).map(|rest| self.rest = rest).is_some()
    }

    /// A word that only begins like a number, such as `4k_misses`, is a name.
    fn number(&mut self) -> Option<f64> {
        let text = self.rest.trim_start();
        let word_end = |from: usize| text[from..].find(|c| !is_in_name(c)).map_or(text.len(), |at| from + at);
        let mut end = word_end(0);
        if text[..end].ends_with(['e', 'E']) && text[end..].starts_with(['-', '+']) {
            end = word_end(end + 1);
        }
        let number = text[..end].parse().ok().filter(|_| !text.starts_with(char::is_alphabetic))?;
        self.rest = &text[end..];
        Some(number)
    }

    /// `@` stands for `/`, and a backslash takes the next character into the name.
    fn name(&mut self) -> Result<String, Fault> {
        let mut characters = self.rest.trim_start().chars();
        let mut name = String::new();
        while characters.as_str().starts_with(is_in_name) {
            name.extend(match characters.next() {
                Some('\\') => characters.next(),
                Some('@') => Some('/'),
                other => other,
            });
        }
        if matches!(name.as_str(), "" | "if" | "else") {
            return Err(self.expected("a number, an event or a metric"));
        }
        self.rest = characters.as_str();
        Ok(name)
    }

    fn expected(&self, expected: &'static str) -> Fault {
        let before = &self.text[..self.text.len() - self.rest.trim_start().len()];
        Fault::Syntax { expected, column: before.chars().count() + 1 }
    }
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_.:@\\".contains(character)
}
