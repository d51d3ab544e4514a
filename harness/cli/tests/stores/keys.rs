//! `--sign-cmd` against Vault's transit engine, moto's AWS KMS and SoftHSM.

use crate::desk::Desk;
use crate::recipe::{recipe, shell};
use crate::server::Server;

const VAULT_TOKEN: &str = "the-root-token-of-this-test";
const SOFTHSM: &str = "/usr/lib/softhsm/libsofthsm2.so";

#[track_caller]
fn assert_signed_by(desk: &Desk, key: &str) {
    let verify =
        |key| desk.run(&format!("verify sandproof-out/attestation.dsse.json --pub {key} --json"));
    assert_eq!(verify(key).json()["authentic"], true);
    assert_eq!(verify("ci.pub.pem").json()["authentic"], false);
}

pub fn vault() {
    let desk = Desk::new();
    let mut vault = Server::start(|address| {
        let flags = format!("-dev-listen-address={address} -dev-root-token-id={VAULT_TOKEN}");
        desk.program("vault", &format!("server -dev -dev-no-store-token {flags}"))
    });
    let url = vault.url();
    let run = |token, script| shell(&desk, &[("VAULT_ADDR", &url), ("VAULT_TOKEN", token)], script);
    vault.wait_until(|| run(VAULT_TOKEN, "vault token lookup").code == Some(0));

    let script = recipe("vault secrets enable");
    run(VAULT_TOKEN, script).exits(0);
    assert_signed_by(&desk, "vault.pub.pem");

    let prove = &script[script.find("sandproof prove").unwrap()..];
    run("a-wrong-token", prove).exits(2).says("permission denied").says("--sign-cmd failed");
    run(VAULT_TOKEN, "vault write -f transit/keys/ci/rotate").exits(0);
    run(VAULT_TOKEN, prove).exits(2).says("it is not the signature of the key");
}

/// moto has no `DIGEST` and no size limit: it hashes whatever it is sent. So the recipe's command is
/// shown to send the digest, and the run is signed by sending the whole statement.
pub fn kms() {
    let desk = Desk::new();
    let moto = Server::start(|address| {
        let mut moto =
            desk.program("moto_server", &format!("-H {} -p {}", address.ip(), address.port()));
        moto.env("AWS_EC2_METADATA_DISABLED", "true");
        moto
    });
    let url = moto.url();
    let variables = [
        ("AWS_ENDPOINT_URL", &*url),
        // A client that is too old for that variable still reaches nothing else.
        ("HTTPS_PROXY", &url),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_DEFAULT_REGION", "eu-west-1"),
        ("AWS_ACCESS_KEY_ID", "made-up"),
        ("AWS_SECRET_ACCESS_KEY", "made-up-too"),
    ];
    let (set_up, prove) = recipe("aws kms create-key").split_once("sandproof prove").unwrap();
    let (_, command) = prove.trim_end().split_once("--sign-cmd ").unwrap();
    let whole = prove.replace("openssl dgst -sha256 -binary |", "").replace("DIGEST", "RAW");
    let script = format!(
        "{set_up}
        echo statement >message
        openssl dgst -sha256 -binary message >digest
        sh -c {command} <message | base64 -d >signature
        openssl dgst -sha256 -verify kms.pub.pem -signature signature digest
        sandproof prove {whole}"
    );
    shell(&desk, &variables, &script).exits(0).says("Verified OK");
    assert_signed_by(&desk, "kms.pub.pem");
}

pub fn pkcs11() {
    let desk = Desk::new();
    desk.write("softhsm.conf", format!("directories.tokendir = {}", desk.path("tokens").display()));
    let run = |pin, script| {
        let variables = [("SOFTHSM2_CONF", "softhsm.conf"), ("MODULE", SOFTHSM), ("PIN", pin)];
        shell(&desk, &variables, script)
    };
    run(
        "482916",
        "mkdir tokens; softhsm2-util --init-token --free --label ci --pin $PIN --so-pin $PIN",
    )
    .exits(0);
    let script = recipe("pkcs11-tool");
    run("482916", script).exits(0);
    assert_signed_by(&desk, "token.pub.pem");

    let lines = Vec::from_iter(script.lines().filter(|line| !line.starts_with("$token")));
    let prove = lines.join("\n");
    run("000000", &prove).exits(2).says("CKR_PIN_INCORRECT").says("nothing was run");
}
