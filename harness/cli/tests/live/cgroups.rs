//! Cgroups of either version, for sandboxes that bring none.

use std::fs;
use std::path::PathBuf;

fn is_unified() -> bool {
    sandproof_sandbox::cgroup_version() != Some(1)
}

/// Its folder under each controller.
pub struct Cgroup(Vec<PathBuf>);

impl Cgroup {
    /// One with a quota of one core and 64 tasks.
    pub fn new() -> Self {
        let name = format!("test-{}", sandproof_sandbox::unique_name());
        let files = if is_unified() {
            [("", "cpu.max", "100000 100000"), ("", "pids.max", "64")]
        } else {
            [("cpu", "cpu.cfs_quota_us", "100000"), ("pids", "pids.max", "64")]
        };
        let make = |(controller, file, limit): (&str, &str, &str)| {
            let folder = PathBuf::from("/sys/fs/cgroup").join(controller).join(&name);
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join(file), limit).unwrap();
            folder
        };
        Self(files.map(make).into())
    }

    /// The start of a command line, whose rest runs in it.
    pub fn launcher(&self) -> String {
        let join = self.0.iter().map(|it| format!("echo $$ >{}/cgroup.procs; ", it.display()));
        format!(r#"sh -c '{}exec "$0" "$@"'"#, join.collect::<String>())
    }

    /// One with no limit, in which each launch can make its own with this controller's limits.
    pub fn of_units(controller: &str) -> Self {
        let top = PathBuf::from("/sys/fs/cgroup").join(if is_unified() { "" } else { controller });
        let folder = top.join(format!("test-{}", sandproof_sandbox::unique_name()));
        fs::create_dir(&folder).unwrap();
        if is_unified() {
            fs::write(folder.join("cgroup.subtree_control"), format!("+{controller}")).unwrap();
        }
        Self(vec![folder])
    }

    /// The start of a command line, whose rest runs in a new unit with these limits, if the kernel has them.
    pub fn unit_launcher(&self, limits: &[(&str, u64)]) -> String {
        let unit = format!("{}/$$", self.0[0].display());
        let set = String::from_iter(limits.iter().map(|(file, limit)| {
            format!("[ ! -e {unit}/{file} ] || echo {limit} >{unit}/{file}; ")
        }));
        format!(r#"sh -c 'mkdir {unit}; {set}echo $$ >{unit}/cgroup.procs; exec "$0" "$@"'"#)
    }

    /// A command that kills what runs in any unit.
    pub fn stop_units(&self) -> String {
        format!("sh -c 'cat {}/*/cgroup.procs | xargs -r kill -KILL'", self.0[0].display())
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let inside =
            self.0.iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
        inside.chain(self.0.clone()).for_each(|folder| drop(fs::remove_dir(folder)));
    }
}
