//! The kernel's `%p` extensions that print what the pointer points to.

use std::io::Write;
use std::net::Ipv6Addr;

use super::Env;
use super::spec::{Radix, Spec, write_decimal, write_hex_bytes};
use super::text::Bitmap;
use crate::field::read_unsigned;

const AF_INET: u64 = 2;
const AF_INET6: u64 = 10;

#[derive(Clone, Copy, Debug)]
pub(super) enum Pointee {
    Ip4(Ip),
    Ip6(Ip),
    /// A `struct sockaddr`.
    Socket(Ip),
    Mac {
        separator: &'static [u8],
        reversed: bool,
    },
    Uuid {
        little_endian: bool,
        upper: bool,
    },
    /// As many bytes as the width says.
    Hex {
        separator: &'static [u8],
    },
    /// As many bits as the width says.
    Bitmap {
        list: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Ip {
    /// `%pi`: leading zeros in IPv4, no colons in IPv6.
    contiguous: bool,
    compressed: bool,
    port: bool,
    reversed: bool,
}

impl Pointee {
    /// The extension with the letters that follow `%p`.
    pub fn from_letters(letters: &[u8], big_endian: bool) -> Option<Self> {
        let has = |letter: u8| letters[1..].contains(&letter);
        Some(match letters {
            [case @ (b'I' | b'i'), family, ..] => {
                let reversed = has(b'l') || has(b'h') && !big_endian;
                let ip = Ip { contiguous: *case == b'i', compressed: has(b'c'), port: has(b'p'), reversed };
                match family {
                    b'4' => Self::Ip4(ip),
                    b'6' => Self::Ip6(ip),
                    b'S' => Self::Socket(ip),
                    _ => return None,
                }
            }
            [b'M', ..] => Self::Mac { separator: if has(b'F') { b"-" } else { b":" }, reversed: has(b'R') },
            [b'm', ..] => Self::Mac { separator: b"", reversed: has(b'R') },
            [b'U', ..] => Self::Uuid { little_endian: has(b'l') || has(b'L'), upper: has(b'B') || has(b'L') },
            b"hC" => Self::Hex { separator: b":" },
            b"hD" => Self::Hex { separator: b"-" },
            b"hN" => Self::Hex { separator: b"" },
            b"h" => Self::Hex { separator: b" " },
            [b'b', ..] => Self::Bitmap { list: has(b'l') },
            _ => return None,
        })
    }

    pub fn write(self, bytes: &[u8], spec: &Spec, env: &Env<'_>, out: &mut Vec<u8>) -> Option<()> {
        let start = out.len();
        match self {
            Self::Ip4(ip) => ip.write_v4(*bytes.first_chunk()?, out),
            Self::Ip6(ip) => ip.write_v6(*bytes.first_chunk()?, out)?,
            Self::Socket(ip) => ip.write_socket(bytes, env.origin.big_endian, out)?,
            Self::Mac { separator, reversed: false } => write_hex_bytes(bytes.get(..6)?, separator, out),
            Self::Mac { separator, .. } => write_hex_bytes(bytes.get(..6)?.iter().rev(), separator, out),
            Self::Uuid { little_endian, upper } => {
                for part in [0..4, 4..6, 6..8, 8..10, 10..16] {
                    if part.start > 0 {
                        out.push(b'-');
                    }
                    if little_endian && part.start < 8 {
                        write_hex_bytes(bytes.get(part)?.iter().rev(), b"", out);
                    } else {
                        write_hex_bytes(bytes.get(part)?, b"", out);
                    }
                }
                if upper {
                    out[start..].make_ascii_uppercase();
                }
            }
            Self::Hex { separator } => write_hex_bytes(bytes.iter().take(spec.width), separator, out),
            Self::Bitmap { list: true } => Bitmap::new(bytes, spec.width, env).write_list(out),
            Self::Bitmap { list: false } => Bitmap::new(bytes, spec.width, env).write_mask(out),
        }
        if !matches!(self, Self::Hex { .. } | Self::Bitmap { .. }) {
            spec.pad(start, out);
        }
        Some(())
    }
}

impl Ip {
    fn write_v4(self, mut octets: [u8; 4], out: &mut Vec<u8>) {
        if self.reversed {
            octets.reverse();
        }
        let spec = Spec { precision: self.contiguous.then_some(3), ..Spec::default() };
        for (index, octet) in octets.into_iter().enumerate() {
            if index > 0 {
                out.push(b'.');
            }
            spec.write_integer(octet.into(), Radix::Unsigned, out);
        }
    }

    fn write_v6(self, octets: [u8; 16], out: &mut Vec<u8>) -> Option<()> {
        if self.compressed && !self.contiguous {
            return write!(out, "{}", Ipv6Addr::from(octets)).ok();
        }
        for (index, pair) in octets.chunks(2).enumerate() {
            if index > 0 && !self.contiguous {
                out.push(b':');
            }
            write_hex_bytes(pair, b"", out);
        }
        Some(())
    }

    fn write_socket(self, bytes: &[u8], big_endian: bool, out: &mut Vec<u8>) -> Option<()> {
        match read_unsigned(bytes.get(..2)?, big_endian)? {
            AF_INET => self.write_v4(*bytes.get(4..)?.first_chunk()?, out),
            AF_INET6 => {
                out.extend(self.port.then_some(b'['));
                self.write_v6(*bytes.get(8..)?.first_chunk()?, out)?;
                out.extend(self.port.then_some(b']'));
            }
            _ => return Some(()),
        }
        if self.port {
            out.push(b':');
            write_decimal(read_unsigned(bytes.get(2..4)?, true)?, out);
        }
        Some(())
    }
}
