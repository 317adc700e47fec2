//! Finding the recorded file, and never another: in place, in the cache and under a root.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use dwell_symbols::{
    Cache, CacheEntry, Finder, Missing, Search, Wanted, build_id_hex, build_id_of, kernel_text_range,
    running_kernel_build_id,
};

use crate::support::{
    Dir, available, cached_in, has_work, have, have_multilib, reference_perf, shown, wanted,
};

#[test]
fn a_rebuilt_binary_gives_its_old_names_or_a_reason() {
    if !have(&["gcc"]) {
        return;
    }
    for style in ["sha1", "md5", "0x0123456789abcdef"] {
        let dir = Dir::new();
        dir.run(&format!(
            "gcc -O2 -Wl,--build-id={style} program.c -o a; gcc -O2 -DWORK=other program.c -o b"
        ));
        let path = dir.path("a");
        let mut id = Cache::new(dir.path("cache")).add_binary(&path).unwrap();
        assert!(dir.run("readelf -n a").contains(&format!("Build ID: {}\n", build_id_hex(&id))));
        id.resize(20, 0);
        let find = |search| Finder::new(search).binary(&wanted(&path, Some(&id)));
        assert!(has_work(&find(Search::default()).unwrap()));
        dir.run("cat b > a");
        assert!(matches!(find(Search::default()), Err(Missing::BuildIdDiffers { found: Some(_), .. })));
        assert!(has_work(&find(cached_in(&dir)).unwrap()));
    }
}

#[test]
fn without_a_build_id_any_sign_of_change_withholds_names() {
    if !have(&["gcc"]) {
        return;
    }
    let dir = Dir::new();
    dir.run("gcc -O2 -Wl,--build-id=none program.c -o a");
    let (path, deleted) = (dir.path("a"), dir.path("a (deleted)"));
    let file = File::open(&path).unwrap();
    let (inode, built) = file.metadata().map(|it| (it.ino(), it.modified().unwrap())).unwrap();
    let inode_generation = dwell_sys::inode_generation(&file).map(u64::from);
    let same =
        Wanted { inode: Some(inode), inode_generation, recorded_at: Some(built), ..wanted(&path, None) };
    let find = |wanted| Finder::new(Search::default()).binary(&wanted).map(|binary| has_work(&binary));
    assert_eq!(find(same), Ok(true));
    assert_eq!(find(Wanted { inode: Some(inode + 1), ..same }), Err(Missing::Changed));
    assert_eq!(
        find(Wanted { recorded_at: Some(built - Duration::from_millis(1)), ..same }),
        Err(Missing::Changed)
    );
    assert_eq!(find(wanted(&deleted, None)), Err(Missing::Changed));
    if let Some(generation) = inode_generation {
        assert_eq!(find(Wanted { inode_generation: Some(generation + 1), ..same }), Err(Missing::Changed));
    }
}

#[test]
fn what_is_not_a_binary_is_refused_at_once_with_its_reason() {
    let dir = Dir::new();
    dir.run("mkfifo pipe; : > empty; head -c 300 /bin/sh > cut");
    let reason = |name| Finder::new(Search::default()).binary(&wanted(&dir.path(name), None)).unwrap_err();
    assert_eq!(["pipe", "."].map(reason), [Missing::NotRegular, Missing::NotRegular]);
    assert_eq!(
        ["absent", "empty", "program.c"].map(reason),
        [Missing::NotFound, Missing::NotElf, Missing::NotElf]
    );
    assert!(matches!(reason("cut"), Missing::Damaged(_)));
}

#[test]
fn another_root_supplies_binaries_and_their_debug_files() {
    if !have(&["gcc", "ld.lld"]) {
        return;
    }
    for linker in ["bfd", "lld"] {
        let dir = Dir::new();
        dir.run(&format!("gcc -O2 -g -fuse-ld={linker} -no-pie program.c -o a"));
        let id = build_id_of(&dir.path("a")).unwrap();
        let (first, rest) = (build_id_hex(&id[..1]), build_id_hex(&id[1..]));
        dir.run(&format!(
            "ids=root/usr/lib/debug/.build-id/{first}; mkdir -p $ids root/app
             objcopy --only-keep-debug a $ids/{rest}.debug; objcopy -S a root/app/a"
        ));
        let offset = dir.open("a").file_offset_of(dir.functions("a")["work"].0).unwrap();
        let finder = Finder::new(Search { symfs: Some(dir.path("root")), ..Search::default() });
        // The second has only its debug file.
        for (path, has_code) in [("/app/a", true), ("/app/gone", false)] {
            let binary = finder.binary(&wanted(Path::new(path), Some(&id))).unwrap();
            let address = binary.address_of(offset).unwrap();
            assert_eq!(
                binary.symbol_at(address).map(|it| (it.name, it.start)),
                Some((&b"work"[..], address))
            );
            assert!(!binary.source_at(address).is_empty());
            assert_eq!(binary.bytes_at(offset, 1).is_some(), has_code);
        }
    }
}

#[test]
fn the_vdso_and_the_kernel_are_served_only_for_their_own_build() {
    if !have(&["gcc"]) || !available("visible kernel addresses", kernel_text_range().is_some()) {
        return;
    }
    let dir = Dir::new();
    let (finder, other) = (Finder::new(cached_in(&dir)), [7; 20]);
    let vdso = |id| finder.binary(&wanted(Path::new("[vdso]"), id));
    let own = vdso(None).unwrap().build_id().unwrap().to_vec();
    assert!(vdso(Some(&own)).unwrap().symbols().any(|symbol| symbol.name.ends_with(b"_clock_gettime")));
    assert!(matches!(vdso(Some(&other)), Err(Missing::BuildIdDiffers { .. })));
    assert!(
        finder.kernel(running_kernel_build_id().as_deref()).unwrap().address_of_name(b"schedule").is_some()
    );
    assert!(matches!(finder.kernel(Some(&other)).err(), Some(Missing::BuildIdDiffers { .. })));

    let entry = format!("cache/.build-id/07/{}", build_id_hex(&other[1..]));
    dir.run(&format!(
        "mkdir -p {entry}; echo 1000 T cached > {entry}/kallsyms; echo 1000 T given > list; gcc program.c"
    ));
    assert_eq!(shown(finder.kernel(Some(&other)).unwrap().symbol_at(0x1000)), "cached");
    let given = Finder::new(Search { kallsyms: Some(dir.path("list")), ..cached_in(&dir) });
    assert_eq!(shown(given.kernel(Some(&other)).unwrap().symbol_at(0x1000)), "given");
    let image = Finder::new(Search { vmlinux: Some(dir.path("a.out")), ..Search::default() });
    assert_eq!(shown(image.kernel(None).unwrap().symbol_at(dir.functions("a.out")["work"].0)), "work");
    assert!(matches!(image.kernel(Some(&other)).err(), Some(Missing::BuildIdDiffers { .. })));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_narrow_vdso_is_the_one_that_a_32_bit_process_has() {
    if !have_multilib() {
        return;
    }
    let dir = Dir::new();
    dir.run("gcc -O2 -m32 stepped.c -o stepped; ./stepped signal");
    let id = build_id_of(&dir.path("vdso")).unwrap();
    let vdso = Finder::new(Search::default()).binary(&wanted(Path::new("[vdso32]"), Some(&id))).unwrap();
    assert!(vdso.address_of_name(b"__kernel_vsyscall").is_some());
}

#[test]
fn the_cache_is_shared_with_perf() {
    let Some(perf) = reference_perf().filter(|_| have(&["gcc"])) else { return };
    if !available("visible kernel addresses", kernel_text_range().is_some()) {
        return;
    }
    let dir = Dir::new();
    let perf = format!("HOME=$PWD {} --buildid-dir $PWD/cache buildid-cache", perf.display());
    let (cache, a, b) = (Cache::new(dir.path("cache")), dir.path("a"), dir.path("b"));
    assert_eq!(cache.list().unwrap(), []);
    dir.run(&format!("gcc program.c -o a; gcc -O1 program.c -o b; {perf} -a b"));
    let (old, theirs) = (cache.add_binary(&a).unwrap(), build_id_of(&b).unwrap());
    dir.run("gcc -O2 program.c -o a");
    let new = cache.add_binary(&a).unwrap();
    let (kernel, vdso) = (cache.add_kallsyms().unwrap(), cache.add_vdso().unwrap());
    assert!(cache.add_binary_as(&a, &a, Some(&old)).is_err());

    let line = |entry: &CacheEntry| format!("{} {}\n", build_id_hex(&entry.build_id), entry.name.display());
    let listed = cache.list().unwrap();
    assert_eq!(listed.len(), 5);
    // perf lists only the builds that a file on disk still has.
    let on_disk = listed.iter().filter(|entry| entry.build_id != old && entry.build_id != vdso);
    assert_eq!(on_disk.map(line).collect::<String>(), dir.run(&format!("{perf} -l | sort")));
    dir.run("rm b");
    assert!(has_work(&Finder::new(cached_in(&dir)).binary(&wanted(&b, Some(&theirs))).unwrap()));

    let mut purged = cache.purge(&a).unwrap();
    purged.sort_by_key(|id| *id == new);
    assert_eq!(purged, [old, new]);
    assert!(cache.remove(&theirs).unwrap() && !cache.remove(&theirs).unwrap() && !cache.contains(&theirs));
    assert!(cache.contains(&kernel) && cache.contains(&vdso));
    assert_eq!(cache.purge_all().unwrap().len(), 2);
    assert_eq!(dir.run("find cache ! -type d"), "");
}
