//! A format string joined to its arguments.

use std::sync::Arc;

use super::ctype::CType;
use super::lexer::{Token, tokens};
use super::number::Number;
use super::parser::Parser;
use super::pointer::Pointee;
use super::spec::{MAX_WIDTH, Radix, Spec, write_decimal, write_hex, write_prefixed_hex};
use super::text::Text;
use super::{Compiled, Env, ValueTable};
use crate::field::{Field, Place};

/// The kernel's longest print formats, with their tables, are some tens of kilobytes.
const MAX_SOURCE: usize = 1 << 20;
const MAX_CONVERSIONS: usize = 256;

/// A compiled print format.
#[derive(Clone, Debug)]
pub(crate) struct Program {
    steps: Vec<Step>,
    /// The text after the last conversion.
    tail: Vec<u8>,
    pub tables: Vec<Arc<ValueTable>>,
}

/// One conversion and the text before it.
#[derive(Clone, Debug)]
struct Step {
    before: Vec<u8>,
    /// The same with padding, if it fits, which is copied in one step.
    short_before: Option<[u8; 16]>,
    spec: Spec,
    /// The arguments of `*` and `.*`.
    width: Option<Number>,
    precision: Option<Number>,
    /// Whether there is no flag, width or precision.
    is_bare: bool,
    conversion: Conversion,
}

#[derive(Clone, Debug)]
enum Conversion {
    Integer(Number, CType, Radix),
    Char(Number),
    Text(Text),
    Address(Number),
    Symbol { address: Number, with_offset: bool },
    Pointee(Place, Pointee),
}

pub(crate) fn compile(source: &str, fields: &[Field], long_size: u8) -> Compiled<Program> {
    if source.len() > MAX_SOURCE {
        return Err("it is longer than 1 MiB".into());
    }
    let tokens = tokens(source, long_size)?;
    let [Token::String(template), arguments @ ..] = tokens.as_slice() else {
        return Err("it has no format string".into());
    };
    let mut parser = Parser::new(arguments, fields, long_size);
    let (mut steps, mut text) = (Vec::new(), Vec::new());
    let mut rest = template.as_slice();
    while let Some(&byte) = rest.split_off_first() {
        if byte != b'%' || eat(&mut rest, b"%") {
            text.push(byte);
        } else if steps.len() < MAX_CONVERSIONS {
            steps.push(Step::parse(std::mem::take(&mut text), &mut rest, &mut parser)?);
        } else {
            return Err(format!("it has more than {MAX_CONVERSIONS} conversions"));
        }
    }
    if !parser.is_done() && !parser.at(",") {
        return Err("its last argument has no end".into());
    }
    Ok(Program { steps, tail: text, tables: parser.tables })
}

impl Program {
    pub fn run(&self, env: &Env<'_>, out: &mut Vec<u8>) -> Option<()> {
        for step in &self.steps {
            if let Some(padded) = &step.short_before {
                out.extend_from_slice(padded);
                out.truncate(out.len() - padded.len() + step.before.len());
            } else {
                out.extend_from_slice(&step.before);
            }
            step.run(env, out)?;
        }
        out.extend_from_slice(&self.tail);
        Some(())
    }

    /// Writes the conversion whose argument is just the field.
    pub fn run_conversion(&self, field: &Field, env: &Env<'_>, out: &mut Vec<u8>) -> Option<()> {
        let step = self.steps.iter().find(|step| step.field() == Some(&field.place()))?;
        if step.before.ends_with(b"0x") {
            out.extend_from_slice(b"0x");
        }
        step.run(env, out)
    }

    /// Writes the word that follows `name=`, or else the conversion whose argument is the field.
    pub fn run_field(&self, field: &Field, env: &Env<'_>, out: &mut Vec<u8>) -> Option<()> {
        let labelled = |(index, step): (usize, &Step)| {
            let word = step.before.rsplit(|&byte| byte == b' ').next()?;
            let starts_word = index == 0 || word.len() < step.before.len();
            let after = word.strip_prefix(field.name.as_bytes())?.strip_prefix(b"=")?;
            starts_word.then_some((index, step.before.len() - after.len()))
        };
        let Some((first, label_end)) = self.steps.iter().enumerate().find_map(labelled) else {
            return self.run_conversion(field, env, out);
        };
        out.extend_from_slice(&self.steps[first].before[label_end..]);
        for (index, step) in self.steps.iter().enumerate().skip(first) {
            step.run(env, out)?;
            let after = self.steps.get(index + 1).map_or(&self.tail, |next| &next.before);
            let space = memchr::memchr(b' ', after);
            out.extend_from_slice(&after[..space.unwrap_or(after.len())]);
            if space.is_some() {
                break;
            }
        }
        Some(())
    }
}

impl Step {
    /// Parses what follows a `%`, and takes the arguments that it calls for.
    fn parse(before: Vec<u8>, rest: &mut &[u8], parser: &mut Parser<'_>) -> Compiled<Self> {
        let mut spec = Spec::default();
        for flag in take_while(rest, |byte| b"-0#+ ".contains(byte)) {
            match flag {
                b'-' => spec.left = true,
                b'0' => spec.zero = true,
                b'#' => spec.alternate = true,
                _ => spec.plus = spec.plus.max(Some(*flag)),
            }
        }
        let mut star = |rest: &mut &[u8]| eat(rest, b"*").then(|| parser.argument()?.number()).transpose();
        let (width, mut precision) = (star(rest)?, None);
        spec.width = decimal(rest)?;
        if eat(rest, b".") {
            precision = star(rest)?;
            spec.precision = Some(decimal(rest)?);
        }
        let size = match take_while(rest, |byte| b"hlLzZtjq".contains(byte)) {
            b"" => 4,
            b"hh" => 1,
            b"h" => 2,
            b"l" | b"z" | b"Z" | b"t" => parser.long_size,
            _ => 8,
        };
        let letter = *rest.split_off_first().ok_or("the format string ends in a conversion")?;
        let argument = parser.argument()?;
        let conversion = match letter {
            b'd' | b'i' => Conversion::Integer(argument.number()?, CType::signed(size), Radix::Signed),
            b'u' => Conversion::Integer(argument.number()?, CType::unsigned(size), Radix::Unsigned),
            b'o' => Conversion::Integer(argument.number()?, CType::unsigned(size), Radix::Octal),
            b'x' => Conversion::Integer(argument.number()?, CType::unsigned(size), Radix::Hex),
            b'X' => Conversion::Integer(argument.number()?, CType::unsigned(size), Radix::UpperHex),
            b'c' => Conversion::Char(argument.number()?),
            b's' => Conversion::Text(argument.text()?),
            b'p' => match take_while(rest, u8::is_ascii_alphanumeric) {
                b"" | b"K" | b"x" => {
                    Conversion::Address(argument.number()?.cast(CType::unsigned(parser.long_size)))
                }
                [kind @ (b'S' | b'F' | b'B' | b's' | b'f'), ..] => Conversion::Symbol {
                    address: argument.number()?.cast(CType::unsigned(parser.long_size)),
                    with_offset: kind.is_ascii_uppercase(),
                },
                // These point to an address, and the pointer can only be to a field.
                [b'a', ..] => {
                    (spec.alternate, spec.precision) = (true, Some(2 * usize::from(parser.long_size)));
                    let address = Number::element(argument.array()?, Number::int(0));
                    Conversion::Integer(address, CType::unsigned(8), Radix::Hex)
                }
                letters => {
                    let place = argument.array()?;
                    let unknown = || format!("only the kernel has %p{}", letters.escape_ascii());
                    Conversion::Pointee(
                        place,
                        Pointee::from_letters(letters, place.big_endian).ok_or_else(unknown)?,
                    )
                }
            },
            other => return Err(format!("%{} is not a conversion", other.escape_ascii())),
        };
        let is_bare = spec == Spec::default() && width.is_none();
        let short_before =
            (before.len() <= 16).then(|| std::array::from_fn(|at| before.get(at).copied().unwrap_or(0)));
        Ok(Self { before, short_before, spec, width, precision, is_bare, conversion })
    }

    /// The field that is the whole argument, if one is.
    fn field(&self) -> Option<&Place> {
        match &self.conversion {
            Conversion::Integer(number, ..)
            | Conversion::Char(number)
            | Conversion::Address(number)
            | Conversion::Symbol { address: number, .. }
            | Conversion::Text(Text::Address(number)) => number.as_field(),
            Conversion::Pointee(place, _) | Conversion::Text(Text::Chars(place)) => Some(place),
            Conversion::Text(_) => None,
        }
    }

    /// Most conversions are bare integers, which skip all thought of padding.
    #[inline(always)]
    fn run(&self, env: &Env<'_>, out: &mut Vec<u8>) -> Option<()> {
        if let (true, Conversion::Integer(number, ctype, radix)) = (self.is_bare, &self.conversion) {
            let value = ctype.wrap(number.eval(env.raw)?);
            match radix {
                Radix::Signed => write_decimal(value as i64, out),
                Radix::Unsigned => write_decimal(value, out),
                Radix::Hex => write_hex(value, out),
                Radix::Octal | Radix::UpperHex => self.spec.write_integer(value, *radix, out),
            }
            return Some(());
        }
        self.run_padded(env, out)
    }

    #[inline(never)]
    fn run_padded(&self, env: &Env<'_>, out: &mut Vec<u8>) -> Option<()> {
        let (raw, start) = (env.raw, out.len());
        let mut spec = self.spec;
        if let Some(width) = &self.width {
            let width = width.eval(raw)? as i32;
            spec.left |= width < 0;
            spec.width = width.unsigned_abs() as usize;
            // A bitmap's width is its number of bits, which the payload bounds.
            if !matches!(self.conversion, Conversion::Pointee(_, Pointee::Bitmap { .. })) {
                spec.width = spec.width.min(MAX_WIDTH);
            }
        }
        if let Some(precision) = &self.precision {
            spec.precision = usize::try_from(precision.eval(raw)? as i32).ok();
        }
        match &self.conversion {
            Conversion::Integer(number, ctype, radix) => {
                spec.write_integer(ctype.wrap(number.eval(raw)?), *radix, out)
            }
            Conversion::Char(number) => out.extend(Some(number.eval(raw)? as u8).filter(|&byte| byte != 0)),
            Conversion::Text(text) => {
                text.write(env, out)?;
                out.truncate(spec.precision.map_or(usize::MAX, |precision| start + precision));
            }
            Conversion::Address(address) => match address.eval(raw)? {
                0 => out.extend_from_slice(b"(nil)"),
                address => write_prefixed_hex(address, out),
            },
            Conversion::Symbol { address, with_offset } => {
                let address = address.eval(raw)?;
                match env.names.write_name(address, out) {
                    Some(offset) if *with_offset => {
                        out.push(b'+');
                        write_prefixed_hex(offset, out);
                    }
                    Some(_) => {}
                    None => write_prefixed_hex(address, out),
                }
            }
            Conversion::Pointee(place, pointee) => return pointee.write(place.bytes(raw)?, &spec, env, out),
        }
        spec.pad(start, out);
        Some(())
    }
}

fn eat(rest: &mut &[u8], prefix: &[u8]) -> bool {
    rest.strip_prefix(prefix).map(|after| *rest = after).is_some()
}

fn take_while<'a>(rest: &mut &'a [u8], wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
    let (taken, after) = rest.split_at(rest.iter().take_while(|byte| wanted(byte)).count());
    *rest = after;
    taken
}

fn decimal(rest: &mut &[u8]) -> Compiled<usize> {
    let add = |value: usize, digit: &u8| {
        Some(value * 10 + usize::from(digit - b'0')).filter(|&sum| sum <= MAX_WIDTH)
    };
    let value = take_while(rest, u8::is_ascii_digit).iter().try_fold(0, add);
    value.ok_or_else(|| format!("a width is over {MAX_WIDTH}"))
}
