//! C's integer types.

/// An integer type. A value of one is kept in a `u64`, extended by its sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CType {
    /// 1, 2, 4 or 8.
    pub size: u8,
    pub signed: bool,
}

impl CType {
    pub const INT: Self = Self::signed(4);

    pub const fn signed(size: u8) -> Self {
        Self { size, signed: true }
    }

    pub const fn unsigned(size: u8) -> Self {
        Self { size, signed: false }
    }

    /// The type with this name, if it is C's own, a pointer or one of the kernel's usual typedefs.
    pub fn named(name: &str, long_size: u8) -> Option<Self> {
        if name.contains('*') {
            return Some(Self::unsigned(long_size));
        }
        let mut found = None::<Self>;
        let (mut longs, mut unsigned, mut signed) = (0, false, false);
        for word in name.split_whitespace() {
            match word {
                "const" | "volatile" => {}
                "unsigned" => unsigned = true,
                "signed" | "int" => signed = true,
                "long" => longs += 1,
                _ => found = Some(Self::one_word(word.trim_start_matches("__"), long_size)?),
            }
        }
        let base = match (found, longs) {
            (Some(found), _) => found,
            (None, 0) => (signed || unsigned).then_some(Self::INT)?,
            (None, 1) => Self::signed(long_size),
            (None, _) => Self::signed(8),
        };
        Some(Self { size: base.size, signed: (base.signed || signed) && !unsigned })
    }

    fn one_word(word: &str, long_size: u8) -> Option<Self> {
        Some(match word {
            "char" | "bool" | "_Bool" | "u8" | "uint8_t" | "u_char" => Self::unsigned(1),
            "s8" | "int8_t" => Self::signed(1),
            "u16" | "uint16_t" | "le16" | "be16" | "umode_t" | "ushort" => Self::unsigned(2),
            "short" | "s16" | "int16_t" => Self::signed(2),
            "u32" | "uint32_t" | "le32" | "be32" | "uint" | "dev_t" | "gfp_t" | "fmode_t" | "uid_t"
            | "gid_t" => Self::unsigned(4),
            "s32" | "int32_t" | "pid_t" => Self::INT,
            "u64" | "uint64_t" | "le64" | "be64" | "sector_t" => Self::unsigned(8),
            "s64" | "int64_t" | "loff_t" | "ktime_t" | "time64_t" => Self::signed(8),
            "size_t" | "ulong" | "uintptr_t" | "pgoff_t" => Self::unsigned(long_size),
            "ssize_t" | "ptrdiff_t" | "off_t" => Self::signed(long_size),
            _ => return None,
        })
    }

    /// Converts a value to this type.
    #[inline]
    pub fn wrap(self, value: u64) -> u64 {
        let spare = 64 - 8 * u32::from(self.size);
        if self.signed { ((value << spare) as i64 >> spare) as u64 } else { value << spare >> spare }
    }

    /// The type after integer promotion.
    pub fn promoted(self) -> Self {
        if self.size < 4 { Self::INT } else { self }
    }

    /// The type in which C combines two operands.
    pub fn common(self, other: Self) -> Self {
        let (a, b) = (self.promoted(), other.promoted());
        match a.size.cmp(&b.size) {
            std::cmp::Ordering::Less => b,
            std::cmp::Ordering::Greater => a,
            std::cmp::Ordering::Equal => Self { size: a.size, signed: a.signed && b.signed },
        }
    }
}
