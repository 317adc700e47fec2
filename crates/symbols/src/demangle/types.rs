//! The productions for types and template arguments.

use super::parse::Parser;
use super::tree::Part::{Str, Sub};
use super::tree::{CONST, Id, LVALUE, Node, RESTRICT, RVALUE, Signature, VOLATILE};

/// The built-in type that `code` begins with, and the length of its code.
fn builtin(code: &[u8]) -> Option<(&'static str, usize)> {
    let name = match code {
        [b'v', ..] => "void",
        [b'w', ..] => "wchar_t",
        [b'b', ..] => "bool",
        [b'c', ..] => "char",
        [b'a', ..] => "signed char",
        [b'h', ..] => "unsigned char",
        [b's', ..] => "short",
        [b't', ..] => "unsigned short",
        [b'i', ..] => "int",
        [b'j', ..] => "unsigned int",
        [b'l', ..] => "long",
        [b'm', ..] => "unsigned long",
        [b'x', ..] => "long long",
        [b'y', ..] => "unsigned long long",
        [b'n', ..] => "__int128",
        [b'o', ..] => "unsigned __int128",
        [b'f', ..] => "float",
        [b'd', ..] => "double",
        [b'e', ..] => "long double",
        [b'g', ..] => "__float128",
        [b'z', ..] => "...",
        [b'D', b'a', ..] => "auto",
        [b'D', b'c', ..] => "decltype(auto)",
        [b'D', b'n', ..] => "decltype(nullptr)",
        [b'D', b'f', ..] => "decimal32",
        [b'D', b'd', ..] => "decimal64",
        [b'D', b'e', ..] => "decimal128",
        [b'D', b'h', ..] => "half",
        [b'D', b'u', ..] => "char8_t",
        [b'D', b's', ..] => "char16_t",
        [b'D', b'i', ..] => "char32_t",
        [b'D', b'F', b'1', b'6', b'b', ..] => return Some(("std::bfloat16_t", 5)),
        _ => return None,
    };
    Some((name, 1 + usize::from(code[0] == b'D')))
}

impl Parser<'_> {
    pub fn qualifiers(&mut self) -> u8 {
        let codes = [("r", RESTRICT), ("V", VOLATILE), ("K", CONST)];
        codes.into_iter().filter(|(code, _)| self.eat(code)).map(|(_, bit)| bit).sum()
    }

    pub fn type_(&mut self) -> Option<Id> {
        if let Some((name, len)) = builtin(self.rest.as_bytes()) {
            self.take(len);
            return Some(self.add(Node::Word(name)));
        }
        if self.eat("DF") {
            let (bits, suffix) = (self.digits(), self.take(1)?);
            return Some(self.text([Str("_Float"), Str(bits), Str(suffix.trim_matches('_'))]));
        }
        let parsed = if self.peek() == b'S' && !self.rest.starts_with("St") {
            let earlier = self.substitution()?;
            if self.peek() != b'I' {
                return Some(earlier);
            }
            self.with_arguments(earlier)?
        } else {
            self.nested(Self::compound_type)?
        };
        self.substitutions.push(parsed);
        Some(parsed)
    }

    fn compound_type(&mut self) -> Option<Id> {
        let qualifiers = self.qualifiers();
        let node = match self.rest.as_bytes() {
            [b'F', ..] | [b'D', b'o' | b'O' | b'w', ..] => Node::Function(self.function_type(qualifiers)?),
            _ if qualifiers != 0 => Node::Qualified(self.type_()?, qualifiers),
            [b'T', ..] => return self.parameter_type(),
            _ if self.eat("P") => Node::Pointer(self.type_()?),
            _ if self.eat("R") => Node::Reference { to: self.type_()?, rvalue: false },
            _ if self.eat("O") => Node::Reference { to: self.type_()?, rvalue: true },
            _ if self.eat("M") => Node::MemberPointer { class: self.type_()?, member: self.type_()? },
            _ if self.eat("A") => Node::Array { length: self.length()?, element: self.type_()? },
            _ if self.eat("C") => Node::Text(vec![Sub(self.type_()?), Str(" _Complex")]),
            _ if self.eat("G") => Node::Text(vec![Sub(self.type_()?), Str(" _Imaginary")]),
            _ if self.eat("u") => Node::Word(self.identifier()?),
            _ if self.eat("Dp") => Node::Expansion(self.type_()?),
            _ if self.eat("Dt") || self.eat("DT") => {
                let expression = self.expression()?;
                self.expect("E")?;
                Node::Text(vec![Str("decltype ("), Sub(expression), Str(")")])
            }
            _ if self.eat("Dv") => {
                self.eat("_");
                let length = self.length()?;
                Node::Text(vec![Sub(self.type_()?), Str(" __vector("), Sub(length), Str(")")])
            }
            [b'U', b'0'..=b'9', ..] => {
                self.take(1);
                let name = self.identifier().map(|name| self.add(Node::Name(name)))?;
                let qualifier = self.with_arguments(name)?;
                Node::Text(vec![Sub(self.type_()?), Str(" "), Sub(qualifier)])
            }
            _ => return Some(self.name()?.0),
        };
        Some(self.add(node))
    }

    fn parameter_type(&mut self) -> Option<Id> {
        let parameter = self.template_parameter()?;
        if self.peek() != b'I' || self.in_conversion {
            return Some(parameter);
        }
        self.substitutions.push(parameter);
        self.with_arguments(parameter)
    }

    /// The length of an array or vector, which may be absent.
    fn length(&mut self) -> Option<Id> {
        let length = match self.digits() {
            "" if self.peek() != b'_' => self.expression()?,
            digits => self.add(Node::Name(digits)),
        };
        self.expect("_").map(|()| length)
    }

    fn function_type(&mut self, mut qualifiers: u8) -> Option<Signature> {
        let exceptions = if self.eat("Do") {
            Some(self.add(Node::Word(" noexcept")))
        } else if self.eat("DO") {
            let condition = self.list_until("E", Self::expression)?;
            Some(self.text([Str(" noexcept("), Sub(condition), Str(")")]))
        } else if self.eat("Dw") {
            let types = self.list_until("E", Self::type_)?;
            Some(self.text([Str(" throw("), Sub(types), Str(")")]))
        } else {
            None
        };
        self.expect("F")?;
        self.eat("Y");
        let (result, parameters) = (Some(self.type_()?), self.parameters()?);
        qualifiers |= if self.eat("R") { LVALUE } else { RVALUE * u8::from(self.eat("O")) };
        self.expect("E")?;
        Some(Signature { result, parameters, qualifiers, exceptions })
    }

    pub fn parameters(&mut self) -> Option<Id> {
        let mut types = vec![self.type_()?];
        while !matches!(self.rest.as_bytes(), [] | [b'E' | b'.', ..] | [b'R' | b'O', b'E', ..]) {
            types.push(self.type_()?);
        }
        if matches!(types[..], [only] if matches!(self.nodes[only], Node::Word("void"))) {
            types.clear();
        }
        Some(self.add(Node::List(types)))
    }

    pub fn template_parameter(&mut self) -> Option<Id> {
        self.expect("T")?;
        let position = self.ordinal()?;
        Some(self.add(Node::Parameter(position)))
    }

    /// `name` with the template arguments that follow it, if any do.
    pub fn with_arguments(&mut self, name: Id) -> Option<Id> {
        if !self.eat("I") {
            return Some(name);
        }
        let outer = (self.class_name, std::mem::take(&mut self.in_conversion));
        let arguments = self.nested(|parser| parser.list_until("E", Self::template_argument))?;
        (self.class_name, self.in_conversion) = outer;
        Some(self.add(Node::Template(name, arguments)))
    }

    pub fn template_argument(&mut self) -> Option<Id> {
        if self.eat("X") {
            self.expression().filter(|_| self.eat("E"))
        } else if self.eat("J") || self.eat("I") {
            self.nested(|parser| parser.list_until("E", Self::template_argument))
        } else if self.peek() == b'L' {
            self.expression()
        } else {
            self.type_()
        }
    }
}
