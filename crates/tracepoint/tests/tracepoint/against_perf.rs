//! Every tracepoint of this kernel, printed by us and by the reference perf.
//!
//! Few tracepoints can be made to fire, so the payloads are made up and handed to perf in a
//! recording. Their numbers are small and positive: perf ignores C's rules for signs.

use std::path::Path;
use std::process::Command;

use dwell_format::attr::kind;
use dwell_format::{Attr, SampleType};
use dwell_tracepoint::{Field, Format, Layout, TableKind, TracingData, tracing_data};

use crate::support::{self, Random, printed};

/// The thread id of every sample, which starts each one's text.
const MARK: u32 = 7654321;

/// Tracepoints, by the start of their names, whose text perf gets wrong.
const PERF_IS_WRONG: &[(&[&str], &str)] = &[
    (
        &["btrfs_ordered_extent_", "btrfs_writepage_fixup_", "mm_vmscan_throttled", "dax_", "writeback_s"],
        "takes names that only the kernel knows as 0",
    ),
    (&["mm_page_alloc_extfrag", "raid56_", "kvm_nested_vmenter"], "groups operators unlike C"),
    (&["devres_log", "ext4_error", "suspend_resume", "rcu_", "wbt_step"], "prints a pointer's bytes for %s"),
    (&["sched_skip_cpuset_numa"], "prints %*pbl as a pointer"),
    (&["tcp_ao_", "tcp_hash_"], "prints %c as >c<"),
    (&["timer_start", "xfs_exch"], "prints flags that are not set"),
];

fn scalar(format: &Format, field: &Field, random: &mut Random, limit: usize) -> u64 {
    let symbols = format.value_table(&field.name).filter(|table| table.kind == TableKind::Symbols);
    let mut named: Vec<u64> = symbols.iter().flat_map(|table| &table.entries).map(|entry| entry.0).collect();
    named.retain(|value| (1..128).contains(value));
    match field.type_name.as_str() {
        _ if field.is_pointer() => 0xffff_8880_0000_1000 + random.below(limit) as u64,
        "bool" => random.below(2) as u64,
        _ if !named.is_empty() => named[random.below(named.len())],
        _ => 1 + random.below(limit) as u64,
    }
}

fn payload(format: &Format, random: &mut Random, limit: usize) -> Vec<u8> {
    let end = format.fields.iter().map(|field| field.offset + field.size).max().unwrap();
    let mut raw = vec![0; end];
    raw[..2].copy_from_slice(&(format.id as u16).to_ne_bytes());
    for field in format.own_fields() {
        let mut array = |size: usize| -> Vec<u8> {
            let mut bytes: Vec<u8> = (0..size).map(|_| b'a' + random.below(26) as u8).collect();
            if field.is_string() {
                bytes[size.min(12) - 1..].fill(0);
            } else if field.element_size == 1 && size >= 28 {
                // It may be a socket address, which needs a real family.
                bytes[..2].copy_from_slice(&[2u16, 10][random.below(2)].to_ne_bytes());
            }
            bytes
        };
        let bytes = match field.layout {
            Layout::Scalar => scalar(format, field, random, limit).to_le_bytes()[..field.size].to_vec(),
            Layout::Array if field.size == 0 => {
                raw.extend(array(64));
                continue;
            }
            Layout::Array => array(field.size),
            Layout::DataLoc | Layout::RelLoc => {
                let base = if field.layout == Layout::RelLoc { field.offset + 4 } else { 0 };
                let descriptor = (64 << 16 | (raw.len() - base)) as u32;
                raw.extend(array(64));
                descriptor.to_ne_bytes().to_vec()
            }
        };
        raw[field.offset..][..field.size].copy_from_slice(&bytes);
    }
    raw.resize((raw.len() + 4).next_multiple_of(8) - 4, 0);
    raw
}

/// The text that `perf script` gives each sample.
fn perf_texts(perf: &Path, tracing_data: &[u8], samples: &[(&Format, Vec<u8>)]) -> Vec<String> {
    let record = |kind: u32, body: &[u8]| {
        [&kind.to_ne_bytes()[..], &[0, 0], &(body.len() as u16 + 8).to_ne_bytes(), body].concat()
    };
    let mut file = [*b"PERFILE2", 16u64.to_ne_bytes()].concat();
    for same in samples.chunk_by(|a, b| a.0.id == b.0.id) {
        let sample_type = SampleType::IDENTIFIER | SampleType::TID | SampleType::RAW;
        let attr = Attr { sample_type, sample_period: 1, ..Attr::new(kind::TRACEPOINT, same[0].0.id) };
        file.extend(record(64, &[attr.to_bytes(), attr.config.to_ne_bytes().into()].concat()));
    }
    let padded = tracing_data.len().next_multiple_of(8);
    file.extend(record(66, &[(padded as u32).to_ne_bytes(), [0; 4]].concat()));
    file.extend(tracing_data);
    file.resize(file.len().next_multiple_of(8), 0);
    for (format, raw) in samples {
        let words = [MARK, MARK, raw.len() as u32].map(u32::to_ne_bytes).concat();
        file.extend(record(9, &[&format.id.to_ne_bytes()[..], &words, raw].concat()));
    }
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("made-up.data");
    std::fs::write(&path, file).unwrap();
    let mut command = Command::new(perf);
    command.args(["script", "-F", "tid,trace", "-i", "-"]).env("HOME", directory.path());
    let output = command.stdin(std::fs::File::open(path).unwrap()).output().unwrap();
    assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8_lossy(&output.stdout);
    let texts: Vec<String> =
        text.split(&format!("{MARK} ")).skip(1).map(|line| line.strip_suffix('\n').unwrap().into()).collect();
    assert_eq!(texts.len(), samples.len());
    texts
}

#[test]
fn every_tracepoint_prints_as_in_perf() {
    let (Some(tracefs), Some(perf)) = (support::tracefs(), support::reference_perf()) else { return };
    let tracepoints = support::built_in_tracepoints(&tracefs);
    let bytes =
        tracing_data(&tracefs, tracepoints.iter().map(|it| tracefs.id(&it.system, &it.name).unwrap()))
            .unwrap();
    let data = TracingData::parse(&bytes).unwrap();
    assert_eq!(data.formats().len(), tracepoints.len());

    let mut random = Random(1);
    let mut samples = Vec::new();
    for format in data.formats() {
        samples.extend([2, 4, 8, 15].map(|limit| (format, payload(format, &mut random, limit))));
    }
    let (mut same, mut different) = (0, Vec::new());
    for ((format, raw), theirs) in samples.iter().zip(perf_texts(&perf, &bytes, &samples)) {
        let ours = printed(format, raw);
        let is_excused =
            PERF_IS_WRONG.iter().flat_map(|(starts, _)| *starts).any(|start| format.name.starts_with(start));
        if ours == theirs {
            same += 1;
        } else if !is_excused && !theirs.starts_with("[FAILED TO PARSE]") {
            different.push(format!("{}:{}\n  ours {ours:?}\n  perf {theirs:?}", format.system, format.name));
        }
    }
    assert!(different.is_empty(), "{same} equal, but:\n{}", different.join("\n"));
    assert!(same > samples.len() * 9 / 10);
}
