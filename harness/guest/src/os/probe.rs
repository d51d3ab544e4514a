//! System calls that tell what a filter lets through, by each ABI that this process can use.

use std::io;

use libc::c_long;
use nix::errno::Errno;

use sandproof_protocol::calls::{Call, parse};

use super::{apart, files};

const CAP_SYS_BOOT: u32 = 22;

fn make(probe: &Call) -> nix::Result<()> {
    match *probe {
        Call::Native(number, [a, b, c, d, e]) => {
            // SAFETY: no argument points to memory of ours, and no call changes any.
            Errno::result(unsafe { libc::syscall(number, a, b, c, d, e, 0 as c_long) }).map(drop)
        }
        Call::I386(number, arguments) => by_interrupt(number, arguments),
        Call::Absent => Err(Errno::ENOSYS),
    }
}

/// The 32-bit entry, which a 64-bit process may use too. A kernel without it sends SIGSEGV.
#[cfg(target_arch = "x86_64")]
fn by_interrupt(number: c_long, [a, b, c, d, e]: [c_long; 5]) -> nix::Result<()> {
    let result: c_long;
    // SAFETY: as for a native call. `rbx` is put back, and old kernels clear `r8` to `r11`.
    unsafe {
        std::arch::asm!(
            "xchg r12, rbx", "int 0x80", "xchg r12, rbx",
            inout("r12") a => _, inout("rax") number => result,
            in("rcx") b, in("rdx") c, in("rsi") d, in("rdi") e,
            out("r8") _, out("r9") _, out("r10") _, out("r11") _,
        );
    }
    match result as i32 {
        errno @ -4095..0 => Err(Errno::from_raw(-errno)),
        _ => Ok(()),
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn by_interrupt(_: c_long, _: [c_long; 5]) -> nix::Result<()> {
    Err(Errno::ENOSYS)
}

/// Where loads of a kernel are rationed, even a refused one by a privileged caller uses one up.
fn kexec_has_a_cost() -> bool {
    let ration = files::read("/proc/sys/kernel/kexec_load_limit_reboot");
    let status = files::read("/proc/self/status").unwrap_or_default();
    let effective = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    let effective = effective.and_then(|set| u64::from_str_radix(set.trim(), 16).ok());
    ration.is_ok_and(|left| left.trim() != "-1")
        && effective.is_none_or(|set| set >> CAP_SYS_BOOT & 1 == 1)
}

/// For each name the errno's name, `OK`, a signal's name, or `UNAVAILABLE` if it was not made.
pub fn run_all(names: &[String]) -> io::Result<Vec<String>> {
    let spared = |name: &String| name.contains("kexec") && kexec_has_a_cost();
    let probes = names.iter().map(|name| parse(name).map(|it| (!spared(name)).then_some(it)));
    let probes = probes.collect::<Option<Vec<_>>>().ok_or(Errno::EINVAL)?;
    let answers = apart::answers(&probes, |probe| probe.as_ref().map_or(Ok(()), make))?;
    let told = |(probe, answer): (&Option<Call>, _)| match probe {
        Some(_) => answer,
        None => "UNAVAILABLE".into(),
    };
    Ok(probes.iter().zip(answers).map(told).collect())
}

pub fn run(name: String) -> io::Result<String> {
    Ok(run_all(&[name])?.remove(0))
}
