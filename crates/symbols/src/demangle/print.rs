//! Spells a parsed C++ name.
//!
//! A C declarator wraps around what it declares, as in `void (*f)(int)`, so each type is printed in two
//! halves: what goes before the name and what goes after it.

use std::fmt::Write;

use super::tree::{CONST, Id, LVALUE, MAX_DEPTH, Node, Part, RESTRICT, RVALUE, Signature, VOLATILE};

/// Substitutions let a short name stand for an exponentially long one.
pub(super) const MAX_LEN: usize = 64 << 10;
const MAX_STEPS: u32 = 500_000;

/// A node, and the innermost function template whose arguments its parameters stand for.
#[derive(Clone, Copy)]
struct At {
    id: Id,
    scope: Option<usize>,
}

impl At {
    fn to(self, id: Id) -> Self {
        Self { id, ..self }
    }
}

#[derive(PartialEq)]
enum Shape {
    Plain,
    Function,
    Array,
}

struct Printer<'t> {
    nodes: &'t [Node<'t>],
    out: String,
    /// The argument lists that `At::scope` indexes.
    scopes: Vec<At>,
    /// The arguments of the template whose name is being printed.
    own_arguments: Option<At>,
    /// The element of each pack that the expansion under way has reached.
    pack_index: usize,
    in_lambda: bool,
    /// Where an empty pack last ended a list. GNU puts no space between two `>` there.
    empty_pack_end: usize,
    depth: u32,
    steps: u32,
}

pub(super) fn print(nodes: &[Node<'_>], root: Id) -> Option<String> {
    let mut printer = Printer {
        nodes,
        out: String::with_capacity(256),
        scopes: Vec::new(),
        own_arguments: None,
        pack_index: 0,
        in_lambda: false,
        empty_pack_end: 0,
        depth: 0,
        steps: 0,
    };
    printer.whole(At { id: root, scope: None })?;
    Some(printer.out).filter(|text| text.len() <= MAX_LEN)
}

impl<'t> Printer<'t> {
    fn put(&mut self, text: &str) -> Option<()> {
        self.out.push_str(text);
        (self.out.len() <= MAX_LEN).then_some(())
    }

    fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.depth >= MAX_DEPTH || self.steps >= MAX_STEPS {
            return None;
        }
        (self.depth, self.steps) = (self.depth + 1, self.steps + 1);
        let done = work(self);
        self.depth -= 1;
        done
    }

    fn items(&self, list: Id) -> Option<&'t [Id]> {
        if let Node::List(items) = &self.nodes[list] { Some(items) } else { None }
    }

    fn argument(&self, position: usize, scope: Option<usize>) -> Option<At> {
        let arguments = self.scopes[scope?];
        Some(arguments.to(*self.items(arguments.id)?.get(position)?))
    }

    /// Replaces a template parameter by its argument. Each step leaves a scope, so this ends.
    fn resolve(&self, mut at: At) -> Option<At> {
        while let (&Node::Parameter(position), false) = (&self.nodes[at.id], self.in_lambda) {
            at = self.argument(position, at.scope)?;
            if let Some(pack) = self.items(at.id) {
                at.id = *pack.get(self.pack_index)?;
            }
        }
        Some(at)
    }

    /// The type under any qualifiers, and those qualifiers.
    fn unqualified(&self, mut at: At) -> Option<(At, u8)> {
        let mut all = 0;
        loop {
            at = self.resolve(at)?;
            let Node::Qualified(inner, qualifiers) = self.nodes[at.id] else { return Some((at, all)) };
            (at.id, all) = (inner, all | qualifiers);
        }
    }

    fn shape(&self, at: At) -> Option<Shape> {
        Some(match self.nodes[self.unqualified(at)?.0.id] {
            Node::Function(_) => Shape::Function,
            Node::Array { .. } => Shape::Array,
            _ => Shape::Plain,
        })
    }

    /// What a pointer or reference leads to, and its symbol. A reference to a reference collapses.
    fn pointee(&self, at: At) -> Option<(At, &'static str)> {
        match self.nodes[at.id] {
            Node::Pointer(to) => Some((at.to(to), "*")),
            Node::MemberPointer { member, .. } => Some((at.to(member), "::*")),
            Node::Reference { to, mut rvalue } => {
                let mut target = self.resolve(at.to(to))?;
                while let Node::Reference { to, rvalue: inner } = self.nodes[target.id] {
                    (target, rvalue) = (self.resolve(target.to(to))?, rvalue && inner);
                }
                Some((target, if rvalue { "&&" } else { "&" }))
            }
            _ => None,
        }
    }

    fn has_second_half(&self, mut at: At) -> Option<bool> {
        while let Some((target, _)) = self.pointee(self.unqualified(at)?.0) {
            at = target;
        }
        Some(self.shape(at)? != Shape::Plain)
    }

    fn whole(&mut self, at: At) -> Option<()> {
        self.before(at)?;
        self.after(at)
    }

    fn before(&mut self, at: At) -> Option<()> {
        let at = self.resolve(at)?;
        self.nested(|printer| printer.before_resolved(at))
    }

    fn before_resolved(&mut self, at: At) -> Option<()> {
        match self.nodes[at.id] {
            Node::Name(text) | Node::Word(text) => self.put(text),
            Node::Text(ref parts) | Node::Atom(ref parts) => {
                parts.iter().try_for_each(|&part| self.part(part, at))
            }
            Node::Member(scope, name) | Node::Local(scope, name) => {
                self.whole(at.to(scope))?;
                self.put("::")?;
                self.whole(at.to(name))
            }
            Node::Template(name, arguments) => self.template(at.to(name), at.to(arguments)),
            Node::Structor(prefix, class) => write!(self.out, "{prefix}{class}").ok(),
            Node::Conversion(target) => {
                self.put("operator ")?;
                let scope = self.own_arguments.map(|arguments| self.enter(arguments)).or(at.scope);
                self.whole(At { id: target, scope })
            }
            Node::Lambda(parameters, number) => {
                self.put("{lambda(")?;
                let outer = std::mem::replace(&mut self.in_lambda, true);
                self.whole(at.to(parameters))?;
                self.in_lambda = outer;
                write!(self.out, ")#{number}}}").ok()
            }
            Node::Parameter(position) => write!(self.out, "auto:{}", position + 1).ok(),
            Node::List(ref items) => self.list(items, at),
            Node::Expansion(pattern) => self.expansion(at.to(pattern)),
            Node::PackLength(pack) => {
                let len = self.pack_len(at.to(pack)).unwrap_or(0);
                write!(self.out, "{len}").ok()
            }
            Node::Qualified(inner, qualifiers) => {
                // A qualifier that the argument has already is printed once, in the outer place.
                let (bare, inherited) = self.unqualified(at.to(inner))?;
                self.before(bare)?;
                self.qualifiers(inherited & !qualifiers)?;
                self.qualifiers(qualifiers)
            }
            Node::Pointer(_) | Node::Reference { .. } | Node::MemberPointer { .. } => self.pointer(at),
            Node::Array { element, .. } => self.before(at.to(element)),
            Node::Function(signature) => self.before_function(signature, at),
            Node::Encoding(name, signature) => {
                let mut entity = name;
                while let Node::Local(_, inner) = self.nodes[entity] {
                    entity = inner;
                }
                let mut inside = at;
                if let Node::Template(_, arguments) = self.nodes[entity] {
                    inside.scope = Some(self.enter(at.to(arguments)));
                }
                self.before_function(signature, inside)?;
                self.whole(at.to(name))?;
                self.after_function(signature, inside)
            }
        }
    }

    fn after(&mut self, at: At) -> Option<()> {
        let at = self.unqualified(at)?.0;
        match self.nodes[at.id] {
            Node::Function(signature) => self.nested(|printer| printer.after_function(signature, at)),
            Node::Array { element, length } => self.nested(|printer| {
                printer.put(if printer.out.ends_with(']') { "[" } else { " [" })?;
                printer.whole(at.to(length))?;
                printer.put("]")?;
                printer.after(at.to(element))
            }),
            _ => {
                let Some((target, _)) = self.pointee(at) else { return Some(()) };
                if self.shape(target)? != Shape::Plain {
                    self.put(")")?;
                }
                self.nested(|printer| printer.after(target))
            }
        }
    }

    fn enter(&mut self, arguments: At) -> usize {
        self.scopes.push(arguments);
        self.scopes.len() - 1
    }

    fn part(&mut self, part: Part<'_>, at: At) -> Option<()> {
        match part {
            Part::Str(text) => self.put(text),
            Part::Number(number) => write!(self.out, "{number}").ok(),
            Part::Operand(id)
                if !matches!(self.nodes[id], Node::Name(_) | Node::Member(..) | Node::Atom(_)) =>
            {
                self.put("(")?;
                self.whole(at.to(id))?;
                self.put(")")
            }
            Part::Sub(id) | Part::Operand(id) => self.whole(at.to(id)),
        }
    }

    fn template(&mut self, name: At, arguments: At) -> Option<()> {
        let outer = self.own_arguments.replace(arguments);
        self.whole(name)?;
        self.own_arguments = outer;
        self.put(if self.out.ends_with('<') { " <" } else { "<" })?;
        self.whole(arguments)?;
        self.put(if self.out.ends_with('>') && self.empty_pack_end != self.out.len() { " >" } else { ">" })
    }

    fn list(&mut self, items: &[Id], at: At) -> Option<()> {
        let mut end = self.out.len();
        for (position, &item) in items.iter().enumerate() {
            self.put(if position == 0 { "" } else { ", " })?;
            let start = self.out.len();
            self.whole(at.to(item))?;
            if self.out.len() > start {
                end = self.out.len();
            }
        }
        if end < self.out.len() {
            self.out.truncate(end);
            self.empty_pack_end = end;
        }
        Some(())
    }

    fn expansion(&mut self, pattern: At) -> Option<()> {
        let Some(len) = self.pack_len(pattern) else {
            self.part(Part::Operand(pattern.id), pattern)?;
            return self.put("...");
        };
        let outer = self.pack_index;
        for index in 0..len {
            self.pack_index = index;
            self.put(if index == 0 { "" } else { ", " })?;
            self.whole(pattern)?;
        }
        self.pack_index = outer;
        Some(())
    }

    /// The length of the first pack that `at` mentions outside any expansion of its own.
    fn pack_len(&mut self, at: At) -> Option<usize> {
        self.nested(|printer| {
            let nodes = printer.nodes;
            let mut within = |id| printer.pack_len(at.to(id));
            match nodes[at.id] {
                Node::Parameter(position) => {
                    let argument = printer.argument(position, at.scope).filter(|_| !printer.in_lambda)?;
                    Some(printer.items(argument.id)?.len())
                }
                Node::Qualified(id, _) | Node::Pointer(id) | Node::Reference { to: id, .. } => within(id),
                Node::Member(a, b)
                | Node::Local(a, b)
                | Node::Template(a, b)
                | Node::MemberPointer { class: a, member: b }
                | Node::Array { length: a, element: b } => within(a).or_else(|| within(b)),
                Node::Function(it) => it.result.into_iter().chain([it.parameters]).find_map(within),
                Node::List(ref items) => items.iter().copied().find_map(within),
                Node::Text(ref parts) | Node::Atom(ref parts) => parts.iter().find_map(|part| match *part {
                    Part::Sub(id) | Part::Operand(id) => within(id),
                    _ => None,
                }),
                _ => None,
            }
        })
    }

    fn pointer(&mut self, at: At) -> Option<()> {
        let (target, symbol) = self.pointee(at)?;
        self.before(target)?;
        let class =
            if let Node::MemberPointer { class, .. } = self.nodes[at.id] { Some(class) } else { None };
        let joined = self.out.ends_with(' ') || class.is_none() && self.out.ends_with(['(', '*']);
        self.put(match self.shape(target)? {
            Shape::Plain if class.is_some() => " ",
            Shape::Plain => "",
            Shape::Function if joined => "(",
            Shape::Function | Shape::Array => " (",
        })?;
        class.map_or(Some(()), |class| self.whole(at.to(class)))?;
        self.put(symbol)
    }

    fn before_function(&mut self, signature: Signature, at: At) -> Option<()> {
        let Some(result) = signature.result.map(|result| at.to(result)) else { return Some(()) };
        self.before(result)?;
        self.put(if self.has_second_half(result)? { "" } else { " " })
    }

    fn after_function(&mut self, signature: Signature, at: At) -> Option<()> {
        self.part(Part::Operand(signature.parameters), at)?;
        signature.exceptions.map_or(Some(()), |exceptions| self.whole(at.to(exceptions)))?;
        self.qualifiers(signature.qualifiers)?;
        signature.result.map_or(Some(()), |result| self.after(at.to(result)))
    }

    fn qualifiers(&mut self, qualifiers: u8) -> Option<()> {
        let words = [
            (CONST, " const"),
            (VOLATILE, " volatile"),
            (RESTRICT, " restrict"),
            (LVALUE, " &"),
            (RVALUE, " &&"),
        ];
        words.into_iter().filter(|(bit, _)| qualifiers & bit != 0).try_for_each(|(_, word)| self.put(word))
    }
}
