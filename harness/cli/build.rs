//! Makes the small guest, which is what is sent into a sandbox.
//!
//! Stable Cargo cannot embed one program of a workspace in another. So this script is that program:
//! it is linked with the guest and little else, and leaves a compressed copy of itself for `main.rs`.

use std::path::Path;
use std::process::ExitCode;
use std::{env, fs, io};

fn main() -> io::Result<ExitCode> {
    let args = Vec::from_iter(env::args_os().skip(1));
    match args.first().and_then(|first| first.to_str()) {
        Some("__guest") => sandproof_guest::main(&args[1..]),
        Some("__pod") => Ok(sandproof_guest::pod_main(&args[1..])),
        _ => copy_itself().map(|()| ExitCode::SUCCESS),
    }
}

fn copy_itself() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).unwrap_or_default();
    let is_static = variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    // It must run where the binary runs, with the same libraries. If not, the whole binary is sent.
    let is_alike =
        variable("HOST") == variable("TARGET") && is_static == cfg!(target_feature = "crt-static");
    let program = if is_alike { fs::read(env::current_exe()?)? } else { Vec::new() };
    let deflated = miniz_oxide::deflate::compress_to_vec(&program, 9);
    fs::write(Path::new(&variable("OUT_DIR")).join("guest.deflate"), deflated)
}
