//! Tracing data from this machine and from others.

use dwell_tracepoint::{Error, Tracefs, TracingData, tracing_data};

use crate::support::{self, foreign_data, format_text, printed};

#[test]
fn reads_every_byte_order_long_size_and_version() {
    for (version, big_endian, long_size) in
        [("0.6", false, 8), ("0.6", true, 8), ("0.5", true, 4), ("0.5", false, 4)]
    {
        let long = usize::from(long_size);
        let fields = [
            ("long delta", long, true),
            ("const char * why", long, false),
            ("__data_loc long[] cpus", 4, false),
        ];
        let print =
            r#""%ld %lx %s %s %zu", REC->delta, REC->delta, REC->why, __get_cpumask(cpus), sizeof(long)"#;
        let bytes = foreign_data(
            version,
            big_endian,
            long_size,
            &format_text(&fields, print),
            "0xc0de : \"idle\\n\"\n",
        );
        let number = |size: usize, value: i64| match big_endian {
            true => value.to_be_bytes()[8 - size..].to_vec(),
            false => value.to_le_bytes()[..size].to_vec(),
        };
        let descriptor = (long << 16 | (2 * long + 4)) as i64;
        let raw =
            [number(long, -2), number(long, 0xc0de), number(4, descriptor), number(long, 0x203)].concat();

        let data = TracingData::parse(&bytes).unwrap();
        let format = data.format(9).unwrap();
        assert_eq!((format.system.as_str(), format.name.as_str()), ("demo", "sample"));
        assert_eq!(printed(format, &raw), format!("-2 {}e idle 0-1,9 {long}", "f".repeat(2 * long - 1)));
        assert!(data.format(10).is_none());
    }
}

#[test]
fn any_truncation_is_an_error_with_an_offset() {
    let bytes = foreign_data("0.6", false, 8, &format_text(&[("int a", 4, true)], r#""%d", REC->a"#), "");
    for end in 0..bytes.len() {
        let result = TracingData::parse(&bytes[..end]);
        assert!(matches!(result, Err(Error::Damaged { offset, .. }) if offset <= end), "{end}: {result:?}");
    }
}

#[test]
fn holds_the_tracepoints_asked_for_once_each() {
    let Some(tracefs) = support::tracefs() else { return };
    let names = [("sched", "sched_switch"), ("signal", "signal_generate"), ("sched", "sched_wakeup")];
    let ids = names.map(|(system, name)| tracefs.id(system, name).unwrap());
    let data = TracingData::parse(&tracing_data(&tracefs, ids.into_iter().chain(ids)).unwrap()).unwrap();
    assert_eq!(data.formats().len(), 3);
    assert_eq!(names.map(|(system, name)| data.find(system, name).unwrap().id), ids);
    assert!(matches!(tracing_data(&tracefs, [1 << 40]), Err(Error::UnknownId(_))));
}

#[test]
fn globs_find_only_what_can_be_opened() {
    let root = tempfile::tempdir().unwrap();
    for file in ["a/one/id", "a/two/id", "a/enable", "b/one/id", "ftrace/wakeup/format"] {
        let path = root.path().join("events").join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, "5\n").unwrap();
    }
    let tracefs = Tracefs::at(root.path());
    let glob = |system, name| {
        tracefs.glob(system, name).unwrap().iter().map(ToString::to_string).collect::<Vec<_>>()
    };
    assert_eq!(glob("*", "*"), ["a:one", "a:two", "b:one"]);
    assert_eq!(glob("[!a]", "o?e"), ["b:one"]);
    assert!(glob("a", "enable").is_empty() && glob("a", "../b/one").is_empty());
    assert!(matches!(tracefs.id("a", "three"), Err(Error::UnknownName(_))));
    assert!(matches!(tracefs.glob("a", "["), Err(Error::Pattern { .. })));
}
