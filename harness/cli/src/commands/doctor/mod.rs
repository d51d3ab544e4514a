//! `sandproof doctor`: what this host can enforce, found by trying.

mod cluster;
mod line;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use console::style;
use sandproof_attestations::run::Outcome;
use sandproof_attestations::text::printable;
use sandproof_proofs::{Candidate, Interrupted, Prover, Reference, RuntimeKind};
use sandproof_sandbox::{Docker, Gap, Image, cgroup_version};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::target::{Choice, TargetArgs};
use crate::terminal::{self, fact, labelled, print};
use crate::{exit, signals, target};

const EXAMPLES: &str = "\
Examples:
  sandproof doctor
  sandproof doctor -- docker run --rm my-image
  sandproof doctor --kubernetes sandbox.yaml --witness-namespace witness

Starts sandboxes on each runtime, and looks for their processes and cgroups as `prove` does.
Exits 0 if the runtime that `prove` picks enforces every limit and can be seen from here, else 3.

With --kubernetes it checks the permissions, starts the pod, and looks for it from the witness pod.";

/// The name of the gap of a runtime whose sandboxes cannot be seen.
const VISIBILITY: &str = "visibility";
const VISIBILITY_CURE: &str = "\
Run sandproof on the engine's own host, and not in a container beside it. In a privileged \
container, use `--runtime embedded`. If /proc is mounted with hidepid, run as root or in the group \
of its gid= option.";

/// The proofs that read a sandbox's process and its cgroup from outside, each with its limit.
const TRIALS: [(&str, &str); 2] = [("non-root", "user"), ("cpu-capped", "cpus")];

/// Show what this host can enforce, and how to get what it cannot
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_args = hide_other_targets)]
pub struct Args {
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: TargetArgs,
}

fn hide_other_targets(flag: clap::Arg) -> clap::Arg {
    let others = [
        "runtime",
        "sandbox_cmd",
        "stop_cmd",
        "collect_cmd",
        "executor",
        "expect_digest",
        "service",
        "api",
        "run_cmd",
    ];
    let is_other = others.contains(&flag.get_id().as_str());
    flag.hide(is_other)
}

/// What came of trying one runtime.
struct Checkup {
    name: &'static str,
    /// How many limits it says it lacks, by which `prove` chooses. `None` if it cannot be set up.
    admitted: Option<usize>,
    /// Its description and all its gaps, or why it is of no use.
    state: Result<(String, Vec<Gap>), String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if !args.target.is_empty() {
        return match args.target.choose()? {
            choice @ (Choice::Command { is_typed: true, .. }
            | Choice::LongLived(_)
            | Choice::Here) => line::run(choice, args.json),
            choice => cluster::run(choice, args.json),
        };
    }
    let binary = target::binary()?;
    let image = Image::build(&binary).map_err(exit::undecided)?;
    let runtimes = signals::run(async |cancel| {
        let (embedded, docker) = tokio::join!(
            examine(&binary, RuntimeKind::Embedded, &cancel),
            examine(&binary, RuntimeKind::Docker, &cancel),
        );
        ensure!(!cancel.is_cancelled(), Interrupted);
        Ok([embedded, docker])
    })?;
    let is_whole = |it: &Checkup| it.state.as_ref().is_ok_and(|(_, gaps)| gaps.is_empty());
    let chosen = runtimes.iter().filter(|it| it.admitted.is_some()).min_by_key(|it| it.admitted);
    let default = chosen.map(|it| it.name);

    let kernel = rustix::system::uname().release().to_string_lossy().into_owned();
    let uid = rustix::process::geteuid().as_raw();
    if args.json {
        let runtimes: Vec<_> = runtimes.iter().map(to_json).collect();
        terminal::print_json(&json!({
            "kernel": kernel,
            "cgroup_version": cgroup_version(),
            "uid": uid,
            "image": image.digest(),
            "default_runtime": default,
            "runtimes": runtimes,
        }))?;
    } else {
        let cgroups =
            cgroup_version().map_or("no cgroups".into(), |version| format!("cgroup v{version}"));
        let mut text = fact("host", &format!("Linux {kernel}, {cgroups}, uid {uid}"))
            + &fact("image", image.digest());
        text += &fact("default", default.unwrap_or("no runtime is usable"));
        text.extend(runtimes.iter().map(to_text));
        print(&text)?;
    }
    Ok(ExitCode::from(if chosen.is_some_and(is_whole) { 0 } else { exit::UNDECIDED }))
}

async fn examine(binary: &Path, kind: RuntimeKind, cancel: &CancellationToken) -> Checkup {
    let mut admitted = None;
    let tried = async {
        let what = match kind {
            RuntimeKind::Embedded => "built in".into(),
            RuntimeKind::Docker => Docker::connect().await?.describe().into(),
        };
        let reference = Reference::open(binary, Some(kind)).await?;
        admitted = Some(reference.gaps.len());
        anyhow::Ok((what, gaps_in_practice(binary, reference, cancel).await?))
    };
    let state = tried.await.map_err(|error| format!("{error:#}"));
    let name = if kind == RuntimeKind::Embedded { "embedded" } else { "docker" };
    Checkup { name, admitted, state }
}

/// The gaps that a runtime admits, and those that show when it runs real proofs.
async fn gaps_in_practice(
    binary: &Path,
    reference: Reference,
    cancel: &CancellationToken,
) -> Result<Vec<Gap>> {
    let mut gaps = reference.gaps.clone();
    let mut trials = TRIALS.to_vec();
    // A sandbox without a CPU limit may have no cgroup to look for.
    trials.retain(|(_, limit)| *limit != "cpus" || gaps.iter().all(|gap| gap.limit != "cpus"));
    let mut prover = Prover::new(binary.into());
    prover.selection.only = trials.iter().map(|(id, _)| (*id).into()).collect();
    (prover.pool, prover.cancel) = (0, cancel.clone());
    let run = prover.prove(&Candidate::reference(reference), &|_| ()).await?.run;
    for (id, limit) in trials {
        let Some(proof) = run.proof(id) else { continue };
        let (limit, cure) = match proof.outcome {
            Outcome::Held => continue,
            Outcome::Broken => (limit, proof.cure.clone().unwrap_or_default()),
            _ => (VISIBILITY, VISIBILITY_CURE.into()),
        };
        if gaps.iter().all(|gap| gap.limit != limit) {
            let why = format!("the proof {id} was {}: {}", proof.outcome, proof.summary);
            gaps.push(Gap { limit, why, cure });
        }
    }
    Ok(gaps)
}

fn to_json(Checkup { name, state, .. }: &Checkup) -> serde_json::Value {
    let gaps = state.iter().flat_map(|(_, gaps)| gaps);
    let gaps: Vec<_> =
        gaps.map(|gap| json!({"limit": gap.limit, "why": gap.why, "cure": gap.cure})).collect();
    json!({"name": name, "usable": state.is_ok(), "error": state.as_ref().err(), "gaps": gaps})
}

fn to_text(Checkup { name, state, .. }: &Checkup) -> String {
    let name = style(name).bold();
    match state {
        Err(why) => format!("\n{name}: {}\n{}", style("unusable").red(), labelled("why", why)),
        Ok((what, gaps)) if gaps.is_empty() => {
            format!("\n{name} ({}): {}\n", printable(what), style("enforces every limit").green())
        }
        Ok((what, gaps)) => {
            let (unseen, limits): (Vec<_>, Vec<_>) =
                gaps.iter().map(|gap| gap.limit).partition(|limit| *limit == VISIBILITY);
            let faults = [
                (!limits.is_empty()).then(|| format!("cannot enforce {}", limits.join(", "))),
                (!unseen.is_empty()).then(|| "its sandboxes cannot be seen from here".into()),
            ];
            let lacking =
                style(faults.into_iter().flatten().collect::<Vec<_>>().join("; ")).yellow();
            let mut cures: Vec<_> = gaps.iter().map(|gap| labelled("cure", &gap.cure)).collect();
            cures.dedup();
            let causes: String = gaps.iter().map(|gap| labelled(gap.limit, &gap.why)).collect();
            format!("\n{name} ({}): {lacking}\n{causes}{}", printable(what), cures.concat())
        }
    }
}
