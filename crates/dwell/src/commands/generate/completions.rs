//! Scripts that complete commands and flags.
//!
//! Each first works out which command the line has, as in `dwell data repair`, and then offers that one's words.

use super::Topic;
use crate::options::{About, Takes};

/// Whether the value of a flag is looked for among files.
fn takes_path(flag: &About) -> bool {
    ["FILE", "DIR", "PROGRAM", "OUT"].iter().any(|word| flag.placeholder.contains(word))
}

/// Whether the first operand is a program to run.
fn runs_program(topic: &Topic) -> bool {
    topic.help.usage.contains("[COMMAND [ARGUMENTS]]")
}

/// As a word of a POSIX shell or of fish.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn joined(words: impl Iterator<Item = String>, gap: &str) -> String {
    Vec::from_iter(words).join(gap)
}

/// The names of all commands, as the patterns of a `case`.
fn patterns(topics: &[Topic], gap: &str) -> String {
    joined(topics[1..].iter().map(|topic| quoted(&topic.help.name(" "))), gap)
}

pub(super) fn bash(topics: &[Topic]) -> String {
    let case = |topic: &Topic| {
        let flags = || topic.help.flags.iter();
        let is_bare_value = |flag: &&About| flag.takes == Takes::Value && !takes_path(flag);
        format!(
            "    {}) verbs='{}' flags='{}' valued='{}' ;;",
            quoted(&topic.help.name(" ")),
            joined(topic.followers(topics).map(|(word, _)| word.into()), " "),
            joined(flags().flat_map(About::names), " "),
            joined(flags().filter(is_bare_value).flat_map(About::names), " "),
        )
    };
    let (commands, cases) = (patterns(topics, " | "), joined(topics.iter().map(case), "\n"));
    format!(
        r#"# shellcheck shell=bash
_dwell() {{
  local command=dwell word verbs flags valued current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}}
  COMPREPLY=()
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    case "$command $word" in
    {commands}) command+=" $word" ;;
    *' --') return ;;
    esac
  done
  case $command in
{cases}
  esac
  if [[ " $valued " == *" $previous "* ]]; then
    compopt +o default +o bashdefault 2>/dev/null
  elif [[ $current == -* ]]; then
    mapfile -t COMPREPLY < <(compgen -W "$flags" -- "$current")
  elif [[ $command == dwell || $command == *" $previous" ]]; then
    mapfile -t COMPREPLY < <(compgen -W "$verbs" -- "$current")
  fi
}}
complete -o default -o bashdefault -F _dwell dwell
"#
    )
}

pub(super) fn zsh(topics: &[Topic]) -> String {
    let escaped = |text: &str| text.replace('[', r"\[").replace(']', r"\]").replace(':', r"\:");
    let specs = |flag: &About| {
        let About { takes, placeholder, help, .. } = *flag;
        let action = if takes_path(flag) { "_files" } else { " " };
        flag.names().map(move |name| {
            let (is_long, value) = (name.starts_with("--"), format!("{}:{action}", escaped(placeholder)));
            let (joint, value) = match takes {
                Takes::Value => (if is_long { "=" } else { "+" }, format!(":{value}")),
                Takes::FollowingValue => (if is_long { "=" } else { "+" }, format!("::{value}")),
                Takes::AttachedValue => (if is_long { "=-" } else { "-" }, format!("::{value}")),
                Takes::Nothing | Takes::Lacking => ("", String::new()),
            };
            quoted(&format!("*{name}{joint}[{}]{value}", escaped(help)))
        })
    };
    let case = |topic: &Topic| {
        let verbs = topic.followers(topics).map(|(word, it)| quoted(&format!("{word}:{}", it.brief)));
        let operands = if runs_program(topic) { "'*::command:_normal'" } else { "'*:file:_files'" };
        format!(
            "{})\n  verbs=({})\n  specs=(\n    {}\n    {}\n  ) ;;",
            quoted(&topic.help.name(" ")),
            joined(verbs, " "),
            joined(topic.help.flags.iter().flat_map(specs), "\n    "),
            if topic.help.usage.contains(" COMMAND") || topic.help.usage.starts_with("COMMAND") {
                ""
            } else {
                operands
            },
        )
    };
    let (commands, cases) = (patterns(topics, " | "), joined(topics.iter().map(case), "\n"));
    format!(
        r#"#compdef dwell
local command=dwell at last=1 verbs specs
for ((at = 2; at < CURRENT; at++)); do
  case "$command $words[at]" in
  {commands}) command+=" $words[at]" last=$at ;;
  *' --') break ;;
  esac
done
shift $((last - 1)) words
((CURRENT -= last - 1))
case $command in
{cases}
esac
if ((CURRENT == 2)) && [[ $PREFIX != -* ]] && _describe command verbs; then
  return
fi
_arguments -s -S : $specs
"#
    )
}

pub(super) fn fish(topics: &[Topic]) -> String {
    let lines = |topic: &Topic| {
        let start = format!("complete -c dwell -n '__dwell_is {}'", topic.help.name(" "));
        let verbs =
            topic.followers(topics).map(|(word, it)| format!("{start} -f -a {word} -d {}", quoted(it.brief)));
        let flags = topic.help.flags.iter().map(|flag| {
            let short = flag.short.map(|short| format!(" -s {short}")).unwrap_or_default();
            let long = flag.long.map(|long| format!(" -l {long}")).unwrap_or_default();
            let value = match flag.takes {
                Takes::Value if takes_path(flag) => " -r -F",
                Takes::Value => " -x",
                _ => "",
            };
            format!("{start}{short}{long}{value} -d {}", quoted(flag.help))
        });
        joined(verbs.chain(flags), "\n")
    };
    let (commands, lines) = (patterns(topics, " "), joined(topics.iter().map(lines), "\n"));
    format!(
        r#"function __dwell_is
    set -l command dwell
    for word in (commandline -opc)[2..]
        test "$word" = --; and return 1
        contains -- "$command $word" {commands}; and set command "$command $word"
    end
    test "$command" = "$argv"
end
{lines}
"#
    )
}
