//! The productions for expressions, which appear in template arguments and in `decltype`.

use super::parse::Parser;
use super::tree::Part::{Number, Operand, Str, Sub};
use super::tree::{Id, Node, Part};

/// Each operator's code, spelling and number of operands.
#[rustfmt::skip]
const OPERATORS: &[(&str, &str, u8)] = &[
    ("ps", "+", 1), ("ng", "-", 1), ("ad", "&", 1), ("de", "*", 1), ("co", "~", 1), ("nt", "!", 1),
    ("pp", "++", 1), ("mm", "--", 1), ("dl", "delete ", 1), ("da", "delete[] ", 1), ("aw", "co_await ", 1),
    ("sz", "sizeof ", 1), ("az", "alignof ", 1), ("tw", "throw ", 1),
    ("pl", "+", 2), ("mi", "-", 2), ("ml", "*", 2), ("dv", "/", 2), ("rm", "%", 2), ("an", "&", 2),
    ("or", "|", 2), ("eo", "^", 2), ("ls", "<<", 2), ("rs", ">>", 2), ("aS", "=", 2),
    ("pL", "+=", 2), ("mI", "-=", 2), ("mL", "*=", 2), ("dV", "/=", 2), ("rM", "%=", 2), ("aN", "&=", 2),
    ("oR", "|=", 2), ("eO", "^=", 2), ("lS", "<<=", 2), ("rS", ">>=", 2),
    ("eq", "==", 2), ("ne", "!=", 2), ("lt", "<", 2), ("gt", ">", 2), ("le", "<=", 2), ("ge", ">=", 2),
    ("ss", "<=>", 2), ("aa", "&&", 2), ("oo", "||", 2), ("cm", ",", 2), ("pm", "->*", 2), ("ds", ".*", 2),
    ("pt", "->", 2), ("dt", ".", 2), ("cl", "()", 2), ("ix", "[]", 2),
    ("qu", "?", 3), ("nw", "new", 3), ("na", "new[]", 3),
];

pub(super) fn operator(code: &str) -> Option<(&'static str, u8)> {
    OPERATORS.iter().find(|entry| entry.0 == code).map(|entry| (entry.1, entry.2))
}

impl<'a> Parser<'a> {
    pub fn expression(&mut self) -> Option<Id> {
        self.nested(|parser| match parser.rest.as_bytes() {
            [b'L', ..] => parser.literal(),
            [b'T', ..] => parser.template_parameter(),
            [b'0'..=b'9', ..] | [b'o', b'n', ..] => parser.unresolved_member(None),
            _ if parser.eat("sr") => parser.unresolved_name(),
            _ => parser.operation().map(|node| parser.add(node)),
        })
    }

    fn operation(&mut self) -> Option<Node<'a>> {
        let parts = match self.take(2)? {
            "fp" if self.eat("T") => return Some(Node::Name("this")),
            "fp" => {
                self.qualifiers();
                return Some(Node::Atom(vec![Str("{parm#"), Number(self.ordinal()? + 1), Str("}")]));
            }
            code @ ("il" | "tl") => {
                let kind = if code == "tl" { Sub(self.type_()?) } else { Str("") };
                let items = self.list_until("E", Self::expression)?;
                return Some(Node::Atom(vec![kind, Str("{"), Sub(items), Str("}")]));
            }
            "sp" => return Some(Node::Expansion(self.expression()?)),
            "sZ" => return Some(Node::PackLength(self.expression()?)),
            "gs" => vec![Str("::"), Sub(self.expression()?)],
            "tr" => vec![Str("throw")],
            "st" => vec![Str("sizeof ("), Sub(self.type_()?), Str(")")],
            "at" => vec![Str("alignof ("), Sub(self.type_()?), Str(")")],
            "nx" => vec![Str("noexcept("), Sub(self.expression()?), Str(")")],
            "sc" => self.named_cast("static_cast<")?,
            "dc" => self.named_cast("dynamic_cast<")?,
            "cc" => self.named_cast("const_cast<")?,
            "rc" => self.named_cast("reinterpret_cast<")?,
            "cv" => {
                let target = self.type_()?;
                let value =
                    if self.eat("_") { self.list_until("E", Self::expression)? } else { self.expression()? };
                vec![Str("("), Sub(target), Str(")"), Operand(value)]
            }
            "cl" => {
                let mut callee = self.expression()?;
                if let Node::Encoding(name, _) = self.nodes[callee] {
                    callee = name;
                }
                vec![Operand(callee), Operand(self.list_until("E", Self::expression)?)]
            }
            "ad" => {
                let mut target = self.expression()?;
                if let Node::Encoding(name, signature) = self.nodes[target]
                    && matches!(self.nodes[name], Node::Member(..))
                    && signature.qualifiers == 0
                {
                    target = name;
                }
                vec![Str("&"), Operand(target)]
            }
            "nw" | "na" => self.allocation()?,
            code @ ("fl" | "fr" | "fL" | "fR") => self.fold(code)?,
            "ix" => vec![self.operand()?, Str("["), Sub(self.expression()?), Str("]")],
            "qu" => vec![self.operand()?, Str("?"), self.operand()?, Str(" : "), self.operand()?],
            // A bare `>` would close the template's arguments.
            "gt" => vec![Str("("), self.operand()?, Str(">"), self.operand()?, Str(")")],
            code => match operator(code)? {
                (symbol @ ("++" | "--"), _) if !self.eat("_") => vec![self.operand()?, Str(symbol)],
                (symbol, 1) => vec![Str(symbol), self.operand()?],
                (symbol, _) => vec![self.operand()?, Str(symbol), self.operand()?],
            },
        };
        Some(Node::Text(parts))
    }

    fn operand(&mut self) -> Option<Part<'a>> {
        self.expression().map(Operand)
    }

    fn named_cast(&mut self, opening: &'a str) -> Option<Vec<Part<'a>>> {
        Some(vec![Str(opening), Sub(self.type_()?), Str(">("), Sub(self.expression()?), Str(")")])
    }

    fn fold(&mut self, code: &str) -> Option<Vec<Part<'a>>> {
        let (symbol, first) = (Str(operator(self.take(2)?)?.0), self.operand()?);
        Some(match code {
            "fl" => vec![Str("(..."), symbol, first, Str(")")],
            "fr" => vec![Str("("), first, symbol, Str("...)")],
            _ => vec![Str("("), first, symbol, Str("..."), symbol, self.operand()?, Str(")")],
        })
    }

    fn allocation(&mut self) -> Option<Vec<Part<'a>>> {
        let mut parts = vec![Str("new ")];
        if !self.eat("_") {
            parts.extend([Operand(self.list_until("_", Self::expression)?), Str(" ")]);
        }
        parts.push(Sub(self.type_()?));
        if self.eat("pi") {
            parts.push(Operand(self.list_until("E", Self::expression)?));
        } else if !self.eat("E") {
            parts.push(self.operand()?);
        }
        Some(parts)
    }

    /// After `sr` comes either a path that ends in `E` or, from GCC, a type. The two can begin alike.
    fn unresolved_name(&mut self) -> Option<Id> {
        if self.peek().is_ascii_digit() {
            let (rest, known) = (self.rest, self.substitutions.len());
            if let Some(name) = self.path(false).and_then(|scope| self.unresolved_member(Some(scope))) {
                return Some(name);
            }
            self.rest = rest;
            self.substitutions.truncate(known);
        }
        let scope = self.type_()?;
        self.unresolved_member(Some(scope))
    }

    fn unresolved_member(&mut self, scope: Option<Id>) -> Option<Id> {
        let name = self.member_of(None)?;
        let name = self.with_arguments(name)?;
        Some(scope.map_or(name, |scope| self.add(Node::Member(scope, name))))
    }

    fn literal(&mut self) -> Option<Id> {
        self.expect("L")?;
        if self.eat("_Z") || self.eat("Z") {
            return self.encoding().filter(|_| self.eat("E"));
        }
        let kind = self.type_()?;
        let sign = Str(if self.eat("n") { "-" } else { "" });
        let value = self.take_while(|byte| byte != b'E');
        self.expect("E")?;
        let builtin = if let Node::Word(name) = self.nodes[kind] { name } else { "" };
        let suffix = match (builtin, value) {
            (_, "") => return Some(kind),
            ("bool", "0") => return Some(self.add(Node::Word("false"))),
            ("bool", "1") => return Some(self.add(Node::Word("true"))),
            ("int", _) => "",
            ("unsigned int", _) => "u",
            ("long", _) => "l",
            ("unsigned long", _) => "ul",
            ("long long", _) => "ll",
            ("unsigned long long", _) => "ull",
            ("float" | "double" | "long double" | "__float128", _) => {
                return Some(self.text([
                    Str("("),
                    Sub(kind),
                    Str(")"),
                    sign,
                    Str("["),
                    Str(value),
                    Str("]"),
                ]));
            }
            _ => return Some(self.text([Str("("), Sub(kind), Str(")"), sign, Str(value)])),
        };
        Some(self.text([sign, Str(value), Str(suffix)]))
    }
}
