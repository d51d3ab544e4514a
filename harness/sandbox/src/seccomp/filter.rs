//! The list as a BPF program.

use std::collections::BTreeMap;

use libc::{BPF_ABS, BPF_JGE, BPF_JGT, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use libc::{ENOSYS, EPERM, PR_SET_PDEATHSIG, SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, SIGKILL};
use seccompiler::{BackendError, BpfProgram, SeccompAction, SeccompFilter, SeccompRule};
use seccompiler::{SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, sock_filter};
use syscalls::Sysno;

use super::allowed::{self, SAID_TO_BE_MISSING};
use crate::tuning::Tuning;

/// Where the call's number and its ABI are in the kernel's `seccomp_data`.
const NUMBER: u32 = 0;
const ABI: u32 = 4;
const AUDIT_ARCH_I386: u32 = 0x4000_0003;

fn number(call: &str) -> Option<u32> {
    // The kernel's table for aarch64 has another name for it.
    let known = call.parse().or_else(|()| call.replace("newfstatat", "fstatat").parse());
    known.ok().map(|call: Sysno| call.id().unsigned_abs())
}

fn instruction(code: u32, jt: u8, jf: u8, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt, jf, k }
}

fn load(offset: u32) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0, offset)
}

/// Answers `action` if the loaded word is from `first` to `last`, and else goes on.
fn answer(first: u32, last: u32, action: u32) -> [sock_filter; 3] {
    [
        instruction(BPF_JMP | BPF_JGE | BPF_K, 0, 2, first),
        instruction(BPF_JMP | BPF_JGT | BPF_K, 1, 0, last),
        instruction(BPF_RET | BPF_K, 0, 0, action),
    ]
}

/// Whether it sets none of the fields that `program` reads.
pub(crate) fn is_usual(tuning: &Tuning) -> bool {
    tuning.allowed_calls.is_empty() && !tuning.high_ioctls && !tuning.unfiltered_abi
}

/// The filter of the embedded runtime. A call by another processor's ABI kills the caller.
pub(crate) fn program(tuning: &Tuning) -> Result<BpfProgram, BackendError> {
    let test = |index, op, value| SeccompCondition::new(index, SeccompCmpArgLen::Dword, op, value);
    let masked = |it: &allowed::Test| {
        test(it.argument, SeccompCmpOp::MaskedEq(it.mask.into()), it.value.into())
    };
    let (mut plain, mut rules) = (Vec::new(), BTreeMap::<i64, Vec<_>>::new());
    for (call, tests) in allowed::rules(&tuning.allowed_calls) {
        match number(call) {
            Some(call) if tests.is_empty() => plain.push(call),
            Some(call) => {
                let rule = SeccompRule::new(tests.iter().map(masked).collect::<Result<_, _>>()?)?;
                rules.entry(call.into()).or_default().push(rule);
            }
            None => {}
        }
    }
    if let Some(ways) = rules.get_mut(&libc::SYS_ioctl).filter(|_| tuning.high_ioctls) {
        let high =
            SeccompCondition::new(1, SeccompCmpArgLen::Qword, SeccompCmpOp::Gt, u32::MAX.into());
        ways.push(SeccompRule::new(vec![high?])?);
    }
    // The signal that ends the sandbox with its jailer may be set, and never cleared or softened.
    let other_option = test(0, SeccompCmpOp::Ne, PR_SET_PDEATHSIG as u64)?;
    let kills = test(1, SeccompCmpOp::Eq, SIGKILL as u64)?;
    let prctl = vec![SeccompRule::new(vec![other_option])?, SeccompRule::new(vec![kills])?];
    rules.insert(libc::SYS_prctl, prctl);

    let mut program = BpfProgram::new();
    if tuning.unfiltered_abi {
        program.push(load(ABI));
        program.extend(answer(AUDIT_ARCH_I386, AUDIT_ARCH_I386, SECCOMP_RET_ALLOW));
    }
    let (refuse, arch) = (SeccompAction::Errno(EPERM as u32), std::env::consts::ARCH.try_into()?);
    let tested = SeccompFilter::new(rules, refuse, SeccompAction::Allow, arch)?;
    program.extend(BpfProgram::try_from(tested)?);

    // Calls that it does not name fall through to its last instruction. They are judged by ranges,
    // since the kernel runs a new filter once for every call, and each sandbox waits for that.
    let refusal = program.pop();
    program.push(load(NUMBER));
    plain.sort_unstable();
    for run in plain.chunk_by(|a, b| b - a <= 1) {
        program.extend(answer(run[0], run[run.len() - 1], SECCOMP_RET_ALLOW));
    }
    if let Some(call) = number(SAID_TO_BE_MISSING) {
        program.extend(answer(call, call, SECCOMP_RET_ERRNO | ENOSYS as u32));
    }
    program.extend(refusal);
    Ok(program)
}
