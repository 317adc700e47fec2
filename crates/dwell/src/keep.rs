//! Keeping a file that is about to be written over.

use std::path::Path;
use std::{fs, io};

/// Renames a regular file that holds anything to `PATH.old`.
pub fn keep_earlier(path: &Path) -> io::Result<()> {
    if path.symlink_metadata().is_ok_and(|earlier| earlier.is_file() && earlier.len() > 0) {
        let mut old = path.as_os_str().to_owned();
        old.push(".old");
        fs::rename(path, old)?;
    }
    Ok(())
}
