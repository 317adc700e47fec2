//! However debug information is split off, lines and inlined frames stay the same.

use std::fs;

use dwell_symbols::Binary;

use crate::support::{Dir, have, shown};

/// Each distinct stack of `function:line` within `work`.
fn stacks(binary: &Binary) -> Vec<String> {
    let Some(work) = binary.symbols().find(|symbol| symbol.name == b"work") else { return Vec::new() };
    let stack = |address| {
        let frames = binary.source_at(address).into_iter().map(|frame| {
            assert!(frame.file.unwrap().ends_with("/program.c"));
            format!("{}:{}", frame.function.unwrap_or_default(), frame.line.unwrap())
        });
        frames.collect::<Vec<_>>().join(" ")
    };
    let mut stacks: Vec<_> = (work.start..work.start + work.size).map(stack).collect();
    stacks.dedup();
    stacks
}

/// The stacks of an ordinary build, checked against the marks in the source.
fn unsplit(dir: &Dir, version: u8) -> Vec<String> {
    dir.run(&format!("gcc -O2 -gdwarf-{version} program.c -o whole"));
    let source = fs::read_to_string(dir.path("program.c")).unwrap();
    let frame = |name| {
        format!(
            "{name}:{}",
            1 + source.lines().position(|it| it.contains(&format!("line of {name}"))).unwrap()
        )
    };
    let stacks = stacks(&dir.open("whole"));
    assert!(stacks.contains(&["innermost", "middle", "work"].map(frame).join(" ")), "{stacks:?}");
    stacks
}

#[test]
fn split_debug_information_gives_the_same_frames() {
    if !have(&["gcc", "dwz", "dwp"]) {
        return;
    }
    let link = "objcopy --only-keep-debug a a.debug; strip a; objcopy --add-gnu-debuglink=a.debug a";
    for version in [4, 5] {
        let expected = unsplit(&Dir::new(), version);
        let shared = "cp a b; dwz -m common.debug a b";
        for (flags, split) in [
            ("-gz", String::new()),
            ("-gz=zlib-gnu", String::new()),
            ("", "objcopy --compress-debug-sections=zstd a".into()),
            ("", link.into()),
            ("-Wl,--build-id=none", format!("{link}; mkdir .debug; mv a.debug .debug")),
            ("-gsplit-dwarf", String::new()),
            ("-gsplit-dwarf", link.into()),
            // GNU dwp knows no later version.
            ("-gsplit-dwarf -gdwarf-4", "dwp *.dwo -o a.dwp; rm *.dwo".into()),
            ("", format!("{shared}; readelf -S a | grep -q debugaltlink")),
            ("", format!("{shared}; {link}")),
            ("", format!("{shared} --dwarf-5; readelf -S a | grep -q debug_sup")),
        ] {
            let dir = Dir::new();
            dir.run(&format!("gcc -O2 -gdwarf-{version} {flags} program.c -o a\n{split}"));
            let binary = dir.open("a");
            assert!(binary.has_debug_info());
            assert_eq!(stacks(&binary), expected, "DWARF {version} {flags} {split}");
        }
    }
}

#[test]
fn a_rust_package_gives_the_same_frames() {
    if !have(&["rustc"]) {
        return;
    }
    for version in [4, 5] {
        let dir = Dir::new();
        let frames = |split: &str| {
            dir.run(&format!(
                "rustc -O -g -Cdwarf-version={version} -Csplit-debuginfo={split} names.rs; rm -f *.dwo"
            ));
            let binary = dir.open("names");
            let digest = binary.symbols().find(|&it| shown(Some(it)).ends_with(">::digest")).unwrap();
            Vec::from_iter((digest.start..digest.start + digest.size).map(|at| binary.source_at(at)))
        };
        let expected = frames("off");
        assert!(expected.iter().any(|stack| stack.len() > 2));
        assert_eq!(frames("packed"), expected, "DWARF {version}");
        dir.run("test -s names.dwp");
    }
}

#[test]
fn debug_files_of_another_build_are_not_used() {
    if !have(&["gcc"]) {
        return;
    }
    for id in ["sha1", "none"] {
        let dir = Dir::new();
        dir.run(&format!(
            "gcc -O2 -g -Wl,--build-id={id} program.c -o a; gcc -O2 -g -Wl,--build-id={id} -DWORK=other program.c -o b
             objcopy --only-keep-debug a a.debug; objcopy -S --add-gnu-debuglink=a.debug a stripped
             objcopy --only-keep-debug b a.debug"
        ));
        let (binary, work) = (dir.open("stripped"), dir.functions("a")["work"].0);
        assert!(
            !binary.has_debug_info() && binary.symbol_at(work).is_none() && binary.source_at(work).is_empty()
        );
    }

    let dir = Dir::new();
    dir.run("gcc -O2 -g -gsplit-dwarf -c program.c; gcc program.o -o a; gcc -O2 -g -gsplit-dwarf -DWORK=other -c program.c");
    let frames = dir.open("a").source_at(dir.functions("a")["work"].0);
    assert!(matches!(&frames[..], [only] if only.function.is_none() && only.line.is_some()), "{frames:?}");
}

#[test]
fn mini_debug_info_adds_to_the_dynamic_symbols() {
    if !have(&["gcc", "xz"]) {
        return;
    }
    let dir = Dir::new();
    dir.run(
        "gcc -O2 -rdynamic program.c -o a; objcopy --only-keep-debug a mini; objcopy -S -K private_helper mini; xz mini
         objcopy -S a bare; objcopy --add-section .gnu_debugdata=mini.xz bare packed",
    );
    let functions = dir.functions("a");
    let names =
        |file| ["work", "private_helper"].map(|name| shown(dir.open(file).symbol_at(functions[name].0)));
    assert_eq!(names("bare"), ["work", "[unknown]"]);
    assert_eq!(names("packed"), ["work", "private_helper"]);
}
