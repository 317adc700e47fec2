//! A command's page, in the `man` macros.

use super::Topic;

pub(super) fn page(topic: &Topic, all: &[Topic]) -> String {
    let Topic { brief, help } = topic;
    let name = roff(&help.name("-"));
    let mut lines = vec![
        format!(
            ".TH {} 1 \"\" \"dwell {}\"\n.nh\n.ad l",
            help.name("-").to_uppercase(),
            env!("CARGO_PKG_VERSION")
        ),
        format!(".SH NAME\n{name} \\- {}", roff(brief)),
        format!(".SH SYNOPSIS\n\\fB{}\\fR {}", roff(&help.name(" ")), roff(help.usage)),
        // Any later paragraph lists the commands that follow.
        format!(".SH DESCRIPTION\n{}", roff(help.summary.split("\n\n").next().unwrap_or_default())),
    ];
    let mut section = |title: &str, items: Vec<String>| {
        lines.extend((!items.is_empty()).then(|| format!(".SH {title}\n{}", items.join("\n"))));
    };
    let item = |term: &str, text: &str| format!(".TP\n\\fB{}\\fR\n{}", roff(term), roff(text));
    let followers = topic.followers(all).map(|(_, it)| item(&format!("{}(1)", it.help.name("-")), it.brief));
    section("COMMANDS", followers.collect());
    section("FLAGS", help.flags.iter().map(|flag| item(&flag.spelling(), flag.help)).collect());
    let keys = (!help.keys.is_empty()).then(|| roff(&help.keys.join(", ")));
    let files = |keys| format!("These keys of /etc/perfconfig and \\(ti/.perfconfig set defaults: {keys}.");
    section("CONFIGURATION", Vec::from_iter(keys.map(files)));
    let overview = if help.command.is_empty() { "" } else { "\\fBdwell\\fR(1). " };
    section("SEE ALSO", vec![format!("{overview}The manual is installed in share/doc/dwell.")]);
    lines.join("\n") + "\n"
}

/// Text in which nothing is a request or an escape, and dashes and quotes can be pasted into a shell.
fn roff(text: &str) -> String {
    let escapes = [('\\', "\\e"), ('-', "\\-"), ('\'', "\\(aq"), ('`', "\\(ga"), ('~', "\\(ti")];
    let text = escapes.iter().fold(text.to_owned(), |text, (plain, escape)| text.replace(*plain, escape));
    Vec::from_iter(
        text.lines().map(|line| format!("{}{line}", if line.starts_with('.') { "\\&" } else { "" })),
    )
    .join("\n")
}
