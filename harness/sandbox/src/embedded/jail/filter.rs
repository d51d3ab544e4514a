//! Installing the seccomp filter.

use std::io;
use std::sync::LazyLock;

use libc::{SECCOMP_SET_MODE_FILTER, SYS_seccomp, sock_fprog, syscall};
use seccompiler::BpfProgram;

use crate::seccomp;
use crate::tuning::Tuning;

/// The filter of a sandbox with no weakening.
static USUAL: LazyLock<Option<BpfProgram>> =
    LazyLock::new(|| seccomp::program(&Tuning::default()).ok());

/// Compiles that once, for all that are forked from this process.
pub(super) fn prepare() {
    LazyLock::force(&USUAL);
}

/// Unlike seccompiler's own call, this leaves `no_new_privs` as it is.
pub(super) fn install(tuning: &Tuning) -> io::Result<()> {
    let usual = USUAL.clone().filter(|_| seccomp::is_usual(tuning));
    let mut program =
        usual.map_or_else(|| seccomp::program(tuning), Ok).map_err(io::Error::other)?;
    let header = sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr().cast() };
    // SAFETY: `header` points to `len` instructions in the kernel's layout, which it only reads.
    match unsafe { syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &raw const header) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
