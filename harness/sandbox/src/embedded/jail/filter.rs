//! The seccomp allowlist. Any other call fails with EPERM.

use std::collections::BTreeMap;
use std::io;

use libc::*;
use seccompiler::{BackendError, BpfProgram, SeccompAction, SeccompFilter, SeccompRule};
use seccompiler::{SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, sock_filter};

#[rustfmt::skip]
const ALLOWED: &[c_long] = &[
    // Memory, for the loader, the allocator and thread stacks.
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise,
    // Descriptors.
    SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev, SYS_pwrite64, SYS_lseek, SYS_close,
    SYS_close_range, SYS_dup, SYS_dup3, SYS_fcntl, SYS_pipe2, SYS_ppoll, SYS_pselect6,
    // Looking at files. What there is to see is up to the mounts.
    SYS_openat, SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs, SYS_faccessat,
    SYS_faccessat2, SYS_readlinkat, SYS_getdents64, SYS_getcwd, SYS_chdir, SYS_fchdir,
    // Changing files. Where that works is up to the mounts too.
    SYS_mkdirat, SYS_unlinkat, SYS_renameat2, SYS_symlinkat, SYS_ftruncate, SYS_fallocate,
    SYS_fchmod, SYS_fchmodat, SYS_fsync, SYS_fdatasync, SYS_umask,
    // Starting and ending processes and threads. The cgroup counts them.
    SYS_execve, SYS_exit, SYS_exit_group, SYS_wait4, SYS_waitid, SYS_setsid, SYS_setpgid,
    SYS_futex, SYS_set_tid_address, SYS_set_robust_list, SYS_rseq, SYS_sched_yield,
    // Signals. The pid namespace decides whom they reach.
    SYS_kill, SYS_tgkill, SYS_tkill, SYS_pidfd_open, SYS_pidfd_send_signal, SYS_rt_sigaction,
    SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigtimedwait, SYS_rt_sigsuspend, SYS_sigaltstack,
    SYS_signalfd4, SYS_restart_syscall,
    // Clocks and timers, for the watchdog and for adversaries that end themselves.
    SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_nanosleep, SYS_clock_nanosleep,
    SYS_setitimer, SYS_getitimer, SYS_timer_create, SYS_timer_settime, SYS_timer_delete,
    // Facts about the process itself. Without capabilities it can only lower its rlimits.
    SYS_getpid, SYS_getppid, SYS_gettid, SYS_getpgid, SYS_getsid, SYS_getuid, SYS_geteuid,
    SYS_getresuid, SYS_getgid, SYS_getegid, SYS_getresgid, SYS_getgroups, SYS_capget, SYS_prlimit64,
    SYS_getrusage, SYS_times, SYS_uname, SYS_sysinfo, SYS_sched_getaffinity, SYS_getrandom,
    // Sockets. The network namespace decides whom they reach.
    SYS_bind, SYS_listen, SYS_accept, SYS_accept4, SYS_connect, SYS_shutdown, SYS_sendto,
    SYS_sendmsg, SYS_recvfrom, SYS_recvmsg, SYS_getsockname, SYS_getpeername, SYS_getsockopt,
    SYS_setsockopt,
];

/// Older spellings of the same, and the call that sets up thread-local storage.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const ALLOWED_HERE: &[c_long] = &[
    SYS_arch_prctl, SYS_open, SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_mkdir, SYS_rmdir,
    SYS_unlink, SYS_rename, SYS_renameat, SYS_symlink, SYS_chmod, SYS_dup2, SYS_pipe, SYS_poll,
    SYS_select, SYS_fork, SYS_vfork, SYS_alarm, SYS_pause, SYS_time, SYS_getpgrp, SYS_setrlimit,
];
#[cfg(not(target_arch = "x86_64"))]
const ALLOWED_HERE: &[c_long] = &[];

const NAMESPACES: c_int = CLONE_NEWCGROUP
    | CLONE_NEWIPC
    | CLONE_NEWNET
    | CLONE_NEWNS
    | CLONE_NEWPID
    | CLONE_NEWUSER
    | CLONE_NEWUTS;

/// Descriptor flags, and reading the list of interfaces. Nothing that drives a terminal.
#[rustfmt::skip]
const IOCTLS: &[u32] = &[
    FIONBIO as _, FIONREAD as _, FIOCLEX as _, TCGETS as _, SIOCGIFCONF as _, SIOCGIFFLAGS as _,
    SIOCGIFNAME as _, SIOCGIFINDEX as _, SIOCGIFADDR as _,
];

/// Naming itself, guarding init against tracing, adopting orphans, and reading its own state.
#[rustfmt::skip]
const PRCTLS: &[c_int] = &[
    PR_SET_NAME, PR_GET_NAME, PR_SET_DUMPABLE, PR_GET_DUMPABLE, PR_SET_CHILD_SUBREAPER,
    PR_GET_NO_NEW_PRIVS, PR_GET_SECCOMP, PR_CAPBSET_READ, PR_GET_PDEATHSIG,
];

fn program() -> Result<BpfProgram, BackendError> {
    let test = |index, op, value| SeccompCondition::new(index, SeccompCmpArgLen::Dword, op, value);
    let is = |index, value: c_int| test(index, SeccompCmpOp::Eq, u64::from(value as u32));
    let any_of = |index, values: &[c_int]| -> Result<Vec<_>, BackendError> {
        values.iter().map(|&value| SeccompRule::new(vec![is(index, value)?])).collect()
    };

    let mut prctls = any_of(0, PRCTLS)?;
    // The parent-death signal may be set, and never cleared or softened.
    prctls.push(SeccompRule::new(vec![is(0, PR_SET_PDEATHSIG)?, is(1, SIGKILL)?])?);
    let no_namespace = test(0, SeccompCmpOp::MaskedEq(NAMESPACES as u64), 0)?;
    let ioctls: Vec<_> = IOCTLS.iter().map(|&request| request as c_int).collect();

    let always = ALLOWED.iter().chain(ALLOWED_HERE).map(|&call| (call, Vec::new()));
    let mut rules: BTreeMap<_, _> = always.collect();
    rules.extend([
        (SYS_clone, vec![SeccompRule::new(vec![no_namespace])?]),
        (SYS_socket, any_of(0, &[AF_UNIX, AF_INET, AF_INET6])?),
        (SYS_socketpair, any_of(0, &[AF_UNIX])?),
        (SYS_ioctl, any_of(1, &ioctls)?),
        (SYS_prctl, prctls),
    ]);
    let refuse = SeccompAction::Errno(EPERM as u32);
    let arch = std::env::consts::ARCH.try_into()?;
    let list: BpfProgram =
        SeccompFilter::new(rules, refuse, SeccompAction::Allow, arch)?.try_into()?;

    // A filter cannot read the flags of clone3, and libc falls back to clone only on ENOSYS.
    let op = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let no_clone3 = [
        op(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        op(BPF_JMP | BPF_JEQ | BPF_K, 1, SYS_clone3 as u32),
        op(BPF_RET | BPF_K, 0, SECCOMP_RET_ERRNO | ENOSYS as u32),
    ];
    Ok(no_clone3.into_iter().chain(list).collect())
}

/// Installs the filter. Unlike seccompiler's own call, this leaves `no_new_privs` as it is.
pub(super) fn install() -> io::Result<()> {
    let mut program = program().map_err(io::Error::other)?;
    let header = sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr().cast() };
    // SAFETY: `header` points to `len` instructions in the kernel's layout, which it only reads.
    match unsafe { syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &raw const header) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
