//! Lists of CPUs, written like `0-3,8`.

use std::io;

/// More CPUs than any kernel is built for. It bounds what a short list can expand to.
const MAX_CPUS: u32 = 1 << 16;

/// The CPUs that are online, in ascending order.
pub fn online() -> io::Result<Vec<u32>> {
    const PATH: &str = "/sys/devices/system/cpu/online";
    if let Some(cpus) = std::fs::read_to_string(PATH).ok().and_then(|list| parse_list(list.trim())) {
        return Ok(cpus);
    }
    // A container may have /proc and no /sys.
    let stat = std::fs::read_to_string("/proc/stat")?;
    Ok(stat.lines().filter_map(|line| line.strip_prefix("cpu")?.split(' ').next()?.parse().ok()).collect())
}

/// Expands a list into ascending, distinct numbers. `None` if it is empty or malformed.
pub fn parse_list(list: &str) -> Option<Vec<u32>> {
    let mut cpus = std::collections::BTreeSet::new();
    for part in list.split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last): (u32, u32) = (first.parse().ok()?, last.parse().ok()?);
        if first > last || last >= MAX_CPUS {
            return None;
        }
        cpus.extend(first..=last);
    }
    Some(cpus.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_expand_in_order() {
        assert_eq!(parse_list("8,0-2,1"), Some(vec![0, 1, 2, 8]));
        for bad in ["", "1,", "-1", "2-1", "a", "0-4000000000", "1-2-3"] {
            assert_eq!(parse_list(bad), None, "{bad}");
        }
    }
}
