//! sandproof's own secrets. They leave the environment as it starts, so no child can inherit one.

use std::env;
use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

static TOKEN: OnceLock<OsString> = OnceLock::new();
static CANARY_TOKEN: OnceLock<OsString> = OnceLock::new();
static SIGNING_KEY: OnceLock<OsString> = OnceLock::new();

/// Call it before any thread starts.
pub fn take_from_environment() {
    for (name, kept) in [
        (c"SANDPROOF_TOKEN", &TOKEN),
        (c"SANDPROOF_CANARY_TOKEN", &CANARY_TOKEN),
        (c"SANDPROOF_SIGNING_KEY", &SIGNING_KEY),
    ] {
        if let Some(secret) = take(name) {
            sandproof_secrets::conceal(&kept.get_or_init(|| secret).to_string_lossy());
        }
    }
}

/// Also overwrites the value, which `/proc/PID/environ` would go on showing.
#[allow(unsafe_code)]
fn take(name: &CStr) -> Option<OsString> {
    let variable = OsStr::from_bytes(name.to_bytes());
    let secret = env::var_os(variable)?;
    // SAFETY: there is one thread, and `getenv` points at the writable bytes that were just copied.
    unsafe {
        nix::libc::getenv(name.as_ptr()).write_bytes(0, secret.len());
        env::remove_var(variable);
    }
    Some(secret)
}

/// Without the line end that a secret store often adds.
fn trimmed(token: &OnceLock<OsString>) -> Option<String> {
    Some(token.get()?.to_str()?.trim().to_owned()).filter(|token| !token.is_empty())
}

/// `SANDPROOF_TOKEN`.
pub fn token() -> Option<String> {
    trimmed(&TOKEN)
}

/// `SANDPROOF_CANARY_TOKEN`.
pub fn canary_token() -> Option<String> {
    trimmed(&CANARY_TOKEN)
}

/// `SANDPROOF_SIGNING_KEY`.
pub fn signing_key() -> Option<&'static OsStr> {
    SIGNING_KEY.get().map(OsString::as_os_str)
}
