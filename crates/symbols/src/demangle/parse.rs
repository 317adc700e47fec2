//! The Itanium C++ ABI's productions for encodings and names.

use super::expressions::operator;
use super::tree::Part::{Number, Str, Sub};
use super::tree::{Id, LVALUE, MAX_DEPTH, Node, Part, RVALUE, Signature};

pub(super) struct Parser<'a> {
    pub rest: &'a str,
    pub nodes: Vec<Node<'a>>,
    pub substitutions: Vec<Id>,
    /// What a constructor that came next would be called.
    pub class_name: &'a str,
    /// In `operator T<…>` the arguments belong to the operator, not to `T`.
    pub in_conversion: bool,
    depth: u32,
    /// Bounds the work that trying a second reading of an ambiguous production can add.
    fuel: usize,
}

pub(super) fn parse(name: &str) -> Option<(Vec<Node<'_>>, Id)> {
    let mut parser = Parser {
        rest: name.strip_prefix("_Z")?,
        nodes: Vec::with_capacity(64),
        substitutions: Vec::with_capacity(32),
        class_name: "",
        in_conversion: false,
        depth: 0,
        fuel: 16 * name.len(),
    };
    let encoding = parser.encoding()?;
    let root = parser.clones(encoding)?;
    Some((parser.nodes, root))
}

impl<'a> Parser<'a> {
    pub fn peek(&self) -> u8 {
        self.rest.bytes().next().unwrap_or(0)
    }

    pub fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, prefix: &str) -> Option<()> {
        self.eat(prefix).then_some(())
    }

    pub fn take(&mut self, len: usize) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(len)?;
        Some(taken)
    }

    pub fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a str {
        self.take(self.rest.bytes().take_while(|&byte| wanted(byte)).count()).unwrap_or_default()
    }

    pub fn digits(&mut self) -> &'a str {
        self.take_while(|byte| byte.is_ascii_digit())
    }

    /// `_` is 0, `0_` is 1, and so on.
    pub fn ordinal(&mut self) -> Option<usize> {
        let digits = self.digits();
        self.expect("_")?;
        if digits.is_empty() { Some(0) } else { Some(usize::from(digits.parse::<u16>().ok()?) + 1) }
    }

    pub fn add(&mut self, node: Node<'a>) -> Id {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    pub fn text<const N: usize>(&mut self, parts: [Part<'a>; N]) -> Id {
        self.add(Node::Text(parts.into()))
    }

    /// Runs a production that can contain itself.
    pub fn nested<T>(&mut self, production: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.fuel = self.fuel.checked_sub(1).filter(|_| self.depth < MAX_DEPTH)?;
        self.depth += 1;
        let parsed = production(self);
        self.depth -= 1;
        parsed
    }

    pub fn list_until(&mut self, end: &str, item: fn(&mut Self) -> Option<Id>) -> Option<Id> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
        }
        Some(self.add(Node::List(items)))
    }

    /// The suffixes that mark a compiler's copies of a function, up to the end of the name.
    fn clones(&mut self, function: Id) -> Option<Id> {
        let mut parts = vec![Sub(function)];
        while !self.rest.is_empty() {
            let start = self.rest;
            self.expect(".")?;
            if self.take_while(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')).is_empty() {
                return None;
            }
            while matches!(self.rest.as_bytes(), [b'.', b'0'..=b'9', ..]) {
                self.take(1);
                self.digits();
            }
            parts.extend([Str(" [clone "), Str(&start[..start.len() - self.rest.len()]), Str("]")]);
        }
        Some(self.add(Node::Text(parts)))
    }

    pub fn encoding(&mut self) -> Option<Id> {
        if matches!(self.peek(), b'T' | b'G') {
            return self.nested(Self::special_name);
        }
        let (name, qualifiers) = self.name()?;
        if matches!(self.peek(), 0 | b'E' | b'.') {
            return Some(name);
        }
        let result = if self.has_result(name) { Some(self.type_()?) } else { None };
        let parameters = self.parameters()?;
        Some(self.add(Node::Encoding(name, Signature { result, parameters, qualifiers, exceptions: None })))
    }

    /// Only templates have their return type mangled, and only those that can declare one.
    fn has_result(&self, mut name: Id) -> bool {
        let mut is_template = false;
        loop {
            name = match self.nodes[name] {
                Node::Local(_, inner) => inner,
                Node::Member(_, inner) if is_template => inner,
                Node::Template(inner, _) => {
                    is_template = true;
                    inner
                }
                Node::Structor(..) | Node::Conversion(_) => return false,
                _ => return is_template,
            }
        }
    }

    fn special_name(&mut self) -> Option<Id> {
        let (prefix, subject) = match self.take(2)? {
            "TV" => ("vtable for ", self.type_()?),
            "TT" => ("VTT for ", self.type_()?),
            "TI" => ("typeinfo for ", self.type_()?),
            "TS" => ("typeinfo name for ", self.type_()?),
            "TH" => ("TLS init function for ", self.name()?.0),
            "TW" => ("TLS wrapper function for ", self.name()?.0),
            "TA" => ("template parameter object for ", self.template_argument()?),
            "GV" => ("guard variable for ", self.name()?.0),
            "GA" => ("hidden alias for ", self.encoding()?),
            "GT" if self.eat("t") => ("transaction clone for ", self.encoding()?),
            "GT" if self.eat("n") => ("non-transaction clone for ", self.encoding()?),
            "Th" => ("non-virtual thunk to ", self.offsets(1).and_then(|()| self.encoding())?),
            "Tv" => ("virtual thunk to ", self.offsets(2).and_then(|()| self.encoding())?),
            "Tc" => {
                for _ in 0..2 {
                    let count = if self.take(1)? == "v" { 2 } else { 1 };
                    self.offsets(count)?;
                }
                ("covariant return thunk to ", self.encoding()?)
            }
            "TC" => {
                let derived = self.type_()?;
                self.offsets(1)?;
                let base = self.type_()?;
                ("construction vtable for ", self.text([Sub(base), Str("-in-"), Sub(derived)]))
            }
            "GR" => {
                let (name, number) = (self.name()?.0, self.ordinal().unwrap_or(0));
                ("reference temporary #", self.text([Number(number), Str(" for "), Sub(name)]))
            }
            _ => return None,
        };
        Some(self.text([Str(prefix), Sub(subject)]))
    }

    fn offsets(&mut self, count: usize) -> Option<()> {
        (0..count).try_for_each(|_| {
            self.eat("n");
            self.digits();
            self.expect("_")
        })
    }

    /// A name, and the qualifiers that it has if it is a member function's.
    pub fn name(&mut self) -> Option<(Id, u8)> {
        if self.eat("N") {
            let mut qualifiers = self.qualifiers();
            qualifiers |= if self.eat("R") { LVALUE } else { RVALUE * u8::from(self.eat("O")) };
            return Some((self.nested(|parser| parser.path(true))?, qualifiers));
        }
        if self.eat("Z") {
            return self.nested(Self::local_name);
        }
        let scope = self.eat("St").then(|| self.add(Node::Name("std")));
        let substituted = scope.is_none() && self.peek() == b'S';
        let name = if substituted { self.substitution()? } else { self.member_of(scope)? };
        if self.peek() == b'I' && !substituted {
            self.substitutions.push(name);
        }
        Some((self.with_arguments(name)?, 0))
    }

    /// The components of a qualified name, through its `E`.
    pub fn path(&mut self, substitutable: bool) -> Option<Id> {
        let mut path = None;
        loop {
            path = Some(match (self.rest.as_bytes(), path) {
                ([b'S', ..], None) => {
                    path = Some(self.substitution()?);
                    continue;
                }
                // The mark after a variable whose initializer holds a closure.
                ([b'M', ..], Some(_)) => {
                    self.take(1);
                    continue;
                }
                ([b'I', ..], Some(name)) => self.with_arguments(name)?,
                ([b'T', ..], None) => self.template_parameter()?,
                ([b'D', b't' | b'T', ..], None) => self.type_()?,
                _ => self.member_of(path)?,
            });
            if self.eat("E") {
                return path;
            }
            self.substitutions.extend(path.filter(|_| substitutable));
        }
    }

    fn local_name(&mut self) -> Option<(Id, u8)> {
        let mut function = self.encoding()?;
        self.expect("E")?;
        if let Node::Encoding(_, signature) = &mut self.nodes[function] {
            signature.result = None;
        }
        if self.eat("d") {
            let number = self.ordinal()? + 1;
            function = self.text([Sub(function), Str("::{default arg#"), Number(number), Str("}")]);
        }
        let (entity, qualifiers) =
            if self.eat("s") { (self.add(Node::Name("string literal")), 0) } else { self.name()? };
        if !matches!(self.nodes[entity], Node::Lambda(..)) {
            self.discriminator();
        }
        Some((self.add(Node::Local(function, entity)), qualifiers))
    }

    /// Tells apart entities of one name within a function, and is not printed.
    fn discriminator(&mut self) {
        if self.eat("__") {
            self.digits();
            self.eat("_");
        } else if self.eat("_") {
            self.digits();
        }
    }

    pub fn identifier(&mut self) -> Option<&'a str> {
        let len = self.digits().parse().ok().filter(|&len| len > 0)?;
        let name = self.take(len)?;
        Some(if name.starts_with("_GLOBAL__N") { "(anonymous namespace)" } else { name })
    }

    fn source_name(&mut self) -> Option<Id> {
        self.class_name = self.identifier()?;
        Some(self.add(Node::Name(self.class_name)))
    }

    /// An unqualified name, joined to its scope.
    pub fn member_of(&mut self, scope: Option<Id>) -> Option<Id> {
        let mut name = self.unqualified_name()?;
        while self.eat("B") {
            let tag = self.identifier()?;
            name = self.text([Sub(name), Str("[abi:"), Str(tag), Str("]")]);
        }
        Some(scope.map_or(name, |scope| self.add(Node::Member(scope, name))))
    }

    fn unqualified_name(&mut self) -> Option<Id> {
        if self.peek().is_ascii_digit() {
            return self.source_name();
        }
        if self.eat("L") {
            return self.source_name().inspect(|_| self.discriminator());
        }
        self.eat("on");
        Some(match self.take(2)? {
            "C1" | "C2" | "C3" | "C4" | "C5" => self.add(Node::Structor("", self.class_name)),
            "D0" | "D1" | "D2" | "D4" | "D5" => self.add(Node::Structor("~", self.class_name)),
            "CI" => {
                self.take(1)?;
                self.type_()?;
                self.add(Node::Structor("", self.class_name))
            }
            "DC" => {
                let names = self.list_until("E", Self::source_name)?;
                self.text([Str("["), Sub(names), Str("]")])
            }
            "Ut" => {
                let number = self.ordinal()? + 1;
                self.text([Str("{unnamed type#"), Number(number), Str("}")])
            }
            "Ul" => {
                let parameters = self.parameters()?;
                self.expect("E")?;
                let number = self.ordinal()? + 1;
                self.add(Node::Lambda(parameters, number))
            }
            "cv" => {
                let outer = std::mem::replace(&mut self.in_conversion, true);
                let target = self.type_()?;
                self.in_conversion = outer;
                self.add(Node::Conversion(target))
            }
            "li" => {
                let suffix = self.identifier()?;
                self.text([Str("operator\"\" "), Str(suffix)])
            }
            code => {
                let symbol = operator(code)?.0.trim_end();
                let is_word = symbol.starts_with(|first: char| first.is_ascii_lowercase());
                self.text([Str(if is_word { "operator " } else { "operator" }), Str(symbol)])
            }
        })
    }

    pub fn substitution(&mut self) -> Option<Id> {
        self.expect("S")?;
        if !self.peek().is_ascii_lowercase() {
            let digits = self.take_while(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
            self.expect("_")?;
            let index =
                if digits.is_empty() { 0 } else { usize::from_str_radix(digits, 36).ok()?.checked_add(1)? };
            return self.substitutions.get(index).copied();
        }
        let (short, class, arguments) = match self.take(1)? {
            "t" => return Some(self.add(Node::Name("std"))),
            "a" => ("std::allocator", "allocator", ""),
            "b" => ("std::basic_string", "basic_string", ""),
            "s" => ("std::string", "basic_string", "<char, std::char_traits<char>, std::allocator<char> >"),
            "i" => ("std::istream", "basic_istream", "<char, std::char_traits<char> >"),
            "o" => ("std::ostream", "basic_ostream", "<char, std::char_traits<char> >"),
            "d" => ("std::iostream", "basic_iostream", "<char, std::char_traits<char> >"),
            _ => return None,
        };
        self.class_name = class;
        // A constructor is named after the class, so the class is spelled out before one.
        Some(match self.rest.as_bytes() {
            [b'C' | b'D', b'0'..=b'5', ..] => self.text([Str("std::"), Str(class), Str(arguments)]),
            _ => self.add(Node::Word(short)),
        })
    }
}
