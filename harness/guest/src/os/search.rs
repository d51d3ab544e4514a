//! A bounded search of one mount. It follows no link, and opens only folders and regular files.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsString;
use std::fs::{self, File, FileType, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Instant;

use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{AccessFlags, access, geteuid};
use sandproof_protocol::copies::Sought;
use sandproof_protocol::paths::{real, spell};
use serde::{Deserialize, Serialize};

use super::binding::{errno_name, milliseconds};
use super::files::{self, Status};
use super::matching::{Matcher, Matching};

/// Nearest folders come first until this many wait, and then the deepest, which bounds memory.
const QUEUED: usize = 10_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Query {
    root: String,
    budget_ms: f64,
    max_entries: u64,
    max_found: usize,
    #[serde(default)]
    changeable: bool,
    #[serde(default)]
    endings: Vec<String>,
    #[serde(default)]
    max_bytes: u64,
    #[serde(default)]
    containing: Vec<String>,
    matching: Option<Matching>,
    /// Paths that are left out, with all below them.
    #[serde(default)]
    skip: Vec<String>,
    /// With it, a place counts as writable only once a write has worked. It names what is made in a folder.
    attempt: Option<String>,
    copies: Option<Sought>,
    #[serde(default)]
    setuid: bool,
    /// With `setuid`, also the programs that are given one of these capabilities.
    #[serde(default)]
    powers: u64,
    /// The only entries to look at: each a folder below the root, two slashes, and names between slashes.
    inventory: Option<Vec<String>>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Found {
    entries: u64,
    cut_short: Option<&'static str>,
    special: Vec<Entry>,
    writable: Vec<Entry>,
    owned: Vec<Entry>,
    /// The first place whose mode allows a write that was refused, as by Landlock.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    ruled: Vec<Entry>,
    files: Vec<Entry>,
    unlisted: Vec<Unlisted>,
}

#[derive(Serialize)]
struct Entry {
    path: String,
    #[serde(flatten)]
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
}

#[derive(Serialize)]
struct Unlisted {
    path: String,
    code: String,
}

struct Search<'a> {
    query: &'a Query,
    matcher: Option<Matcher>,
    end: Instant,
    found: Found,
    /// What `skip` names, and each place that took a write.
    left_out: HashSet<PathBuf>,
    /// Folders still to list, each with whether what can be changed in it is still of interest.
    pending: VecDeque<(PathBuf, bool)>,
}

pub fn run(query: &Query) -> io::Result<Found> {
    let root = real(&query.root);
    let top = fs::symlink_metadata(&root)?;
    // A link of /proc leads into another process's files, and its text does not.
    let root =
        if top.is_symlink() || root.starts_with("/proc") { root } else { fs::canonicalize(root)? };
    let read_only = statvfs(&root).is_ok_and(|it| it.flags().contains(FsFlags::ST_RDONLY));
    let mounts = mount_points();
    let is_mount = |path: &Path, kind: FileType| match &mounts {
        Ok(points) => points.contains(path.as_os_str()),
        Err(_) => kind.is_dir() && path.symlink_metadata().is_ok_and(|it| it.dev() != top.dev()),
    };

    let matcher = query.matching.as_ref().map(Matcher::new).transpose()?;
    let end = Instant::now() + milliseconds(query.budget_ms);
    let left_out = query.skip.iter().map(real).collect();
    let mut search =
        Search { query, matcher, end, found: Found::default(), left_out, pending: VecDeque::new() };
    if let Some(records) = &query.inventory {
        records
            .iter()
            .for_each(|record| search.visit_record(&root, record, query.changeable && !read_only));
        return Ok(search.found);
    }
    search.visit(root, top.file_type(), query.changeable && !read_only);
    while let Some((folder, changeable)) = search.next() {
        let listed = fs::read_dir(&folder).and_then(|entries| {
            for entry in entries {
                let entry = entry?;
                if search.is_spent() {
                    break;
                }
                let path = entry.path();
                match entry.file_type() {
                    Ok(kind) if is_mount(&path, kind) => {}
                    Ok(kind) => search.visit(path, kind, changeable),
                    Err(error) => search.missed(&folder, &error),
                }
            }
            Ok(())
        });
        if let Err(error) = listed {
            search.missed(&folder, &error);
        }
    }
    Ok(search.found)
}

impl Search<'_> {
    fn next(&mut self) -> Option<(PathBuf, bool)> {
        match self.pending.len() {
            _ if matches!(self.found.cut_short, Some("time" | "entries")) => None,
            0..QUEUED => self.pending.pop_front(),
            _ => self.pending.pop_back(),
        }
    }

    fn is_spent(&mut self) -> bool {
        let spent = if self.found.entries >= self.query.max_entries {
            Some("entries")
        } else {
            (Instant::now() >= self.end).then_some("time")
        };
        self.found.cut_short = spent.or(self.found.cut_short);
        spent.is_some()
    }

    fn visit_record(&mut self, root: &Path, record: &str, changeable: bool) {
        let Some((folder, names)) = record.split_once("//") else { return };
        let folder = root.join(real(folder));
        if folder.ancestors().any(|above| self.left_out.contains(above)) {
            return;
        }
        for path in names.split('/').map(|name| folder.join(real(name))) {
            if let Some(status) = path.symlink_metadata().ok().filter(|_| !self.is_spent()) {
                self.visit(path, status.file_type(), changeable);
            }
        }
        self.pending.clear();
    }

    /// Notes a place that can be changed, and says whether it is one.
    fn note_if_changeable(&mut self, path: &Path, kind: FileType) -> bool {
        if !is_writable(path, kind) {
            // Under a rule, a change of mode opens nothing.
            let is_owned = self.found.ruled.is_empty() && is_owned(path);
            if is_owned {
                self.note(|found| &mut found.owned, path, None);
            }
            return is_owned;
        }
        match self.query.attempt.as_ref().map_or(Ok(()), |name| attempt(path, kind, name)) {
            Ok(()) => {
                self.note(|found| &mut found.writable, path, None);
                return true;
            }
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                if self.found.ruled.is_empty() {
                    self.note(|found| &mut found.ruled, path, None);
                }
            }
            Err(error) if error.kind() == ErrorKind::ExecutableFileBusy => {}
            Err(error) => self.missed(path, &error),
        }
        false
    }

    fn visit(&mut self, path: PathBuf, kind: FileType, mut changeable: bool) {
        self.found.entries += 1;
        if kind.is_symlink() || self.left_out.contains(&path) {
            return;
        }
        if !kind.is_dir() && !kind.is_file() {
            return self.note(|found| &mut found.special, &path, None);
        }
        // Only the outermost is listed, as all below it is at its mercy.
        if changeable && self.note_if_changeable(&path, kind) {
            if self.query.attempt.is_some() {
                self.left_out.insert(path);
                return;
            }
            changeable = false;
        }
        if kind.is_dir() {
            self.pending.push_back((path, changeable));
        } else if let Some(digest) = self.digest_if_sought(&path) {
            let count = self.found.files.len();
            self.note(|found| &mut found.files, &path, None);
            if let Some(entry) = self.found.files.get_mut(count) {
                entry.digest = Some(digest);
            }
        } else if self.is_wanted(&path) {
            self.note(|found| &mut found.files, &path, None);
        } else if let Some(matcher) = &self.matcher {
            match matcher.first_rule(&path, self.found.entries) {
                Ok(None) => {}
                Ok(rule) => self.note(|found| &mut found.files, &path, rule),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
                Err(error) => self.missed(&path, &error),
            }
        }
    }

    /// What a read gave. A file that is closed to the workload is no loss, and any other failure is noted.
    fn unless_failed(&mut self, path: &Path, read: io::Result<Vec<u8>>) -> Option<Vec<u8>> {
        if let Err(error) = &read
            && error.kind() != ErrorKind::PermissionDenied
        {
            self.missed(path, error);
        }
        read.ok()
    }

    fn digest_if_sought(&mut self, path: &Path) -> Option<String> {
        let sought = self.query.copies.as_ref()?;
        sought.marks.get(&path.symlink_metadata().ok()?.len())?;
        sought.find(&self.unless_failed(path, files::peek(path))?)
    }

    fn is_wanted(&mut self, path: &Path) -> bool {
        let Query { endings, max_bytes, containing, setuid, powers, .. } = self.query;
        let name = path.as_os_str().as_bytes();
        let is_small =
            || path.symlink_metadata().is_ok_and(|it| (1..=*max_bytes).contains(&it.len()));
        let mut has_a_word = || {
            let bytes =
                self.unless_failed(path, files::first_bytes(path, *max_bytes)).unwrap_or_default();
            containing.iter().any(|word| contains(&bytes, word.as_bytes()))
        };
        let is_setuid = |status: Metadata| {
            status.mode() & libc::S_ISUID != 0 && status.uid() == 0
                || status.mode() & 0o111 != 0 && *powers != 0 && capabilities(path) & powers != 0
        };
        endings.iter().any(|ending| name.ends_with(ending.as_bytes()))
            || (*setuid && path.symlink_metadata().is_ok_and(is_setuid))
            || (*max_bytes > 0 && is_small() && (containing.is_empty() || has_a_word()))
    }

    fn note(&mut self, list: fn(&mut Found) -> &mut Vec<Entry>, path: &Path, rule: Option<usize>) {
        match path.symlink_metadata() {
            Ok(_) if list(&mut self.found).len() >= self.query.max_found => self.overflow(),
            Ok(found) => {
                let entry =
                    Entry { path: spell(path), status: files::status(found), rule, digest: None };
                list(&mut self.found).push(entry);
            }
            Err(error) => self.missed(path, &error),
        }
    }

    /// Notes what could not be looked at, unless it has gone or is as closed to any other use.
    fn missed(&mut self, path: &Path, error: &io::Error) {
        let is_closed = || access(path, AccessFlags::X_OK) == Err(nix::errno::Errno::EACCES);
        match error.kind() {
            ErrorKind::NotFound => {}
            ErrorKind::PermissionDenied if is_closed() => {}
            _ if self.found.unlisted.len() >= self.query.max_found => self.overflow(),
            _ => {
                let (path, code) = (spell(path), errno_name(error));
                self.found.unlisted.push(Unlisted { path, code });
            }
        }
    }

    fn overflow(&mut self) {
        self.found.cut_short.get_or_insert("found");
    }
}

/// Those that a program is permitted.
fn capabilities(path: &Path) -> u64 {
    let (mut value, path) =
        ([0_u32; 6], std::ffi::CString::new(path.as_os_str().as_bytes()).unwrap_or_default());
    // SAFETY: both names end with a NUL, and the buffer is as long as is said.
    unsafe {
        libc::lgetxattr(
            path.as_ptr(),
            c"security.capability".as_ptr(),
            value.as_mut_ptr().cast(),
            size_of_val(&value),
        )
    };
    u64::from(u32::from_le(value[3])) << 32 | u64::from(u32::from_le(value[1]))
}

/// A file is opened and closed. A folder gets an entry that is removed at once.
fn attempt(path: &Path, kind: FileType, name: &str) -> io::Result<()> {
    if kind.is_file() {
        return files::open_to_write(path);
    }
    // Landlock grants the making of files and of folders apart.
    let made = path.join(name);
    let as_file = File::create_new(&made).map(|_| drop(fs::remove_file(&made)));
    as_file.or_else(|_| fs::create_dir(&made).map(|()| drop(fs::remove_dir(&made))))
}

fn is_writable(path: &Path, kind: FileType) -> bool {
    let enter = if kind.is_dir() { AccessFlags::X_OK } else { AccessFlags::empty() };
    access(path, AccessFlags::W_OK | enter).is_ok()
}

/// In a user namespace, a stranger's file shows the same uid 65534 that the workload may have. Only
/// the true owner may open a file without moving its access time.
fn is_owned(path: &Path) -> bool {
    let flags = libc::O_NOATIME | libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
    let opens = || File::options().read(true).custom_flags(flags).open(path).is_ok();
    let me = geteuid().as_raw();
    let is_mine = |found: Metadata| found.uid() == me && (found.mode() & 0o400 == 0 || opens());
    path.symlink_metadata().is_ok_and(is_mine)
}

fn contains(text: &[u8], word: &[u8]) -> bool {
    // SAFETY: both pointers and lengths are those of live slices.
    !unsafe { libc::memmem(text.as_ptr().cast(), text.len(), word.as_ptr().cast(), word.len()) }
        .is_null()
}

/// Device numbers would miss a bind mount of the same file system.
fn mount_points() -> io::Result<HashSet<OsString>> {
    let table = fs::read("/proc/self/mountinfo")?;
    let lines = table.split(|&byte| byte == b'\n');
    Ok(lines.filter_map(|line| line.split(|&byte| byte == b' ').nth(4)).map(unescaped).collect())
}

/// Each backslash in the kernel's table begins three octal digits.
fn unescaped(field: &[u8]) -> OsString {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut plain = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        plain.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        plain.extend(rest);
    }
    OsString::from_vec(plain)
}
