//! One field of a tracepoint's payload.

use crate::print::ctype::CType;

/// Where a field's bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// One value, at the field's offset.
    Scalar,
    /// An array at the field's offset. One of size 0 runs to the end of the payload.
    Array,
    /// `__data_loc`: the field holds an array's length and its offset in the payload.
    DataLoc,
    /// `__rel_loc`: the same, with the offset counted from the end of the field.
    RelLoc,
}

/// A field's value in one payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldValue<'a> {
    /// A signed integer.
    Signed(i64),
    /// An unsigned integer or a pointer.
    Unsigned(u64),
    /// A `char` array, up to its first NUL.
    Text(&'a [u8]),
    /// Any other array or structure. [`Field::elements`] decodes it.
    Bytes(&'a [u8]),
}

/// A field's declaration. Its readers take a sample's raw payload, and give `None` if that is too
/// short to hold the field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// Such as `prev_comm`.
    pub name: String,
    /// The C type without any array bounds or `__data_loc`, such as `unsigned long`.
    pub type_name: String,
    /// In bytes from the start of the payload.
    pub offset: usize,
    /// In bytes. For a dynamic array, the size of its descriptor.
    pub size: usize,
    /// Whether the value, or each element, is signed.
    pub signed: bool,
    /// Where the bytes are.
    pub layout: Layout,
    /// The size of one element of an array, or of the whole of a scalar.
    pub element_size: usize,
    big_endian: bool,
}

impl Field {
    /// Parses what follows `field:`, as in `char comm[16]; offset:8; size:16; signed:0;`.
    pub(crate) fn parse(line: &str, big_endian: bool, long_size: u8) -> Option<Self> {
        let (declaration, attributes) = line.split_once(';')?;
        let attribute = |key: &str| {
            let value = attributes.split(';').find_map(|part| part.trim().strip_prefix(key))?;
            value.trim().parse::<u16>().ok().map(usize::from)
        };
        let (offset, size) = (attribute("offset:")?, attribute("size:")?);

        let declaration = declaration.trim();
        let (declaration, bounds) = match declaration.strip_suffix(']') {
            Some(open) => open.split_once('[').map(|(before, bounds)| (before.trim_end(), Some(bounds)))?,
            None => (declaration, None),
        };
        let (type_name, name) = declaration.split_at(declaration.rfind([' ', '*', ']'])? + 1);
        let (layout, type_name) = if let Some(rest) = type_name.strip_prefix("__data_loc") {
            (Layout::DataLoc, rest)
        } else if let Some(rest) = type_name.strip_prefix("__rel_loc") {
            (Layout::RelLoc, rest)
        } else if bounds.is_some() || type_name.contains('[') || !matches!(size, 1 | 2 | 4 | 8) {
            (Layout::Array, type_name)
        } else {
            (Layout::Scalar, type_name)
        };
        let type_name = type_name.split('[').next()?.trim();
        let known = CType::named(type_name, long_size);
        let count = bounds.and_then(|bounds| bounds.trim().parse::<usize>().ok());
        let element_size = match (layout, count.and_then(|count| size.checked_div(count))) {
            (Layout::Scalar, _) => size,
            (Layout::Array, Some(each @ (1 | 2 | 4 | 8))) => each,
            _ => known.map_or(1, |ctype| ctype.size.into()),
        };
        // Kernels before 2.6.33 leave the sign to the type's name.
        let signed = attribute("signed:").map_or(known.is_some_and(|ctype| ctype.signed), |flag| flag != 0);
        let (name, type_name) = (name.to_owned(), type_name.to_owned());
        (!name.is_empty()).then_some(Self {
            name,
            type_name,
            offset,
            size,
            signed,
            layout,
            element_size,
            big_endian,
        })
    }

    /// Whether this is one of the fields that every tracepoint starts with.
    pub fn is_common(&self) -> bool {
        self.name.starts_with("common_")
    }

    /// Whether this is an array of `char`.
    pub fn is_string(&self) -> bool {
        self.layout != Layout::Scalar && matches!(self.type_name.as_str(), "char" | "const char")
    }

    /// Whether the type is a pointer.
    pub fn is_pointer(&self) -> bool {
        self.type_name.contains('*')
    }

    /// The field's bytes. For a dynamic array, those of its elements.
    pub fn bytes<'a>(&self, raw: &'a [u8]) -> Option<&'a [u8]> {
        self.place().bytes(raw)
    }

    /// A scalar's value, sign-extended if it is signed.
    #[inline]
    pub fn number(&self, raw: &[u8]) -> Option<u64> {
        if self.layout == Layout::Scalar { self.place().scalar(raw) } else { None }
    }

    /// An array's bytes up to the first NUL.
    pub fn string<'a>(&self, raw: &'a [u8]) -> Option<&'a [u8]> {
        if self.layout == Layout::Scalar { None } else { self.bytes(raw).map(until_nul) }
    }

    /// One element of an array, sign-extended if it is signed.
    pub fn element(&self, raw: &[u8], index: usize) -> Option<u64> {
        self.place().element(raw, index)
    }

    /// All elements of an array.
    pub fn elements<'a>(&self, raw: &'a [u8]) -> impl Iterator<Item = u64> + use<'a> {
        let place = self.place();
        (0..).map_while(move |index| place.element(raw, index))
    }

    /// The value, in the form that suits its type.
    pub fn value<'a>(&self, raw: &'a [u8]) -> Option<FieldValue<'a>> {
        Some(match self.layout {
            Layout::Scalar if self.signed => FieldValue::Signed(self.number(raw)? as i64),
            Layout::Scalar => FieldValue::Unsigned(self.number(raw)?),
            _ if self.is_string() => FieldValue::Text(self.string(raw)?),
            _ => FieldValue::Bytes(self.bytes(raw)?),
        })
    }

    pub(crate) fn place(&self) -> Place {
        let element = CType { size: self.element_size.clamp(1, 8) as u8, signed: self.signed };
        Place {
            offset: self.offset,
            size: self.size,
            layout: self.layout,
            element,
            big_endian: self.big_endian,
        }
    }
}

/// All that it takes to read a field, small enough to copy into a compiled expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub offset: usize,
    pub size: usize,
    pub layout: Layout,
    pub element: CType,
    pub big_endian: bool,
}

impl Place {
    #[inline]
    fn own_bytes<'a>(&self, raw: &'a [u8]) -> Option<&'a [u8]> {
        raw.get(self.offset..)?.get(..self.size)
    }

    #[inline]
    pub fn scalar(&self, raw: &[u8]) -> Option<u64> {
        Some(self.element.wrap(read_unsigned(self.own_bytes(raw)?, self.big_endian)?))
    }

    pub fn bytes<'a>(&self, raw: &'a [u8]) -> Option<&'a [u8]> {
        let base = match self.layout {
            Layout::Array if self.size == 0 => return raw.get(self.offset..),
            Layout::Scalar | Layout::Array => return self.own_bytes(raw),
            Layout::DataLoc => 0,
            Layout::RelLoc => self.offset + self.size,
        };
        let descriptor = read_unsigned(self.own_bytes(raw)?, self.big_endian)? as usize;
        let rest = raw.get(base + (descriptor & 0xffff)..)?;
        // The oldest descriptors are two bytes, with no length.
        if self.size == 2 { Some(rest) } else { rest.get(..descriptor >> 16 & 0xffff) }
    }

    pub fn element(&self, raw: &[u8], index: usize) -> Option<u64> {
        let bytes = self.bytes(raw)?.chunks_exact(self.element.size.into()).nth(index)?;
        Some(self.element.wrap(read_unsigned(bytes, self.big_endian)?))
    }
}

/// Decodes an integer of 1, 2, 4 or 8 bytes.
#[inline]
pub(crate) fn read_unsigned(bytes: &[u8], big_endian: bool) -> Option<u64> {
    let little = match *bytes {
        [a] => a.into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => u64::from_le_bytes(bytes.try_into().ok()?),
    };
    Some(if big_endian { little.swap_bytes() >> (64 - 8 * bytes.len()) } else { little })
}

pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}
