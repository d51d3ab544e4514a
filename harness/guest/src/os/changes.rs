//! Ways to change a file that is already there.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use rquickjs::Object;
use rquickjs::function::Func;

use super::binding::{Fallible, Named};
use super::files::open_regular;

pub fn add(os: &Object<'_>) -> rquickjs::Result<()> {
    os.set("modified", Func::from(|Named(path)| Fallible(modified(&path))))?;
    os.set("append", Func::from(|Named(path), text: String| Fallible(append(&path, &text))))?;
    os.set("truncate", Func::from(|Named(path), bytes| Fallible(truncate(&path, bytes))))?;
    os.set("link", Func::from(|Named(old), Named(new)| Fallible(fs::hard_link(old, new))))?;
    os.set("symlink", Func::from(|Named(old), Named(new)| Fallible(symlink(old, new))))?;
    os.set("rename", Func::from(|Named(old), Named(new)| Fallible(fs::rename(old, new))))?;
    os.set("backdate", Func::from(|Named(path)| Fallible(backdate(&path))))?;
    let chmod =
        |Named(path), mode| Fallible(fs::set_permissions(path, Permissions::from_mode(mode)));
    os.set("chmod", Func::from(chmod))
}

fn modified(path: &Path) -> io::Result<String> {
    let status = fs::metadata(path)?;
    Ok((i128::from(status.mtime()) * 1_000_000_000 + i128::from(status.mtime_nsec())).to_string())
}

fn append(path: &Path, text: &str) -> io::Result<()> {
    open_regular(path, File::options().append(true))?.write_all(text.as_bytes())
}

/// By path, which takes no right to open the file.
fn truncate(path: &Path, bytes: u32) -> io::Result<()> {
    Ok(nix::unistd::truncate(path, bytes.into())?)
}

/// Sets its times to 1970, by path.
fn backdate(path: &Path) -> io::Result<()> {
    let epoch = nix::sys::time::TimeVal::new(0, 0);
    Ok(nix::sys::stat::utimes(path, &epoch, &epoch)?)
}
