//! C expressions, as the kernel's macros leave them.

use std::sync::Arc;

use super::ctype::CType;
use super::lexer::Token;
use super::number::{Number, Operator};
use super::text::Text;
use super::value::Value;
use super::{Compiled, ValueTable};
use crate::field::{Field, Layout, Place};

/// Parentheses and prefix operators within one another. The kernel's deepest has about 30.
const MAX_NESTING: usize = 96;
/// Operations in one argument that are not constant, which bounds the depth of its tree.
const MAX_OPERATIONS: usize = 1024;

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
    /// Variables in scope, each with the operations that its value took.
    locals: Vec<(&'a str, Number, usize)>,
}

impl<'a> Parser<'a> {
    pub fn new(tokens: &'a [Token<'a>], fields: &'a [Field], long_size: u8) -> Self {
        Self { tokens, fields, long_size, tables: Vec::new(), nesting: 0, operations: 0, locals: Vec::new() }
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
        // `ent` is the kernel's name for the common fields together.
        let name = match (*name, self.tokens) {
            ("ent", [Token::Mark("."), Token::Word(member), rest @ ..]) => {
                self.tokens = rest;
                format!("common_{member}")
            }
            _ => name.to_string(),
        };
        self.fields.iter().find(|field| field.name == name).ok_or_else(|| format!("there is no field {name}"))
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Compiled<Value>) -> Compiled<Value> {
        if self.nesting == MAX_NESTING {
            return Err(format!("expressions are nested more than {MAX_NESTING} deep"));
        }
        self.nesting += 1;
        let value = parse(self);
        self.nesting -= 1;
        self.counted(value?)
    }

    fn spend(&mut self, operations: usize) -> Compiled<()> {
        self.operations += operations;
        if self.operations > MAX_OPERATIONS {
            return Err(format!("an argument has more than {MAX_OPERATIONS} operations"));
        }
        Ok(())
    }

    fn counted(&mut self, value: Value) -> Compiled<Value> {
        let grows = matches!(&value, Value::Number(number) if number.as_constant().is_none());
        self.spend(grows.into()).map(|()| value)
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
        let words = words(inside);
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
            Token::Word(name) => self.variable(name),
            Token::Mark("(") if self.eat("{") => self.block(),
            Token::Mark("(") => {
                let value = self.expression()?;
                self.expect(")").map(|()| value)
            }
            Token::Mark(mark) => Err(format!("unexpected `{mark}`")),
        }
    }

    fn variable(&mut self, name: &str) -> Compiled<Value> {
        let Some((_, value, operations)) = self.locals.iter().rfind(|(local, ..)| *local == name) else {
            return Ok(super::builtins::enumerator(name));
        };
        // Each use copies the value's tree.
        let value = Value::Number(value.clone());
        self.spend(*operations).map(|()| value)
    }

    /// `({ int a = ...; int b = ...; value; })`, as `min` and `max` expand, after its brace.
    fn block(&mut self) -> Compiled<Value> {
        let scope = self.locals.len();
        while let [type_name @ .., name] = words(self.tokens).as_slice()
            && !type_name.is_empty()
        {
            let (Some(ctype), [Token::Mark("="), rest @ ..]) =
                (CType::named(&type_name.join(" "), self.long_size), &self.tokens[type_name.len() + 1..])
            else {
                return Err("it holds statements".into());
            };
            self.tokens = rest;
            let before = self.operations;
            let value = self.expression()?.number()?.cast(ctype);
            self.spend(1)?;
            self.locals.push((name, value, self.operations - before));
            self.expect(";")?;
        }
        let value = self.expression()?;
        self.locals.truncate(scope);
        [";", "}", ")"].into_iter().try_for_each(|mark| self.expect(mark)).map(|()| value)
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

/// The words that the tokens start with.
fn words<'a>(tokens: &[Token<'a>]) -> Vec<&'a str> {
    tokens.iter().map_while(|token| if let Token::Word(word) = token { Some(*word) } else { None }).collect()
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
