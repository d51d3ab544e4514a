//! What runs in a witness pod: the proofs, with the node's processes in sight.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::{self, Write};
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::Context;
use async_trait::async_trait;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::oneshot;

use super::messages::{Brief, FromWitness, line};
use crate::probe::{ClusterCall, ClusterLink};
use crate::run::prover::Prover;
use crate::run::scheduler::Notice;
use crate::run::selection::Selection;
use crate::targets::pods::OnNode;
use crate::targets::pods::link::ToWitness;

/// The first argument with which the binary must call [`witness_main`].
pub const WITNESS_ARGUMENT: &str = "__witness";

/// The harness, at the other end of stdin and stdout.
#[derive(Default)]
struct Harness {
    asked: Cell<u32>,
    waiting: RefCell<HashMap<u32, oneshot::Sender<Value>>>,
}

fn tell(message: &FromWitness) {
    // When the harness has gone, stdin says so.
    let _ = io::stdout().write_all(line(message).as_bytes());
}

#[async_trait(?Send)]
impl ClusterLink for Harness {
    async fn call(&self, call: ClusterCall) -> Value {
        let (number, (sender, answer)) =
            (self.asked.replace(self.asked.get() + 1), oneshot::channel());
        self.waiting.borrow_mut().insert(number, sender);
        tell(&FromWitness::ClusterCall(number, call));
        let _awaited = Awaited(self, number);
        answer.await.unwrap_or_default()
    }
}

/// Calls off a call that is dropped before its answer has come.
struct Awaited<'a>(&'a Harness, u32);

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        if self.0.waiting.borrow_mut().remove(&self.1).is_some() {
            tell(&FromWitness::Dropped(self.1));
        }
    }
}

/// Reads what to prove from stdin, and proves it.
pub fn witness_main() -> ExitCode {
    let threads = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let done = threads.map_err(Into::into).and_then(|threads| {
        let done = threads.block_on(witness());
        threads.shutdown_background();
        done
    });
    tell(&FromWitness::Done(done.map(Box::new).map_err(|error| format!("{error:#}"))));
    ExitCode::SUCCESS
}

async fn witness() -> anyhow::Result<sandproof_attestations::run::Run> {
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    let brief = serde_json::from_str(&lines.next_line().await?.unwrap_or_default());
    let Brief { record, pod, terms, suites, only, custom, jobs } =
        brief.context("--guest-image is not made from this sandproof")?;
    let harness = Rc::new(Harness::default());
    let target = OnNode { record, pod, cluster_link: harness.clone(), decoys: Rc::default() };
    let prover = Prover {
        terms,
        selection: Selection { suites, only },
        custom,
        jobs,
        ..Prover::new("".into())
    };
    let listen = async {
        while let Some(line) = lines.next_line().await? {
            match serde_json::from_str(&line)? {
                ToWitness::Answer(number, value) => {
                    drop(harness.waiting.borrow_mut().remove(&number).map(|it| it.send(value)))
                }
                ToWitness::Said(tag, name) => {
                    target.decoys.get().iter().for_each(|it| it.note_said(&tag, &name))
                }
            }
        }
        anyhow::bail!("the harness has gone")
    };
    let progress = |notice: Notice<'_>| {
        tell(&match notice {
            Notice::Waiting(_) | Notice::NoWitness(_) => return,
            Notice::Planned(_, count) => FromWitness::Planned(count),
            Notice::Started(id) => FromWitness::Started(id.into()),
            Notice::Finished(id) => FromWitness::Finished(id.into()),
            Notice::NotRemoved(what) => FromWitness::NotRemoved(what.into()),
        });
    };
    tokio::select! {
        proved = prover.prove_here(&target, &progress) => Ok(proved?.run),
        gone = listen => gone,
    }
}
