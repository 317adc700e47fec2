//! A parsed C++ name. Nodes refer to earlier nodes, and a substitution is a second reference to one.

/// Parsing and printing both give up on anything nested deeper.
pub(super) const MAX_DEPTH: u32 = 256;

pub(super) type Id = usize;

pub(super) const CONST: u8 = 1;
pub(super) const VOLATILE: u8 = 2;
pub(super) const RESTRICT: u8 = 4;
pub(super) const LVALUE: u8 = 8;
pub(super) const RVALUE: u8 = 16;

pub(super) enum Node<'a> {
    /// An identifier.
    Name(&'a str),
    /// A built-in type, or any other fixed text.
    Word(&'a str),
    /// Text and nodes in sequence: most of the grammar needs no more.
    Text(Vec<Part<'a>>),
    /// Like `Text`, for an expression that needs no parentheses as an operand.
    Atom(Vec<Part<'a>>),
    /// `scope::member`
    Member(Id, Id),
    /// An entity within a function.
    Local(Id, Id),
    /// A name and its `List` of arguments.
    Template(Id, Id),
    /// A constructor or destructor: its prefix and its class's name.
    Structor(&'static str, &'a str),
    /// `operator T`
    Conversion(Id),
    /// A closure type: its parameters and its number.
    Lambda(Id, usize),
    /// Items with commas between them. As a template argument, a pack.
    List(Vec<Id>),
    /// A template parameter, by position. Which template's depends on where it is printed.
    Parameter(usize),
    /// A pattern repeated for each element of the pack in it.
    Expansion(Id),
    /// `sizeof...`
    PackLength(Id),
    Qualified(Id, u8),
    Pointer(Id),
    Reference {
        to: Id,
        rvalue: bool,
    },
    MemberPointer {
        class: Id,
        member: Id,
    },
    Array {
        element: Id,
        length: Id,
    },
    Function(Signature),
    /// A function with its name.
    Encoding(Id, Signature),
}

#[derive(Clone, Copy)]
pub(super) struct Signature {
    pub result: Option<Id>,
    pub parameters: Id,
    pub qualifiers: u8,
    pub exceptions: Option<Id>,
}

#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    Str(&'a str),
    Number(usize),
    Sub(Id),
    /// An expression, in parentheses unless it is simple.
    Operand(Id),
}
