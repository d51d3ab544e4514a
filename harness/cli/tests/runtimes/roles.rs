//! Parts that this test program plays in a child process: one to be killed, or with other rights.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use sandproof_sandbox::{Docker, Image, Spec, Workspace, set_guardian, unique_name};

use crate::rig::{Kind, Rig, block_on, strict};

const FLAG: &str = "--role";

pub fn command(program: &Path, role: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.arg(FLAG).arg(unique_name()).args(role);
    command
}

/// A child that has made something, and holds it until it is killed.
pub struct Holder {
    child: Child,
    /// The name of what it made.
    pub made: String,
}

impl Holder {
    pub fn new(role: &[&str]) -> Self {
        let mut command = command(&std::env::current_exe().unwrap(), role);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let made = BufReader::new(child.stdout.take().unwrap()).lines().next();
        Self { child, made: made.expect("the child made nothing").unwrap() }
    }

    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

fn hold(made: &str) {
    println!("{made}");
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
}

async fn rig(kind: &str) -> Rig {
    Rig::new(if kind == "Docker" { Kind::Docker } else { Kind::Embedded }).await
}

pub fn play_if_asked() {
    let args: Vec<_> = std::env::args().collect();
    let args: Vec<_> = args.iter().map(String::as_str).collect();
    let [_, FLAG, guardian, role @ ..] = &args[..] else { return };
    // Other tests sweep too, and must not take what this one is about to look at.
    assert!(set_guardian(guardian));
    match *role {
        ["supervisor", kind, tied, tag] => block_on(async {
            let rig = rig(kind).await;
            let spec = Spec { dies_with_supervisor: tied == "tied", watchdog: None, ..strict() };
            hold(&rig.running(&spec, &format!("os.tag('{tag}'); os.sleep(120000)")).await.name);
        }),
        ["sweeper", kind] => block_on(async {
            rig(kind).await.runtime.sweep().await;
            hold("nothing");
        }),
        ["loader", dir] => block_on(async {
            let image = Image::open(dir.as_ref()).unwrap();
            hold(&Docker::connect().await.unwrap().load(&image).await.unwrap().reference);
        }),
        ["environment"] => block_on(crate::command::look_at_the_environment()),
        ["workspace"] => hold(Workspace::create().unwrap().path().to_str().unwrap()),
        ["full-disk", dir] => crate::cache::fill_a_small_disk(dir.as_ref()),
        ["plain-user", dir] => block_on(crate::fields::look_as_a_plain_user(dir.as_ref())),
        _ => panic!("no role {role:?}"),
    }
    std::process::exit(0);
}
