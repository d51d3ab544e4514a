//! `verify` beside cosign, on the attestation of a real run.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use crate::bench::{Bench, installed};
use crate::table::{Row, Target};
use crate::timing::{self, race};

const OURS: &str = "verify usual/attestation.sigstore.json --pub ci.pub.pem --subject app.tar";
const COSIGN: &str = "verify-blob-attestation --key ci.pub.pem --insecure-ignore-tlog \
    --type https://in-toto.io/attestation/test-result/v0.1 \
    --bundle usual/attestation.sigstore.json app.tar";

/// The envelope of a run of every proof, made when it is first needed.
pub fn usual_attestation(bench: &Bench) -> Result<PathBuf> {
    let envelope = bench.path("usual/attestation.dsse.json");
    if !envelope.exists() {
        let line = "prove --key ci.pem --subject app.tar --out usual";
        timing::process(&mut bench.sandproof(line), b"", 0)?;
    }
    Ok(envelope)
}

pub fn verify(bench: &Bench) -> Result<Vec<Row>> {
    let cosign = installed("cosign", "cosign 3")?;
    let unshare = installed("unshare", "util-linux")?;
    usual_attestation(bench)?;
    // cosign would call public services, so both run without a network.
    let offline = |program: &OsStr, line: &str| {
        let mut command = bench.command(&unshare, "--map-root-user --net");
        command.arg(program).args(line.split_whitespace());
        Ok(timing::process(&mut command, b"", 0)?.0)
    };
    let [ours, cosign] = race(
        31,
        Duration::from_millis(20),
        [&|_| offline(bench.binary.as_ref(), OURS), &|_| offline(cosign.as_ref(), COSIGN)],
    )?;
    let row = Row::new("`verify`, whole process", ours, "cosign", cosign);
    Ok(vec![row.target(Target::OneIn(5.0))])
}
