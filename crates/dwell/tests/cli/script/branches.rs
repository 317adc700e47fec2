//! The instructions between branches. No test machine records branches, so they are made up.

use dwell_format::attr::kind;
use dwell_format::{Attr, BranchSampleType, Branches, Sample, SampleType, Task, Words};

use super::assert_same;
use super::scene::{PARENT, begin};
use crate::support::{MadeUp, Sandbox};

const PROGRAM: &str = "
    .type _start, @function
_start:
    jmp 1f      # 0
1:  call twice  # 2
    nop         # 7
    ret         # 8
    .size _start, . - _start
    .type twice, @function
twice:
    dec %edi    # 9
    jnz twice   # 11
    ret         # 13
    .size twice, . - twice
";
const START: u64 = 0x401000;
const PREDICTED: u64 = 2;
const MISPREDICTED: u64 = 1;

/// From, to and flags, the oldest first. A count of cycles begins at bit 4.
const PATH: [[u64; 3]; 4] = [
    [0, 2, PREDICTED],
    [2, 9, MISPREDICTED | 3 << 4],
    [11, 9, PREDICTED | 7 << 4],
    [13, 7, PREDICTED | 2 << 4],
];

fn sandbox_with(samples: &[(u64, &[[u64; 3]])]) -> Sandbox {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("path.s"), PROGRAM).unwrap();
    sandbox.run(&format!("gcc -g -nostdlib -static -Wl,-Ttext={START:#x},-e{START:#x} path.s -o path"));
    let sample_type = SampleType::IP | SampleType::TID | SampleType::TIME | SampleType::BRANCH_STACK;
    let attr =
        Attr { sample_type, branch_sample_type: BranchSampleType::ANY, ..Attr::new(kind::HARDWARE, 0) };
    let mut recording = MadeUp::of_event("cycles", attr);
    begin(&mut recording, PARENT, b"path", sandbox.path("path").as_os_str().as_encoded_bytes(), START);
    for &(ip, path) in samples {
        let words =
            Words::pack(path.iter().rev().flat_map(|&[from, to, flags]| [START + from, START + to, flags]));
        let branches = Branches { entries: Words(&words), ..Branches::default() };
        recording.add(Sample { task: PARENT, ip: START + ip, branches, ..Sample::default() });
    }
    recording.save(&sandbox.path("perf.data"));
    sandbox
}

#[test]
fn the_path_to_a_sample_is_shown_as_perf_does_it() {
    need!(reference_perf);
    let sandbox = sandbox_with(&[(8, &PATH), (11, &PATH[..3]), (13, &PATH[..2]), (8, &PATH[..1]), (2, &[])]);
    for flags in
        ["-F ip,brstackinsn", "-F ip,sym,brstackinsnlen,insn", "-F brstacksym,brstackinsn --max-blocks 2"]
    {
        assert_same(&sandbox, flags);
    }
}

#[test]
fn a_branch_from_the_middle_of_an_instruction_is_called_a_mismatch() {
    let text =
        sandbox_with(&[(9, &[[0, 2, PREDICTED], [3, 9, PREDICTED]])]).run("dwell script -F brstackinsn").out;
    assert!(
        text.contains("insn: e8 02 00 00 00 \n\tmismatch of LBR data and executable\n\ttwice:\n"),
        "{text}"
    );
}

#[test]
fn a_report_of_branches_has_its_rows_when_it_needs_stacks_too() {
    let (sandbox, entries) = (Sandbox::new(), Words::pack([0x10, 0x20, 0]));
    let branches = Branches { entries: Words(&entries), ..Branches::default() };
    MadeUp::with_fields(SampleType::IP | SampleType::TID | SampleType::BRANCH_STACK)
        .add(Sample { task: Task::new(1, 1), branches, ..Sample::default() })
        .save(&sandbox.path("perf.data"));
    let rows = sandbox.run("dwell report -q -b --ignore-callees nothing").out;
    assert!(rows.contains("100.00%") && rows == sandbox.run("dwell report -q -b").out, "{rows}");
}
