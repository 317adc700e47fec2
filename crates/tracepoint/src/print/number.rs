//! Integer expressions, with C's types and conversions.

use super::ctype::CType;
use crate::field::{Layout, Place};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Or,
    And,
    BitOr,
    BitXor,
    BitAnd,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    ShiftLeft,
    ShiftRight,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operator {
    /// The binary operator written so, and how tightly it binds.
    pub fn from_mark(mark: &str) -> Option<(Self, u8)> {
        Some(match mark {
            "||" => (Self::Or, 1),
            "&&" => (Self::And, 2),
            "|" => (Self::BitOr, 3),
            "^" => (Self::BitXor, 4),
            "&" => (Self::BitAnd, 5),
            "==" => (Self::Equal, 6),
            "!=" => (Self::NotEqual, 6),
            "<" => (Self::Less, 7),
            "<=" => (Self::LessOrEqual, 7),
            ">" => (Self::Greater, 7),
            ">=" => (Self::GreaterOrEqual, 7),
            "<<" => (Self::ShiftLeft, 8),
            ">>" => (Self::ShiftRight, 8),
            "+" => (Self::Add, 9),
            "-" => (Self::Subtract, 9),
            "*" => (Self::Multiply, 10),
            "/" => (Self::Divide, 10),
            "%" => (Self::Remainder, 10),
            _ => return None,
        })
    }

    /// Gives `None` for a division by zero.
    fn apply(self, ctype: CType, left: u64, right: u64) -> Option<u64> {
        let widen = |value: u64| match ctype.wrap(value) {
            value if ctype.signed => i128::from(value as i64),
            value => i128::from(value),
        };
        Some(match self {
            Self::Or => (left != 0 || right != 0).into(),
            Self::And => (left != 0 && right != 0).into(),
            Self::BitOr => left | right,
            Self::BitXor => left ^ right,
            Self::BitAnd => left & right,
            Self::Equal => (widen(left) == widen(right)).into(),
            Self::NotEqual => (widen(left) != widen(right)).into(),
            Self::Less => (widen(left) < widen(right)).into(),
            Self::LessOrEqual => (widen(left) <= widen(right)).into(),
            Self::Greater => (widen(left) > widen(right)).into(),
            Self::GreaterOrEqual => (widen(left) >= widen(right)).into(),
            Self::ShiftLeft => left.unbounded_shl(right.min(64) as u32),
            Self::ShiftRight => (widen(left) >> right.min(64)) as u64,
            Self::Add => left.wrapping_add(right),
            Self::Subtract => left.wrapping_sub(right),
            Self::Multiply => left.wrapping_mul(right),
            Self::Divide => widen(left).checked_div(widen(right))? as u64,
            Self::Remainder => widen(left).checked_rem(widen(right))? as u64,
        })
    }
}

/// An integer expression. Its constructors fold constants.
#[derive(Clone, Debug)]
pub(super) struct Number {
    pub ctype: CType,
    node: Node,
}

#[derive(Clone, Debug)]
enum Node {
    Constant(u64),
    Field(Place),
    Element(Place, Box<Number>),
    /// An array's size in bytes.
    Length(Place),
    Cast(Box<Number>),
    SwapBytes(Box<Number>),
    /// The type is that of the operands once converted.
    Binary(Operator, CType, Box<[Number; 2]>),
    Choice(Box<[Number; 3]>),
}

impl Number {
    pub fn constant(value: u64, ctype: CType) -> Self {
        Self { ctype, node: Node::Constant(ctype.wrap(value)) }
    }

    pub fn int(value: i32) -> Self {
        Self::constant(value as u64, CType::INT)
    }

    pub fn field(place: Place) -> Self {
        Self { ctype: place.element, node: Node::Field(place) }
    }

    pub fn length(place: Place) -> Self {
        Self { ctype: CType::unsigned(4), node: Node::Length(place) }
    }

    pub fn element(array: Place, index: Self) -> Self {
        let size = usize::from(array.element.size);
        match index.as_constant() {
            Some(index) if array.layout == Layout::Array && index < (array.size / size) as u64 => {
                let offset = array.offset + index as usize * size;
                Self::field(Place { offset, size, layout: Layout::Scalar, ..array })
            }
            _ => Self { ctype: array.element, node: Node::Element(array, index.into()) },
        }
    }

    pub fn cast(self, ctype: CType) -> Self {
        match self.as_constant() {
            Some(value) => Self::constant(value, ctype),
            None if ctype == self.ctype => self,
            None => Self { ctype, node: Node::Cast(self.into()) },
        }
    }

    pub fn swap_bytes(self, size: u8) -> Self {
        let ctype = CType::unsigned(size);
        match self.as_constant() {
            Some(value) => Self::constant(swapped(value, size), ctype),
            None => Self { ctype, node: Node::SwapBytes(self.into()) },
        }
    }

    pub fn binary(self, operator: Operator, right: Self) -> Self {
        use Operator::*;
        let operands = match operator {
            ShiftLeft | ShiftRight => self.ctype.promoted(),
            _ => self.ctype.common(right.ctype),
        };
        let is_test =
            matches!(operator, Or | And | Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual);
        let ctype = if is_test { CType::INT } else { operands };
        let both = self.as_constant().zip(right.as_constant());
        match both.and_then(|(left, right)| operator.apply(operands, left, right)) {
            Some(value) => Self::constant(value, ctype),
            None => Self { ctype, node: Node::Binary(operator, operands, [self, right].into()) },
        }
    }

    pub fn choose(self, yes: Self, no: Self) -> Self {
        let ctype = yes.ctype.common(no.ctype);
        match self.as_constant() {
            Some(0) => no.cast(ctype),
            Some(_) => yes.cast(ctype),
            None => Self { ctype, node: Node::Choice([self, yes, no].into()) },
        }
    }

    pub fn as_constant(&self) -> Option<u64> {
        if let Node::Constant(value) = self.node { Some(value) } else { None }
    }

    /// The field that this is, casts aside.
    pub fn as_field(&self) -> Option<&Place> {
        match &self.node {
            Node::Field(place) => Some(place),
            Node::Cast(inner) => inner.as_field(),
            _ => None,
        }
    }

    /// The leftmost field that this depends on.
    pub fn first_field(&self) -> Option<&Place> {
        match &self.node {
            Node::Constant(_) => None,
            Node::Field(place) | Node::Element(place, _) | Node::Length(place) => Some(place),
            Node::Cast(inner) | Node::SwapBytes(inner) => inner.first_field(),
            Node::Binary(_, _, parts) => parts.iter().find_map(Self::first_field),
            Node::Choice(parts) => parts.iter().find_map(Self::first_field),
        }
    }

    #[inline]
    pub fn eval(&self, raw: &[u8]) -> Option<u64> {
        match &self.node {
            Node::Constant(value) => Some(*value),
            Node::Field(place) => place.scalar(raw),
            _ => self.eval_compound(raw),
        }
    }

    fn eval_compound(&self, raw: &[u8]) -> Option<u64> {
        let value = match &self.node {
            Node::Constant(_) | Node::Field(_) => self.eval(raw)?,
            Node::Element(array, index) => array.element(raw, index.eval(raw)?.try_into().ok()?)?,
            Node::Length(array) => array.bytes(raw)?.len() as u64,
            Node::Cast(inner) => inner.eval(raw)?,
            Node::SwapBytes(inner) => swapped(inner.eval(raw)?, self.ctype.size),
            Node::Binary(operator, operands, parts) => match (operator, parts[0].eval(raw)?) {
                (Operator::And, 0) => 0,
                (Operator::Or, 1..) => 1,
                (_, left) => operator.apply(*operands, left, parts[1].eval(raw)?)?,
            },
            Node::Choice(parts) => parts[if parts[0].eval(raw)? != 0 { 1 } else { 2 }].eval(raw)?,
        };
        Some(self.ctype.wrap(value))
    }
}

fn swapped(value: u64, size: u8) -> u64 {
    value.swap_bytes() >> (64 - 8 * size)
}
