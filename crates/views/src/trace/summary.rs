//! The tables of `trace -s`.

use dwell_analysis::syscalls::{Calling, Cause, Sum, Summary};
use dwell_replay::Tables;
use dwell_tracepoint::syscalls::errno_name;

use super::milliseconds;
use crate::plain::{Plain, put};

const HEADING: &str = "
   syscall            calls  errors  total       min       avg       max       stddev    p50       p99
                                     (msec)    (msec)    (msec)    (msec)        (%)    (msec)    (msec)
   --------------- --------  ------ -------- --------- --------- ---------     ------ --------- ---------
";
const SITES_HEADING: &str = "
   syscall            calls  errors  total       min       avg       max       stddev    p50       p99     share  file, call site
                                     (msec)    (msec)    (msec)    (msec)        (%)    (msec)    (msec)    (%)
   --------------- --------  ------ -------- --------- --------- ---------     ------ --------- --------- ------  ---------------
";

/// Writes summaries.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    /// The most rows in a table.
    pub limit: usize,
    /// Whether each row has its errnos under it.
    pub errnos: bool,
}

impl Rows {
    /// Appends a table for each thread. As in perf, a call counts as two events.
    pub fn by_thread(&self, summary: &Summary, out: &mut Vec<u8>) {
        put!(out, "\n Summary of events:\n\n");
        let threads = summary.threads();
        let all: u64 = threads.iter().map(|(.., calling)| calling.calls()).sum();
        for (task, comm, calling) in threads {
            let (events, percent) = (2 * calling.calls(), 100.0 * calling.calls() as f64 / all as f64);
            put!(out, " {} ({}), {events} events, {percent:.1}%\n", Plain(comm), task.tid.0);
            self.table(calling, out);
        }
    }

    /// Appends one table for all threads.
    pub fn in_total(&self, summary: &Summary, out: &mut Vec<u8>) {
        let total = summary.total();
        put!(out, "\n Summary of events:\n\n total, {} events\n", 2 * total.calls());
        self.table(&total, out);
    }

    /// Appends the table of causes.
    pub fn by_site(&self, rows: &[(Cause, Sum)], tables: &Tables, out: &mut Vec<u8>) {
        let all: f64 = rows.iter().map(|(_, sum)| sum.whole().total.0 as f64).sum();
        put!(out, "\n Summary by call site:\n{SITES_HEADING}");
        for (Cause { name, file, site }, sum) in rows.iter().take(self.limit) {
            put!(out, "   {name:<15}");
            figures(sum, out);
            let function = site.function.as_deref().unwrap_or(b"[unknown]");
            let dso = site.dso.and_then(|dso| tables.dso(dso).path.rsplit(|&byte| byte == b'/').next());
            put!(out, " {:5.1}%  ", 100.0 * sum.whole().total.0 as f64 / all.max(1.0));
            put!(out, "{}, ", Plain(if file.is_empty() { &b"-"[..] } else { file }));
            put!(out, "{} ({})", Plain(function), Plain(dso.unwrap_or(b"[unknown]")));
            self.end_row(sum, out);
        }
        put!(out, "\n");
    }

    fn table(&self, calling: &Calling, out: &mut Vec<u8>) {
        put!(out, "{HEADING}");
        for (name, sum) in calling.rows().into_iter().take(self.limit) {
            put!(out, "   {name:<15}");
            figures(sum, out);
            self.end_row(sum, out);
        }
        put!(out, "\n\n");
    }

    fn end_row(&self, sum: &Sum, out: &mut Vec<u8>) {
        out.push(b'\n');
        for (errno, calls) in sum.errnos().filter(|_| self.errnos) {
            let name = errno_name(errno.into()).map_or_else(|| errno.to_string(), str::to_owned);
            put!(out, "\t\t\t\t{name}: {calls}\n");
        }
    }
}

fn figures(sum: &Sum, out: &mut Vec<u8>) {
    let (whole, errors) = (sum.whole(), sum.errnos().map(|(_, calls)| calls).sum::<u64>());
    put!(out, " {:8} {errors:6}", whole.calls);
    for time in [whole.total, whole.shortest, whole.mean(), whole.longest] {
        put!(out, " {:>9}", milliseconds(time));
    }
    put!(out, " {:9.2}%", 100.0 * whole.relative_error());
    put!(out, " {:>9} {:>9}", milliseconds(sum.percentile(50)), milliseconds(sum.percentile(99)));
}
