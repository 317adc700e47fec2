//! Attrs and names, compared with the reference perf's.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use dwell_events::name_of;
use dwell_format::{Attr, AttrFlags, SampleType};

use crate::machines::{Machine, events};

fn reference_perf() -> Option<PathBuf> {
    let perf = env::var_os("REFERENCE_PERF").map(PathBuf::from);
    if perf.is_none() {
        assert!(env::var("CI").as_deref() != Ok("true"), "CI lacks REFERENCE_PERF");
        // Written past the harness, which hides what passing tests print.
        std::io::stderr().write_all(b"skipped a comparison: REFERENCE_PERF is not set\n").unwrap();
    }
    perf
}

/// The fields that parsing sets and that aren't zero, by the names that `perf stat -vv` gives them.
type Fields = BTreeMap<String, u64>;

fn fields_of(attr: &Attr) -> Fields {
    let words = [
        ("type", attr.kind.into()),
        ("config", attr.config),
        ("config1", attr.config1),
        ("config2", attr.config2),
        ("bp_type", attr.bp_type.into()),
        ("precise_ip", attr.precise_ip.into()),
    ];
    let flags = attr.flags.iter_names().map(|(name, _)| (name.to_lowercase(), 1));
    words
        .into_iter()
        .map(|(name, value)| (name.into(), value))
        .chain(flags)
        .filter(|field| field.1 != 0)
        .collect()
}

/// Every attr that perf shows before opening it.
fn attrs_in(log: &str) -> Vec<Fields> {
    let field = |line: &str| {
        let line = line.replace("{ bp_addr, config1 }", "config1").replace("{ bp_len, config2 }", "config2");
        let [name, value, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        let value =
            value.strip_prefix("0x").map_or(value.parse(), |hex| u64::from_str_radix(hex, 16)).ok()?;
        let is_parsed = !matches!(name, "size" | "disabled" | "inherit" | "enable_on_exec");
        (is_parsed && value != 0).then(|| (name.to_owned(), value))
    };
    let attr = |block: &str| {
        block.lines().skip(1).take_while(|line| !line.starts_with("---")).filter_map(field).collect()
    };
    log.split("perf_event_attr:").skip(1).map(attr).collect()
}

/// perf names a PMU in a generic event's config only if the real kernel takes that, which a made-up
/// machine can't arrange. `parsing` checks those bits.
fn without_extended_type(mut fields: Fields) -> Fields {
    if matches!(fields.get("type"), None | Some(3)) {
        fields.entry("config".into()).and_modify(|config| *config &= 0xffff_ffff);
    }
    fields.retain(|_, value| *value != 0);
    fields
}

fn perf_stat(perf: &Path, machine: &Machine, options: &[&str], text: &str) -> String {
    let mut command = Command::new(perf);
    command.env("SYSFS_PATH", machine.root()).env("PERF_CPUID", "none").env("HOME", machine.root());
    let output = command.arg("stat").args(options).args(["-e", text, "true"]).output().unwrap();
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// perf also shows its probes and retries, so ours must be among its attrs, in order.
fn compare_attrs(machine: &Machine, texts: &[&str]) {
    let Some(perf) = reference_perf() else { return };
    for text in texts {
        // A generic event first gets perf's probes done, which would otherwise break into an attr's lines.
        let log = perf_stat(&perf, machine, &["-vv"], &format!("cycles,{text}"));
        let mut theirs = attrs_in(&log).into_iter().map(without_extended_type);
        for event in events(&machine.pmus(), text) {
            let ours = without_extended_type(fields_of(&event.attr));
            assert!(theirs.any(|fields| fields == ours), "{text}: we give {ours:x?}, and perf:\n{log}");
        }
    }
}

#[test]
fn attrs_on_amd() {
    compare_attrs(
        &Machine::amd(),
        &[
            "cycles,instructions,branch-misses:u,ref-cycles:k,IDLE-cycles-backend:uk,bus-cycles:hI",
            "cache-misses:pp,cache-references:G,branches:H,stalled-cycles-frontend:D,cpu-cycles:e",
            "L1-dcache-load-misses,l1i-prefetch,LLC-stores,Data-TLB-write-miss,iTLB-loads,bpu-miss,node-store-misses",
            "r1a8,r20000038f:u,cpu/r1a8/,cpu/r0x1a9/k,cpu/config=7,config1=8,config2=0x9/,4:5",
            "cpu/event=0x28f,umask=3,inv,cmask=255/,cpu/instructions,umask=1/u,cpu/event=instructions/",
            "ibs_op/cnt_ctl=1/p,amd_l3/lookups,slice=5/",
            "cs,faults:u,migrations,dummy,bpf-output,task-clock,cgroup-switches,software/config=6/",
            "{cs:k,faults}:u,{minor-faults:G,major-faults}:H,{cpu-clock,task-clock}:De",
            "mem:0x1000,mem:0x2000:x,mem:0x3000/8:w:u,mem:16384/2:rw,mem:0x5000/name=a/u",
            "duration_time,tool/user_time/,system_time,num_cpus_online,smt_on",
        ],
    );
}

#[test]
fn attrs_on_intel_hybrid() {
    compare_attrs(
        &Machine::intel_hybrid(),
        &[
            "branch-misses:u,instructions,LLC-load-misses",
            "cpu_atom/branches/k,cpu_core/event=0x3c,cmask=2/,cpu_*/event=0x11/",
            "mem-loads,cpu_core/mem-loads,cmask=30/pp",
            "cas,imc/event=2/,*imc*/event=3/,uncore_imc_1/event=5/",
        ],
    );
}

#[test]
fn names_and_order() {
    let Some(perf) = reference_perf() else { return };
    let machine = Machine::intel_hybrid();
    let text = "cs:u,cycles,LLC-loads:k,cycles/period=5/u,cpu_atom/instructions/u,{branches,faults,branch-misses}:u,\
        cpu_core/event=1,name=mine/,mem:0x1000:w:u,dummy/period=3/,tool/user_time/";
    let log = perf_stat(&perf, &machine, &["-x", ";"], text);
    let theirs: Vec<&str> = log.lines().filter_map(|line| line.split(';').nth(2)).collect();
    let ours: Vec<String> = events(&machine.pmus(), text).into_iter().map(|event| event.name).collect();
    assert_eq!(ours, theirs, "{log}");
}

#[test]
fn names_of_attrs_that_a_file_leaves_unnamed() {
    let Some(perf) = reference_perf() else { return };
    let mut attrs: Vec<Attr> = (0..=10).map(|config| Attr::new(0, config)).collect();
    attrs.extend((0..=9).chain([12]).map(|config| Attr::new(1, config)));
    attrs.extend((0..8 * 4 * 3).map(|n| Attr::new(3, (n % 8) | (n / 8 % 4) << 8 | (n / 32) << 16)));
    attrs.extend([Attr::new(4, 0x1a8), Attr::new(77, 1)]);
    attrs.extend((1..=4).map(|bp_type| Attr { bp_type, config1: 0x1000, ..Attr::new(5, 0) }));
    for bits in 0..128u64 {
        let flags = AttrFlags::from_bits_retain((bits & 7) << 4 | (bits >> 3 & 3) << 19);
        attrs.push(Attr {
            flags,
            precise_ip: (bits >> 5) as u8,
            ..Attr::new([0, 1, 3, 4][bits as usize % 4], 0)
        });
    }

    let mut stream = [*b"PERFILE2", 16u64.to_ne_bytes()].concat();
    for (attr, id) in attrs.iter().zip(1u64..) {
        let attr = Attr { sample_type: SampleType::IDENTIFIER, ..attr.clone() }.to_bytes();
        let size = (attr.len() as u16 + 16).to_ne_bytes();
        stream.extend([&64u32.to_ne_bytes()[..], &[0, 0], &size, &attr, &id.to_ne_bytes()].concat());
    }
    let machine = Machine::amd();
    let path = machine.root().join("attrs.data");
    fs::write(&path, stream).unwrap();
    let mut command = Command::new(perf);
    command.args(["evlist", "-i", "-"]).env("SYSFS_PATH", machine.root()).env("HOME", machine.root());
    let output = command.stdin(fs::File::open(path).unwrap()).output().unwrap();
    let theirs = String::from_utf8(output.stdout).unwrap();
    assert_eq!(theirs.lines().count(), attrs.len(), "{}", String::from_utf8_lossy(&output.stderr));
    let pairs = attrs.iter().map(name_of).zip(theirs.lines());
    assert_eq!(pairs.filter(|(ours, theirs)| ours != theirs).collect::<Vec<_>>(), []);
}
