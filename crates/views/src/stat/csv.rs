//! Counts as separated fields.

use dwell_analysis::counts::{Row, Scope};

use super::{Page, Stamp, caption, count_text, known_measures, measure_text, scope_heading, seconds};
use crate::plain::{Plain, put};

pub(super) fn write(out: &mut Vec<u8>, page: &Page, separator: &str, is_first: bool) {
    let csv = Csv { page, separator, has_cgroups: page.has_cgroups() };
    if page.style.metrics_only {
        csv.write_metrics(out, is_first);
    } else {
        page.sheet.rows.iter().for_each(|row| csv.write_row(out, row));
    }
}

struct Csv<'a> {
    page: &'a Page<'a>,
    separator: &'a str,
    has_cgroups: bool,
}

impl Csv<'_> {
    /// Each metric after the first gets a line of its own, with the event's fields empty.
    fn write_row(&self, out: &mut Vec<u8>, row: &Row) {
        let lead = self.lead(row);
        let mut event = vec![count_text(row), self.quoted(&row.label.unit), self.quoted(&row.label.name)];
        event.extend(self.cgroup(row));
        event.extend(self.page.is_repeated().then(|| format!("{:.2}%", row.deviation)));
        event.extend([row.running.0.to_string(), format!("{:.2}", row.coverage())]);
        let mut metrics =
            known_measures(row).map(|(it, value)| [measure_text(it, value), self.quoted(caption(it))]);
        self.write_line(out, &[&lead, &event, &metrics.next().unwrap_or_default()]);
        event.fill(String::new());
        metrics.for_each(|metric| self.write_line(out, &[&lead, &event, &metric]));
    }

    /// As in perf, a separator ends each line.
    fn write_metrics(&self, out: &mut Vec<u8>, with_heading: bool) {
        let (headings, lines) = self.page.metric_table();
        let aggregation = self.page.sheet.aggregation;
        let end = [String::new()];
        if with_heading {
            let lead = [
                matches!(self.page.stamp, Stamp::Time(_)).then_some("time"),
                scope_heading(aggregation),
                aggregation.is_of_cpu_sets().then_some("ctrs"),
                self.has_cgroups.then_some("cgroup"),
            ];
            let names = lead.into_iter().flatten().chain(headings.iter().map(String::as_str));
            self.write_line(out, &[&names.map(|name| self.quoted(name)).collect::<Vec<_>>(), &end]);
        }
        for line in lines {
            let values = line.values.into_iter().map(Option::unwrap_or_default);
            let fields: Vec<_> = self.cgroup(line.first).into_iter().chain(values).collect();
            self.write_line(out, &[&self.lead(line.first), &fields, &end]);
        }
    }

    fn write_line(&self, out: &mut Vec<u8>, parts: &[&[String]]) {
        put!(out, "{}\n", parts.concat().join(self.separator));
    }

    /// The fields before the count.
    fn lead(&self, row: &Row) -> Vec<String> {
        let mut fields = match self.page.stamp {
            Stamp::Absent => Vec::new(),
            Stamp::Time(time) => vec![seconds(time)],
            Stamp::Summary => vec!["summary".into()],
        };
        match &row.scope {
            Scope::All => {}
            Scope::Thread { tid, name } => fields.push(self.quoted(format!("{}-{tid}", Plain(name)))),
            scope @ Scope::Cpu(_) => fields.push(scope.to_string()),
            scope => fields.extend([self.quoted(scope.to_string()), row.counters.to_string()]),
        }
        fields
    }

    fn cgroup(&self, row: &Row) -> Option<String> {
        self.has_cgroups.then(|| self.quoted(row.label.cgroup.as_deref().unwrap_or_default()))
    }

    /// A name as one field on one line, quoted as RFC 4180 says if it has to be.
    fn quoted(&self, name: impl AsRef<[u8]>) -> String {
        let text = Plain(name).to_string();
        if text.contains('"') || text.contains(self.separator) {
            format!("\"{}\"", text.replace('"', "\"\""))
        } else {
            text
        }
    }
}
