//! The off-CPU samples of a recording, as some program's `script` command prints them.

use crate::support::Sandbox;

/// Summed samples have times from this second on.
const SUMMED_SECOND: u64 = 0xffff_ffff_0000_0000 / 1_000_000_000;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wait {
    pub comm: String,
    pub pid: u32,
    pub tid: u32,
    pub is_timed: bool,
    pub nanoseconds: u64,
    pub kernel: Vec<String>,
    pub user: Vec<String>,
}

impl Wait {
    pub fn is_under(&self, function: &str) -> bool {
        self.user.iter().any(|frame| frame == function)
    }
}

#[derive(Debug)]
pub struct Profile(pub Vec<Wait>);

impl Profile {
    /// `perf.data`, as dwell reads it.
    pub fn read(sandbox: &Sandbox) -> Self {
        Self::read_with(sandbox, "dwell script")
    }

    pub fn read_with(sandbox: &Sandbox, script: &str) -> Self {
        let run = sandbox.run(&format!("{script} --no-inline -F comm,pid,tid,time,period,event,ip,sym"));
        assert!(!run.err.contains("out of order"), "{}", run.err);
        let mut waits = Vec::new();
        let mut is_off_cpu = false;
        for line in run.out.lines().filter(|line| !line.is_empty()) {
            if let Some(frame) = line.strip_prefix('\t') {
                let (address, name) = frame.trim_start().split_once(' ').unwrap();
                if let Some(Wait { kernel, user, .. }) = waits.last_mut().filter(|_| is_off_cpu) {
                    let is_kernel = u64::from_str_radix(address, 16).unwrap() >> 63 == 1;
                    if is_kernel { kernel } else { user }.push(name.to_owned());
                }
            } else {
                let heading = line.split_once(" offcpu-time").map(|(heading, _)| heading);
                is_off_cpu = heading.is_some();
                waits.extend(heading.map(parse_heading));
            }
        }
        Self(waits)
    }

    pub fn of(&self, tid: u32) -> impl Iterator<Item = &Wait> {
        self.0.iter().filter(move |wait| wait.tid == tid)
    }

    pub fn total(&self, tid: u32) -> u64 {
        self.of(tid).map(|wait| wait.nanoseconds).sum()
    }

    /// The time of a thread's waits that have all of `functions` among their callers.
    pub fn under(&self, tid: u32, functions: &[&str]) -> u64 {
        let waits = self.of(tid).filter(|wait| functions.iter().all(|function| wait.is_under(function)));
        waits.map(|wait| wait.nanoseconds).sum()
    }
}

fn parse_heading(heading: &str) -> Wait {
    let words: Vec<_> = heading.split_whitespace().collect();
    let [comm @ .., task, time, period] = &words[..] else { panic!("not a sample: {heading}") };
    let (pid, tid) = task.split_once('/').unwrap();
    let second: u64 = time.split_once('.').unwrap().0.parse().unwrap();
    Wait {
        comm: comm.join(" "),
        pid: pid.parse::<i32>().unwrap() as u32,
        tid: tid.parse::<i32>().unwrap() as u32,
        is_timed: second < SUMMED_SECOND,
        nanoseconds: period.parse().unwrap(),
        kernel: Vec::new(),
        user: Vec::new(),
    }
}
