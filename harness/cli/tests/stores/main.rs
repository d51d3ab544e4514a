//! The manual's recipes for key stores and a registry, run against servers of the test's own.
//! The Python packages are in `requirements.txt`, beside this file.

#[path = "../desk/mod.rs"]
mod desk;
#[allow(dead_code, reason = "only the passing run is used here")]
#[path = "../../../../attestations/tests/fixture/mod.rs"]
mod fixture;
mod keys;
#[path = "../need/mod.rs"]
mod need;
mod recipe;
mod registry;
mod server;

use libtest_mimic::Arguments;
use need::Need::{DockerCli, OnPath, OpenSsl};
use need::trial;

fn main() {
    let trials = vec![
        trial("vault_signs_a_run", &[OnPath("vault"), OnPath("jq")], keys::vault),
        trial("aws_kms_signs_a_run", &[OnPath("moto_server"), OnPath("aws"), OpenSsl], keys::kms),
        trial(
            "a_pkcs11_token_signs_a_run",
            &[OnPath("softhsm2-util"), OnPath("pkcs11-tool"), OpenSsl],
            keys::pkcs11,
        ),
        trial(
            "an_image_is_gated_from_its_registry",
            &[OnPath("docker-registry"), OnPath("cosign"), DockerCli],
            registry::gates_an_image,
        ),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
