//! C expressions, as the kernel's macros leave them.

use std::sync::Arc;

use super::ctype::CType;
use super::lexer::Token;
use super::number::{Number, Operator};
use super::text::Text;
use super::{Compiled, ValueTable};
use crate::field::{Field, Layout, Place};

/// Parentheses and prefix operators within one another. The kernel's deepest has about 30.
const MAX_NESTING: usize = 96;
/// Operations in one argument that are not constant, which bounds the depth of its tree.
const MAX_OPERATIONS: usize = 512;

/// An expression, by the kind of its value.
#[derive(Clone, Debug)]
pub(super) enum Value {
    Number(Number),
    /// An array in the payload, or a field's address.
    Array(Place),
    Text(Text),
    /// Depends on a variable or an enumerator that only the kernel knows.
    Unknown(String),
}

impl Value {
    pub fn number(self) -> Compiled<Number> {
        match self {
            Self::Number(number) => Ok(number),
            other => Err(other.mismatch("a number")),
        }
    }

    pub fn array(self) -> Compiled<Place> {
        match self {
            Self::Array(place) => Ok(place),
            other => Err(other.mismatch("an array")),
        }
    }

    pub fn text(self) -> Compiled<Text> {
        match self {
            Self::Text(text) => Ok(text),
            Self::Array(place) => Ok(Text::Chars(place)),
            Self::Number(null) if null.as_constant() == Some(0) => Ok(Text::Literal(Vec::new())),
            Self::Number(address) => Ok(Text::Address(address)),
            other => Err(other.mismatch("a string")),
        }
    }

    fn mismatch(&self, wanted: &str) -> String {
        match self {
            Self::Unknown(name) => format!("only the kernel knows the value of {name}"),
            _ => format!("an argument is not {wanted}"),
        }
    }

    fn map(self, operation: impl FnOnce(Number) -> Number) -> Compiled<Self> {
        match self {
            Self::Unknown(_) => Ok(self),
            _ => Ok(Self::Number(operation(self.number()?))),
        }
    }
}

/// The type in a cast or `sizeof`.
struct TypeName {
    /// `None` for a typedef not known here.
    ctype: Option<CType>,
    is_bool: bool,
    is_pointer: bool,
    pointee: Option<CType>,
}

pub(super) struct Parser<'a> {
    tokens: &'a [Token<'a>],
    pub fields: &'a [Field],
    pub long_size: u8,
    pub tables: Vec<Arc<ValueTable>>,
    nesting: usize,
    operations: usize,
}

impl<'a> Parser<'a> {
    pub fn new(tokens: &'a [Token<'a>], fields: &'a [Field], long_size: u8) -> Self {
        Self { tokens, fields, long_size, tables: Vec::new(), nesting: 0, operations: 0 }
    }

    /// A comma and the next of the format string's arguments.
    pub fn argument(&mut self) -> Compiled<Value> {
        self.operations = 0;
        self.expect(",")?;
        self.expression()
    }

    pub fn is_done(&self) -> bool {
        self.tokens.is_empty()
    }

    fn next(&mut self) -> Option<&'a Token<'a>> {
        self.tokens.split_off_first()
    }

    pub fn at(&self, mark: &str) -> bool {
        matches!(self.tokens.first(), Some(Token::Mark(next)) if *next == mark)
    }

    pub fn eat(&mut self, mark: &str) -> bool {
        self.at(mark) && self.next().is_some()
    }

    pub fn expect(&mut self, mark: &str) -> Compiled<()> {
        if self.eat(mark) { Ok(()) } else { Err(format!("expected `{mark}`")) }
    }

    /// A field's name.
    pub fn field(&mut self) -> Compiled<&'a Field> {
        let Some(Token::Word(name)) = self.next() else { return Err("expected a field's name".into()) };
        self.fields
            .iter()
            .find(|field| field.name == *name)
            .ok_or_else(|| format!("there is no field {name}"))
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Compiled<Value>) -> Compiled<Value> {
        if self.nesting == MAX_NESTING {
            return Err(format!("expressions are nested more than {MAX_NESTING} deep"));
        }
        self.nesting += 1;
        let value = parse(self);
        self.nesting -= 1;
        value
    }

    fn counted(&mut self, value: Value) -> Compiled<Value> {
        if matches!(&value, Value::Number(number) if number.as_constant().is_none()) {
            self.operations += 1;
        }
        if self.operations > MAX_OPERATIONS {
            return Err(format!("an argument has more than {MAX_OPERATIONS} operations"));
        }
        Ok(value)
    }

    pub fn expression(&mut self) -> Compiled<Value> {
        let test = self.binary(1)?;
        if !self.eat("?") {
            return Ok(test);
        }
        let yes = self.nested(Self::expression)?;
        self.expect(":")?;
        let no = self.nested(Self::expression)?;
        let test = match test {
            Value::Number(number) => number,
            Value::Array(_) | Value::Text(_) => Number::int(1),
            Value::Unknown(_) => return Ok(test),
        };
        let value = match (test.as_constant(), yes, no) {
            (_, Value::Number(yes), Value::Number(no)) => Value::Number(test.choose(yes, no)),
            (Some(0), _, taken) | (Some(_), taken, _) => taken,
            (None, yes, no) => Value::Text(Text::Choice(test, [yes.text()?, no.text()?].into())),
        };
        self.counted(value)
    }

    fn binary(&mut self, weakest: u8) -> Compiled<Value> {
        let mut left = self.nested(Self::unary)?;
        while let Some(Token::Mark(mark)) = self.tokens.first()
            && let Some((operator, strength)) = Operator::from_mark(mark)
            && strength >= weakest
        {
            self.next();
            left = match self.binary(strength + 1)? {
                unknown @ Value::Unknown(_) => unknown,
                right => {
                    let right = right.number()?;
                    self.counted(left.map(|left| left.binary(operator, right))?)?
                }
            };
        }
        Ok(left)
    }

    fn unary(&mut self) -> Compiled<Value> {
        if let Some(name) = self.type_name(true) {
            let operand = self.nested(Self::unary)?;
            return cast(operand, &name);
        }
        let Some(Token::Mark(mark @ ("-" | "+" | "~" | "!" | "&" | "*"))) = self.tokens.first() else {
            return self.postfix();
        };
        self.next();
        let operand = self.nested(Self::unary)?;
        match *mark {
            "-" => operand.map(|number| Number::int(0).binary(Operator::Subtract, number)),
            "~" => operand.map(|number| number.binary(Operator::BitXor, Number::int(-1))),
            "!" => operand.map(|number| number.binary(Operator::Equal, Number::int(0))),
            "*" => Ok(Value::Number(Number::element(operand.array()?, Number::int(0)))),
            "&" => match operand {
                Value::Number(number) => number
                    .as_field()
                    .map(|place| Value::Array(*place))
                    .ok_or("`&` of what is not a field".into()),
                other => Ok(other),
            },
            _ => Ok(operand),
        }
    }

    /// Takes a parenthesized type, if one is next. A lone word not known here is a type only if an
    /// operand follows it.
    fn type_name(&mut self, needs_operand: bool) -> Option<TypeName> {
        let [Token::Mark("("), inside @ ..] = self.tokens else { return None };
        let word = |token: &Token<'a>| if let Token::Word(word) = token { Some(*word) } else { None };
        let words: Vec<&str> = inside.iter().map_while(word).collect();
        let stars = inside[words.len()..].iter().take_while(|token| **token == Token::Mark("*")).count();
        let [Token::Mark(")"), after @ ..] = &inside[words.len() + stars..] else { return None };
        let named = CType::named(&words.join(" "), self.long_size);
        let operand_follows = match after.first() {
            Some(Token::Mark(mark)) => matches!(*mark, "(" | "~" | "!"),
            other => other.is_some(),
        };
        let is_type = named.is_some() || words.len() + stars > 1 || operand_follows || !needs_operand;
        if words.is_empty() || !is_type {
            return None;
        }
        self.tokens = after;
        Some(TypeName {
            ctype: if stars > 0 { Some(CType::unsigned(self.long_size)) } else { named },
            is_bool: stars == 0 && matches!(words[..], ["bool" | "_Bool"]),
            is_pointer: stars > 0,
            pointee: named.filter(|_| stars == 1),
        })
    }

    fn postfix(&mut self) -> Compiled<Value> {
        let mut value = self.primary()?;
        while self.eat("[") {
            let index = self.expression()?.number()?;
            self.expect("]")?;
            value = Value::Number(Number::element(value.array()?, index));
        }
        Ok(value)
    }

    fn primary(&mut self) -> Compiled<Value> {
        // Macros wrap their argument, giving `(REC)->field`.
        if let [Token::Word("REC"), Token::Mark("->"), rest @ ..]
        | [Token::Mark("("), Token::Word("REC"), Token::Mark(")"), Token::Mark("->"), rest @ ..] =
            self.tokens
        {
            self.tokens = rest;
            let place = self.field()?.place();
            let is_scalar = place.layout == Layout::Scalar;
            return Ok(if is_scalar { Value::Number(Number::field(place)) } else { Value::Array(place) });
        }
        match self.next().ok_or("an expression is missing")? {
            Token::Number(value, ctype) => Ok(Value::Number(Number::constant(*value, *ctype))),
            Token::String(text) => Ok(Value::Text(Text::Literal(text.clone()))),
            Token::Word("sizeof") => self.size_of(),
            Token::Word(name) if self.eat("(") => self.call(name),
            Token::Word(name) => Ok(super::builtins::enumerator(name)),
            Token::Mark("(") if self.at("{") => Err("it holds statements".into()),
            Token::Mark("(") => {
                let value = self.expression()?;
                self.expect(")").map(|()| value)
            }
            Token::Mark(mark) => Err(format!("unexpected `{mark}`")),
        }
    }

    fn size_of(&mut self) -> Compiled<Value> {
        let size = match self.type_name(false) {
            Some(name) => name.ctype.ok_or("only the kernel knows the size of a type")?.size.into(),
            None => match self.nested(Self::unary)? {
                Value::Array(place) => place.size,
                other => other.number()?.ctype.size.into(),
            },
        };
        Ok(Value::Number(Number::constant(size as u64, CType::unsigned(self.long_size))))
    }
}

fn cast(operand: Value, to: &TypeName) -> Compiled<Value> {
    match (operand, to.ctype) {
        (Value::Array(place), _) => {
            Ok(Value::Array(Place { element: to.pointee.unwrap_or(place.element), ..place }))
        }
        // `(struct page *)vmemmap_base + pfn`: as in perf, the index stands for the address.
        (Value::Unknown(_), Some(ctype)) if to.is_pointer => Ok(Value::Number(Number::constant(0, ctype))),
        (operand, _) if to.is_bool => operand.map(|number| number.binary(Operator::NotEqual, Number::int(0))),
        (Value::Number(number), Some(ctype)) => Ok(Value::Number(number.cast(ctype))),
        (operand, _) => Ok(operand),
    }
}
