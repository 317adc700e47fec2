//! The grammar of an event list. It knows no names.
//!
//! ```text
//! list   = item { "," item }
//! item   = [ word ] "{" event { "," event } "}" [ ":" modifiers ] | event
//! event  = "mem:" address [ "/" length ] [ ":" access ] tail | word [ ":" word ] tail
//! tail   = [ "/" [ term { "," term } ] "/" ] [ [ ":" ] modifiers ]
//! term   = word [ "=" value ]
//! ```

use crate::error::{Located, Problem};

/// A piece of the list and its byte offset there.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Word<'a> {
    pub text: &'a str,
    pub offset: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Term<'a> {
    pub name: Word<'a>,
    pub value: Option<Word<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Head<'a> {
    /// An event or a PMU.
    Name(Word<'a>),
    /// A tracepoint, a type and a config, or an event and its modifiers.
    Pair(Word<'a>, Word<'a>),
    Breakpoint {
        address: Word<'a>,
        length: Option<Word<'a>>,
        access: Option<Word<'a>>,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct EventSyntax<'a> {
    pub whole: Word<'a>,
    pub head: Head<'a>,
    /// What is between the slashes, as written.
    pub terms_text: Option<&'a str>,
    pub terms: Vec<Term<'a>>,
    pub modifiers: Word<'a>,
}

#[derive(Debug)]
pub(crate) enum Item<'a> {
    Event(EventSyntax<'a>),
    Group { name: Option<&'a str>, events: Vec<EventSyntax<'a>>, modifiers: Word<'a> },
}

pub(crate) fn parse_list(text: &str) -> Result<Vec<Item<'_>>, Located> {
    let mut cursor = Cursor { text, offset: 0 };
    let items = cursor.separated(Cursor::item)?;
    cursor.end("',' or the end").map(|()| items)
}

/// Parses terms with no slashes around them, as in a file of a PMU's `events`.
pub(crate) fn parse_terms(text: &str) -> Result<Vec<Term<'_>>, Located> {
    let mut cursor = Cursor { text, offset: 0 };
    let terms = cursor.separated(Cursor::term)?;
    cursor.end("',' or the end").map(|()| terms)
}

/// Decimal, or hexadecimal after `0x`.
pub(crate) fn parse_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// The config of `r1a8` or `r0x1a8`.
pub(crate) fn parse_raw(text: &str) -> Option<u64> {
    let digits = text.strip_prefix('r')?;
    u64::from_str_radix(digits.strip_prefix("0x").unwrap_or(digits), 16).ok()
}

fn is_name_part(c: char) -> bool {
    c.is_alphanumeric() || "_-.*?[]!".contains(c)
}

struct Cursor<'a> {
    text: &'a str,
    offset: usize,
}

impl<'a> Cursor<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.offset..]
    }

    fn eat(&mut self, mark: &str) -> bool {
        let found = self.rest().starts_with(mark);
        self.offset += if found { mark.len() } else { 0 };
        found
    }

    fn take(&mut self, wanted: impl Fn(char) -> bool) -> Word<'a> {
        let (rest, offset) = (self.rest(), self.offset);
        self.offset += rest.find(|c| !wanted(c)).unwrap_or(rest.len());
        Word { text: &self.text[offset..self.offset], offset }
    }

    fn require(&self, found: bool, expected: &'static str) -> Result<(), Located> {
        if found { Ok(()) } else { Err(Problem::Expected(expected).at(self.offset)) }
    }

    fn expect(&mut self, mark: &str, expected: &'static str) -> Result<(), Located> {
        let found = self.eat(mark);
        self.require(found, expected)
    }

    fn word(&mut self, wanted: impl Fn(char) -> bool, expected: &'static str) -> Result<Word<'a>, Located> {
        let word = self.take(wanted);
        self.require(!word.text.is_empty(), expected).map(|()| word)
    }

    fn end(&self, expected: &'static str) -> Result<(), Located> {
        self.require(self.rest().is_empty(), expected)
    }

    fn separated<T>(&mut self, one: fn(&mut Self) -> Result<T, Located>) -> Result<Vec<T>, Located> {
        let mut all = Vec::new();
        loop {
            self.take(char::is_whitespace);
            all.push(one(self)?);
            self.take(char::is_whitespace);
            if !self.eat(",") {
                return Ok(all);
            }
        }
    }

    fn item(&mut self) -> Result<Item<'a>, Located> {
        let name = self.take(is_name_part);
        if !self.eat("{") {
            self.offset = name.offset;
            return self.event().map(Item::Event);
        }
        let events = self.separated(Self::event)?;
        self.expect("}", "',' or '}'")?;
        let modifiers = if self.eat(":") { self.take(is_name_part) } else { Word::default() };
        Ok(Item::Group { name: Some(name.text).filter(|name| !name.is_empty()), events, modifiers })
    }

    fn event(&mut self) -> Result<EventSyntax<'a>, Located> {
        let start = self.offset;
        let first = self.word(is_name_part, "an event")?;
        let head = match (self.eat(":"), first.text) {
            (false, _) => Head::Name(first),
            (true, "mem") => self.breakpoint()?,
            (true, _) => Head::Pair(first, self.take(is_name_part)),
        };
        let (mut terms_text, mut terms) = (None, Vec::new());
        if self.eat("/") {
            let open = self.offset;
            if !self.rest().starts_with('/') {
                terms = self.separated(Self::term)?;
            }
            terms_text = Some(&self.text[open..self.offset]);
            self.expect("/", "',' or a closing '/'")?;
        }
        let has_modifiers = self.eat(":") || terms_text.is_some();
        let modifiers = if has_modifiers { self.take(is_name_part) } else { Word::default() };
        let whole = Word { text: &self.text[start..self.offset], offset: start };
        Ok(EventSyntax { whole, head, terms_text, terms, modifiers })
    }

    fn breakpoint(&mut self) -> Result<Head<'a>, Located> {
        let address = self.word(char::is_alphanumeric, "an address")?;
        let length = self.after('/', |c| c.is_ascii_digit());
        let access = self.after(':', |c| "rwx".contains(c));
        Ok(Head::Breakpoint { address, length, access })
    }

    /// The word after `mark`, if it starts as wanted.
    fn after(&mut self, mark: char, starts: impl Fn(char) -> bool) -> Option<Word<'a>> {
        self.rest().strip_prefix(mark).filter(|rest| rest.starts_with(starts))?;
        self.offset += 1;
        Some(self.take(char::is_alphanumeric))
    }

    fn term(&mut self) -> Result<Term<'a>, Located> {
        let name = self.word(|c| is_name_part(c) || c == '@', "a term")?;
        let value = if !self.eat("=") {
            None
        } else if self.eat("'") {
            let value = self.word(|c| c != '\'' && !c.is_control(), "a value")?;
            self.expect("'", "a closing quote")?;
            Some(value)
        } else {
            Some(self.word(|c| is_name_part(c) || c == ':', "a value")?)
        };
        Ok(Term { name, value })
    }
}
