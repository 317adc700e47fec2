//! Applying a command line to a table.

use std::ffi::{OsStr, OsString};

use lexopt::{Arg, Parser};

use super::table::{Flag, Given, Takes};
use super::{Stop, Table, Value, suggestion};

impl<T: 'static> Table<T> {
    /// Applies the configuration files and then each flag to `options`, and returns the other arguments.
    pub fn parse(&self, options: &mut T, arguments: Vec<OsString>) -> Result<Vec<OsString>, Stop> {
        // A broken file must not stand in the way of --help.
        let (config, operands) = (self.configure(options), self.apply_flags(options, arguments)?);
        let config = config.map_err(|error| self.mistake(format!("{error:#}")))?;
        config.warn(self.command, |name| self.keys.iter().any(|key| key.name == name));
        Ok(operands)
    }

    fn apply_flags(&self, options: &mut T, arguments: Vec<OsString>) -> Result<Vec<OsString>, Stop> {
        let mut parser = Parser::from_args(arguments);
        parser.set_short_equals(false);
        let mut operands = Vec::new();
        while let Some(argument) = parser.next().map_err(|error| self.mistake(error))? {
            let (spelled, flag, negated) = match argument {
                Arg::Value(operand) => {
                    operands.push(operand);
                    if self.ends_at_operand {
                        operands.extend(parser.raw_args().map_err(|error| self.mistake(error))?);
                    }
                    continue;
                }
                Arg::Short(letter) => (format!("-{letter}"), self.by_letter(letter)?, false),
                Arg::Long(name) => {
                    let (flag, negated) = self.by_name(name)?;
                    (format!("--{name}"), flag, negated)
                }
            };
            let given = match flag.about.takes {
                Takes::Lacking => return Err(self.mistake(format!("perf has {spelled}, but dwell does not"))),
                _ if negated => Given::Negated,
                Takes::Nothing => Given::Bare,
                Takes::Value => Given::With(Value(
                    parser.value().map_err(|_| self.mistake(format!("{spelled} needs a value")))?,
                )),
                Takes::AttachedValue | Takes::FollowingValue => {
                    let following = |parser: &mut Parser| {
                        let is_value = |next: &OsStr| !next.as_encoded_bytes().starts_with(b"-");
                        (flag.about.takes == Takes::FollowingValue)
                            .then(|| parser.try_raw_args()?.next_if(is_value))?
                    };
                    let value = parser.optional_value().or_else(|| following(&mut parser));
                    value.map_or(Given::Bare, |value| Given::With(Value(value)))
                }
            };
            let subject = match &given {
                Given::With(value) => format!("{spelled} '{}'", value.0.display()),
                Given::Bare | Given::Negated => spelled,
            };
            (flag.apply)(options, given).map_err(|error| self.mistake(format!("{subject}: {error:#}")))?;
        }
        Ok(operands)
    }

    /// As [`Self::parse`], for a command that takes nothing but flags.
    pub fn parse_flags(&self, options: &mut T, arguments: Vec<OsString>) -> Result<(), Stop> {
        match self.parse(options, arguments)?.first() {
            Some(operand) => Err(self.mistake(format!("unexpected argument '{}'", operand.display()))),
            None => Ok(()),
        }
    }

    /// An error about this command's line.
    pub fn mistake(&self, message: impl std::fmt::Display) -> Stop {
        Stop::Mistake(if self.command.is_empty() {
            message.to_string()
        } else {
            format!("{}: {message}", self.command)
        })
    }

    fn by_letter(&self, letter: char) -> Result<&Flag<T>, Stop> {
        self.flags.iter().find(|flag| flag.about.short == Some(letter)).ok_or_else(|| match letter {
            'h' => Stop::Help(self.help()),
            _ => self.mistake(format!("unknown flag '-{letter}'; --help lists the flags")),
        })
    }

    /// The flag that `name` spells or begins, and whether that spelling turns it off.
    fn by_name(&self, name: &str) -> Result<(&Flag<T>, bool), Stop> {
        if name == "help" {
            return Err(Stop::Help(self.help()));
        }
        let named = || self.flags.iter().filter_map(|flag| Some((flag.about.long?, flag)));
        let opposite =
            |long: &str| long.strip_prefix("no-").map_or_else(|| format!("no-{long}"), str::to_owned);
        let plain = named().map(|(long, flag)| (long.to_owned(), flag, false));
        let negations =
            named().filter(|(_, flag)| flag.negatable).map(|(long, flag)| (opposite(long), flag, true));
        let spellings: Vec<_> = plain.chain(negations).collect();
        let begun: Vec<_> = spellings.iter().filter(|(spelling, ..)| spelling.starts_with(name)).collect();
        match (begun.iter().find(|(spelling, ..)| spelling == name), begun.as_slice()) {
            (Some(&&(_, flag, negated)), _) | (None, &[&(_, flag, negated)]) => Ok((flag, negated)),
            (None, []) => {
                let ours = spellings.iter().filter(|(_, flag, _)| flag.about.takes != Takes::Lacking);
                let hint = suggestion(name, ours.map(|(spelling, ..)| spelling.as_str()), "--");
                Err(self.mistake(format!("unknown flag '--{name}'{hint}")))
            }
            (None, [first, second, ..]) => {
                Err(self
                    .mistake(format!("'--{name}' is ambiguous: it could be --{} or --{}", first.0, second.0)))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::set;
    use super::*;

    #[derive(Debug, Default, PartialEq)]
    struct Options {
        children: bool,
        no_inherit: bool,
        count: Option<u64>,
        level: Option<u32>,
        graph: Option<String>,
    }

    fn parse(line: &str) -> Result<(Options, Vec<OsString>), String> {
        let counting = Table::<Option<u64>>::shared()
            .value("-c --count N", "", |count, value| set(count, value.parse::<u64>()?))
            .negated(|count| *count = None);
        let table = Table::<Options>::new("try", "", "")
            .switch("-k --children", "", |options, on| options.children = on)
            .switch("-i --no-inherit", "", |options, on| options.no_inherit = on)
            .include(counting, |options| &mut options.count)
            .attached("-z --level N", "", |options, value| {
                set(&mut options.level, value.map_or(Ok(1), Value::parse)?)
            })
            .following("-g --graph HOW", "", |options, value| {
                set(&mut options.graph, value.map_or(Ok("default".to_owned()), Value::parse)?)
            })
            .lacking("-S --snapshot, --grain")
            .ends_at_operand();
        let mut options = Options::default();
        let operands = table.parse(&mut options, line.split(' ').map(OsString::from).collect());
        operands.map(|operands| (options, operands)).map_err(|stop| stop.to_string())
    }

    #[test]
    fn letters_bundle_and_take_values() {
        let (options, operands) = parse("-kic5 -z3 -g flat ls -c").unwrap();
        let graph = Some("flat".to_owned());
        assert_eq!(
            options,
            Options { children: true, no_inherit: true, count: Some(5), level: Some(3), graph }
        );
        assert_eq!(operands, ["ls", "-c"]);
    }

    #[test]
    fn optional_values_are_only_taken_where_perf_takes_them() {
        let (options, operands) = parse("-g -z 3").unwrap();
        assert_eq!((options.graph.unwrap().as_str(), options.level), ("default", Some(1)));
        assert_eq!(operands, ["3"]);
    }

    #[test]
    fn names_may_be_cut_and_negated() {
        assert_eq!(
            parse("--chi --no-ch --no-inh --inherit --cou=4 --no-count").unwrap().0,
            Options::default()
        );
    }

    #[test]
    fn mistakes_are_named() {
        for (line, message) in [
            ("--childern", "try: unknown flag '--childern'; did you mean '--children'?"),
            ("--gra", "try: '--gra' is ambiguous: it could be --graph or --grain"),
            ("-S", "try: perf has -S, but dwell does not"),
            ("--count", "try: --count needs a value"),
            ("-c 1x", "try: -c '1x': invalid digit found in string"),
            ("--children=1", "try: unexpected argument for option '--children': \"1\""),
        ] {
            assert_eq!(parse(line).unwrap_err(), message);
        }
    }
}
