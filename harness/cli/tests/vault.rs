//! `--sign-cmd` against a real Vault and its transit engine, as `docs/attestation.md` has it.

mod desk;
mod need;

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use desk::{Desk, Done};
use libtest_mimic::Arguments;
use need::{Need, trial};

const TOKEN: &str = "the-root-token-of-this-test";
const SIGN: &str = "base64 -w0 | vault write -field=signature transit/sign/ci input=-";

fn main() {
    let needs = [Need::Program("vault"), Need::Program("jq")];
    let trials = vec![trial("a_run_signed_through_vault_verifies", &needs, signed_through_vault)];
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

/// A server in dev mode, on loopback, that lasts as long as this.
struct Vault {
    server: Child,
    address: String,
}

impl Vault {
    fn start(desk: &Desk) -> Self {
        let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let flags = format!("-dev-listen-address={free} -dev-root-token-id={TOKEN}");
        let mut server = desk.program("vault", &format!("server -dev -dev-no-store-token {flags}"));
        let server = server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let (vault, began) = (Self { server, address: format!("http://{free}") }, Instant::now());
        while vault.run(desk.program("vault", "token lookup"), TOKEN).code != Some(0) {
            assert!(began.elapsed() < Duration::from_secs(120), "Vault did not start");
            std::thread::sleep(Duration::from_millis(200));
        }
        vault
    }

    fn run(&self, mut command: Command, token: &str) -> Done {
        Done::of(command.env("VAULT_ADDR", &self.address).env("VAULT_TOKEN", token))
    }
}

impl Drop for Vault {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

fn signed_through_vault() {
    let (desk, manual) = (Desk::new(), include_str!("../../../docs/attestation.md"));
    let vault = Vault::start(&desk);
    let set_up = manual.split("```").find(|block| block.contains("vault secrets enable")).unwrap();
    assert!(manual.contains(SIGN));
    desk.write("set-up.sh", set_up.trim_start_matches("sh"));
    vault.run(desk.program("sh", "-e set-up.sh"), TOKEN).exits(0);

    let prove = |token| {
        let line = "prove --sandbox-cmd {host_guest} --only playground-semantics";
        let line = format!("{line} --sign-cmd '{SIGN}' --sign-pub vault.pub.pem");
        vault.run(desk.command(&line), token)
    };
    prove(TOKEN).exits(0);
    let verify =
        |key| desk.run(&format!("verify sandproof-out/attestation.dsse.json --pub {key} --json"));
    assert_eq!(verify("vault.pub.pem").json()["authentic"], true);
    assert_eq!(verify("ci.pub.pem").json()["authentic"], false);

    prove("a-wrong-token").exits(2).says("permission denied").says("--sign-cmd failed");
    vault.run(desk.program("vault", "write -f transit/keys/ci/rotate"), TOKEN).exits(0);
    prove(TOKEN).exits(2).says("it is not the signature of the key");
}
