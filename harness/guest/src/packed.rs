//! A request that came as an argument, in a sandbox that outlasts it.

use std::ffi::OsString;
use std::path::PathBuf;

use sandproof_protocol::packed::{ARGUMENT, PAGE, mark, pack, unpack};

use crate::os::process;

pub struct Packed {
    pub request: Vec<u8>,
    /// Where a long reply waits to be fetched.
    spill: PathBuf,
}

impl Packed {
    /// Takes it from the front of the arguments, if it is there.
    pub fn take(args: &mut &[OsString]) -> Option<Self> {
        let [flag, request, spill, rest @ ..] = *args else { return None };
        if flag != ARGUMENT {
            return None;
        }
        let Some(request) = request.to_str().and_then(unpack) else {
            process::fail(2, format_args!("the request was cut or altered on its way"))
        };
        *args = rest;
        Some(Self { request, spill: spill.into() })
    }

    /// What to print for this reply.
    pub fn frame(&self, reply: &str) -> String {
        let word = pack(reply.as_bytes());
        if word.len() > PAGE && std::fs::write(&self.spill, &word).is_ok() {
            mark("spilled", &word.len().to_string())
        } else {
            mark("reply", &word)
        }
    }
}
