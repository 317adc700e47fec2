//! The functions and names that a print format may use.

use std::sync::Arc;

use super::ctype::CType;
use super::number::{Number, Operator};
use super::parser::Parser;
use super::text::Text;
use super::value::Value;
use super::{Compiled, TableKind, ValueTable};

/// Some enumerators reach a format as names. These ones have had one value in every kernel.
pub(super) fn enumerator(name: &str) -> Value {
    Value::Number(Number::int(match name {
        "NULL" | "false" | "HI_SOFTIRQ" | "HRTIMER_NORESTART" | "VMSCAN_THROTTLE_WRITEBACK" => 0,
        "true" | "TIMER_SOFTIRQ" | "HRTIMER_RESTART" | "VMSCAN_THROTTLE_ISOLATED" => 1,
        "NET_TX_SOFTIRQ" | "VMSCAN_THROTTLE_NOPROGRESS" => 2,
        "NET_RX_SOFTIRQ" | "VMSCAN_THROTTLE_CONGESTED" | "VMA_SHARED_BIT" => 3,
        "BLOCK_SOFTIRQ" => 4,
        "BLOCK_IOPOLL_SOFTIRQ" | "IRQ_POLL_SOFTIRQ" => 5,
        "TASKLET_SOFTIRQ" => 6,
        "SCHED_SOFTIRQ" => 7,
        "HRTIMER_SOFTIRQ" => 8,
        "RCU_SOFTIRQ" => 9,
        _ => return Value::Unknown(name.into()),
    }))
}

impl Parser<'_> {
    /// Parses a call after its opening parenthesis.
    pub(super) fn call(&mut self, name: &str) -> Compiled<Value> {
        let value = match name.strip_prefix("__get_") {
            Some(what) => self.accessor(what.trim_start_matches("rel_"))?,
            None if name.starts_with("__print_") => Value::Text(self.printer(name)?),
            None => Value::Number(self.arithmetic(name)?),
        };
        self.expect(")").map(|()| value)
    }

    fn accessor(&mut self, what: &str) -> Compiled<Value> {
        let place = self.field()?.place();
        Ok(match what {
            "str" | "dynamic_array" | "sockaddr" => Value::Array(place),
            "dynamic_array_len" => Value::Number(Number::length(place)),
            "bitmask" => Value::Text(Text::Bitmask(place)),
            "cpumask" => Value::Text(Text::BitList(place)),
            _ => return Err(format!("only the kernel has __get_{what}()")),
        })
    }

    fn printer(&mut self, name: &str) -> Compiled<Text> {
        Ok(match name {
            "__print_flags" | "__print_flags_u64" => {
                let value = self.expression()?.number()?;
                let Value::Text(Text::Literal(delimiter)) = self.next_argument()? else {
                    return Err("the delimiter of flags is not a string".into());
                };
                self.table(value, TableKind::Flags { delimiter: String::from_utf8_lossy(&delimiter).into() })?
            }
            "__print_symbolic" | "__print_symbolic_u64" => {
                let value = self.expression()?.number()?;
                self.table(value, TableKind::Symbols)?
            }
            "__print_hex" | "__print_hex_str" => Text::Hex {
                array: self.expression()?.array()?,
                length: self.next_argument()?.number()?,
                separator: if name == "__print_hex" { b" " } else { b"" },
            },
            "__print_array" => Text::Array {
                array: self.expression()?.array()?,
                count: self.next_argument()?.number()?,
                element_size: self.next_argument()?.number()?,
            },
            "__print_dynamic_array" => Text::Array {
                array: self.field()?.place(),
                count: Number::int(i32::MAX),
                element_size: self.next_argument()?.number()?,
            },
            _ => return Err(format!("only the kernel has {name}()")),
        })
    }

    fn arithmetic(&mut self, name: &str) -> Compiled<Number> {
        let swapped = name.strip_prefix("__builtin_bswap").or_else(|| name.strip_prefix("__fswab"));
        Ok(match (name, swapped) {
            (_, Some("16")) => self.expression()?.number()?.swap_bytes(2),
            (_, Some("32")) => self.expression()?.number()?.swap_bytes(4),
            (_, Some("64")) => self.expression()?.number()?.swap_bytes(8),
            ("__builtin_constant_p", _) => {
                Number::int(self.expression()?.number()?.as_constant().is_some().into())
            }
            ("__builtin_expect", _) => {
                let value = self.expression()?.number()?;
                self.next_argument().map(|_| value)?
            }
            ("div_u64" | "div64_u64", _) => {
                let dividend = self.expression()?.number()?.cast(CType::unsigned(8));
                dividend.binary(Operator::Divide, self.next_argument()?.number()?)
            }
            _ => return Err(format!("only the kernel has {name}()")),
        })
    }

    fn next_argument(&mut self) -> Compiled<Value> {
        self.expect(",")?;
        self.expression()
    }

    /// Parses `, { value, "name" }` as often as it comes.
    fn table(&mut self, value: Number, kind: TableKind) -> Compiled<Text> {
        let mut entries = Vec::new();
        while self.eat(",") && self.eat("{") {
            if !self.at("}") {
                // An entry with no known value leaves that value a number; one with no name ends a table.
                if let (Value::Number(key), Value::Text(Text::Literal(name))) =
                    (self.expression()?, self.next_argument()?)
                {
                    let key = key.as_constant().ok_or("a table's value is not constant")?;
                    entries.push((key, String::from_utf8_lossy(&name).into_owned()));
                }
                self.eat(",");
            }
            self.expect("}")?;
        }
        let field =
            value.first_field().and_then(|place| self.fields.iter().find(|field| field.place() == *place));
        let mask = CType::unsigned(value.ctype.promoted().size).wrap(u64::MAX);
        let table =
            Arc::new(ValueTable { field: field.map(|field| field.name.clone()), kind, entries, mask });
        self.tables.push(table.clone());
        Ok(Text::Table(value, table))
    }
}
