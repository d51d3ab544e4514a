//! `sandproof prove`: the main job.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use console::{StyledObject, style};
use sandproof_attestations::Subject;
use sandproof_attestations::run::{Calibration, Run};
use sandproof_proofs::{Candidate, CustomProof, Prover, Selection, WEAKENINGS, find_weakening};
use serde_json::json;

use super::calibrate;
use super::jobs::Jobs;
use super::runs::{Runs, announce, overall};
use super::{fix, fix_agent};
use crate::config::ConfigArgs;
use crate::exit;
use crate::target::{self, Choice, TargetArgs};
use crate::terminal::{fact, print};
use crate::trust::publish::{Published, Publisher};
use crate::{signals, terminal, trust};

const EXAMPLES: &str = "\
Examples:
  sandproof prove
  sandproof prove --profile agent
  sandproof prove --agent claude --fix
  sandproof prove --runtime docker --calibrate --key release.pem
  sandproof prove --sandbox-cmd 'docker run --rm -i --name {name} {image}' \\
    --stop-cmd 'docker kill {name}'
  SANDPROOF_TOKEN=... sandproof prove --executor http://127.0.0.1:8080 --expect-digest sha256:...
  sandproof prove --service http://127.0.0.1:2000 --api piston
  sandproof prove --kubernetes sandbox.yaml --witness-namespace witness --nodes all
  sandproof prove --create-cmd 'docker run -d --name {name} my-image sleep infinity' \\
      --exec-cmd 'docker exec -i {id} sh -c {script}' --destroy-cmd 'docker rm -f {id}'
  sandproof prove --here
  sandproof prove --policy gate.toml
  sandproof prove --fix -- docker run --rm -it python:3.13 python app.py

Exits 0 if all held, 1 if a proof is broken, and 3 if one is inconclusive or the target cannot be
started. With --policy, exits 0 if the gate allows and 1 if it denies.";

/// Run the proofs against a sandbox, and write a signed attestation and reports
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What the sandbox promises: container, hardened, agent, own-kernel, service, pod or long-lived [default: hardened; service for --service and --run-cmd; agent for --agent; pod for --kubernetes; long-lived for --exec-cmd and --here]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Run this suite: core, adversarial, hardening or custom (repeatable)
    #[arg(long, value_name = "NAME")]
    suite: Vec<String>,
    /// Run this proof, even if the profile does not promise it (repeatable)
    #[arg(long, value_name = "ID")]
    only: Vec<String>,
    /// Add your own proofs from this folder
    #[arg(long, value_name = "DIR")]
    plugins: Option<PathBuf>,
    /// Switch one protection of the reference executor off. The gate denies such a run
    #[arg(long, value_name = "NAME")]
    weaken: Option<String>,
    /// Also show that each proof can fail, and attest that
    #[arg(long)]
    calibrate: bool,
    /// Also apply the cures to a copy of a Docker, Podman or bubblewrap line, a pod or an agent's settings, and prove and print that
    #[arg(long)]
    fix: bool,
    /// Name this file in the attestation; it is not tested (repeatable)
    #[arg(long, value_name = "FILE")]
    subject: Vec<PathBuf>,
    #[command(flatten)]
    signer: trust::SignArgs,
    /// Where to write
    #[arg(long, value_name = "DIR", default_value = "sandproof-out")]
    out: PathBuf,
    /// Exit with this policy's decision on the run
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// How many sandboxes the reference executor starts ahead
    #[arg(long, value_name = "N", default_value_t = 2)]
    pool: u8,
    #[command(flatten)]
    jobs: Jobs,
    /// Add what each proof gathered to this file, for the tests of the judges
    #[arg(long, value_name = "FILE", hide = true)]
    record_facts: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigArgs,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    Publisher::make_way(&args.out)?;
    let mut config = args.config.load()?;
    let target = args.target.over(&config.target);
    let choice = target.clone().choose()?;
    config.fit_to(&choice);
    config.profile = args.profile.or(config.profile).or(choice.own_profile());
    let agent = match &choice {
        Choice::Agent { settings, program } if args.fix => {
            Some((settings.clone(), program.clone()))
        }
        _ => None,
    };
    let original =
        (args.fix && agent.is_none()).then(|| fix::original(&target, &choice)).transpose()?;
    let terms = config.terms(choice.usual_deadline())?;
    let weakening = args.weaken.as_deref().map(find_weakening).transpose()?;
    if weakening.is_some() && !matches!(choice, Choice::Reference(_)) {
        bail!(
            "--weaken is for the reference executor; to weaken your own sandbox, take a flag out"
        );
    }
    let custom =
        args.plugins.as_deref().map(CustomProof::load_all).transpose()?.unwrap_or_default();
    let selection = Selection { suites: args.suite, only: args.only };
    selection.check(&custom)?;
    let publisher =
        Publisher::prepare(&args.out, &args.signer, args.policy.as_deref(), &args.subject)?
            .configured_by(args.config.config.as_deref());
    let mut prover = Prover::new(target::binary()?);
    (prover.terms, prover.selection, prover.custom) = (terms, selection, custom);
    (prover.jobs, prover.pool, prover.weakening) =
        (args.jobs.jobs.into(), args.pool.into(), weakening);
    (prover.facts_file, prover.signing_key) = (args.record_facts, args.signer.key_file());
    prover.canary_token = crate::own_secrets::canary_token();
    publisher.try_out(&prover.custom_sources())?;

    let nodes = choice.nodes();
    let (runs, subjects) = signals::run(async |cancel| {
        prover.cancel = cancel;
        let target = choice.open().await?;
        let Runs { each: mut runs, images } = prove(&prover, &target, nodes.as_deref()).await?;
        let subjects =
            |images: &Vec<String>| Vec::from_iter(images.iter().map(|it| Subject::image(it)));
        let mut subjects = Vec::from_iter(images.iter().map(subjects));
        if target.as_reference().is_some() {
            subjects[0].push(Subject::executor(&Subject::file(&prover.binary)?.digest()));
        }
        if args.calibrate {
            let calibration =
                calibrate_for(&overall(&runs), &prover, target, config.deadline()).await?;
            runs.iter_mut().for_each(|run| run.calibration = Some(calibration.clone()));
        }
        Ok((runs, subjects))
    })?;

    let (run, mut signed) = (overall(&runs), Vec::from_iter(runs.iter().cloned().zip(subjects)));
    let published = match nodes {
        Some(_) => publisher.publish_fleet(signed)?,
        None => publisher.publish(run.clone(), signed.remove(0).1)?,
    };
    if !args.json {
        print_text(&run, &runs, &published)?;
    }
    // The original is attested first, so that it outlasts an interruption here.
    let cure = |original| {
        signals::run(async |_| {
            fix::fix(original, &run, &target, nodes.as_deref(), &mut prover).await
        })
    };
    let mut fixed = original
        .map(cure)
        .transpose()?
        .map(|it| (fix::json(&it, run.target.as_typed), fix::text(&it, run.target.as_typed)));
    if let Some((settings, program)) = agent {
        let cured =
            signals::run(async |_| fix_agent::fix(&settings, program, &run, &prover).await)?;
        fixed = Some((fix_agent::json(&cured), fix_agent::text(&cured)));
    }
    let (as_json, as_text) = fixed.unzip();
    if args.json {
        print_json(&run, &runs, &published, as_json)?
    } else {
        print(&as_text.unwrap_or_default())?
    }
    let code = match &published.decision {
        Some(decision) if decision.allowed => 0,
        Some(_) => exit::REFUTED,
        None => code(&run),
    };
    let built_in = run.target.kind.is_built_in().then(|| of_the_built_in(&run, &published));
    let last_line =
        Vec::from_iter(built_in.into_iter().chain((code == 0).then(|| run.not_tested())));
    if !args.json && !last_line.is_empty() {
        print(&format!("\n{}\n", last_line.join(" ")))?;
    }
    Ok(ExitCode::from(code))
}

/// The exit code that a run earns by itself.
fn code(run: &Run) -> u8 {
    let codes = [exit::of_proofs(&run.proofs), run.calibration.as_ref().map_or(0, calibrate::code)];
    if codes.contains(&exit::REFUTED) { exit::REFUTED } else { codes[0].max(codes[1]) }
}

fn conclusion(run: &Run) -> StyledObject<&'static str> {
    let word = style(run.conclusion()).bold();
    match code(run) {
        0 => word.green(),
        exit::REFUTED => word.red(),
        _ => word.yellow(),
    }
}

/// A pass of our own sandbox must not be taken for one of the user's.
fn of_the_built_in(run: &Run, published: &Published) -> String {
    let subject = match published.decision {
        Some(_) => "This is about".into(),
        None => format!("{} is about", conclusion(run)),
    };
    format!(
        "{subject} sandproof's built-in sandbox. Nothing of yours was tested: give your line after `--`."
    )
}

/// Says what is tested, and proves it with the progress shown.
pub(super) async fn prove(
    prover: &Prover,
    target: &Candidate,
    nodes: Option<&str>,
) -> Result<Runs> {
    if let (Some(weakening), Some(reference)) = (prover.weakening, target.as_reference())
        && let Some(why) = reference.unsupported(weakening)
    {
        bail!("the {} runtime cannot express {}: {why}", reference.kind(), weakening.name);
    }
    announce(target);
    Runs::of(prover, target, nodes).await
}

/// Calibrates the proofs that ran, on the run's own runtime or else the best one here.
async fn calibrate_for(
    run: &Run,
    prover: &Prover,
    target: Candidate,
    deadline: Option<Duration>,
) -> Result<Calibration> {
    let target = match target.as_reference() {
        Some(_) => target,
        None => Candidate::reference(target::reference(None).await?),
    };
    let weakenings: Vec<_> = WEAKENINGS.iter().filter(|it| it.bears_on(run)).collect();
    let mut calibrator = calibrate::prover(deadline, prover.jobs)?;
    calibrator.cancel = prover.cancel.clone();
    calibrate::calibrate(&calibrator, &target, &weakenings).await
}

fn print_json(
    run: &Run,
    each: &[Run],
    published: &Published,
    fixed: Option<serde_json::Value>,
) -> Result<()> {
    let files: Vec<_> = published.files.iter().map(|file| file.to_string_lossy()).collect();
    let mut document = json!({
        "result": run.result(),
        "profile": run.terms.profile,
        "target": run.target,
        "weakening": run.weakening,
        "proofs": run.proofs,
        "not_tested": run.not_tested(),
        "calibration": run.calibration,
        "files": files,
        "verify_command": published.verify_command(),
    });
    if let Some(decision) = &published.decision {
        (document["allowed"], document["reasons"]) =
            (json!(decision.allowed), json!(decision.reasons));
        document["waivers"] = json!(decision.waivers);
        document["accept_command"] = json!(decision.accept_command(&published.arguments));
    }
    if run.fleet.is_some() {
        let node =
            |it: &Run| json!({"name": it.node(), "result": it.result(), "proofs": it.proofs});
        document["nodes"] = each.iter().map(node).collect();
    }
    if let Some(fixed) = fixed {
        document["fixed"] = fixed;
    }
    terminal::print_json(&document)
}

fn print_text(run: &Run, each: &[Run], published: &Published) -> Result<()> {
    let mut text =
        if run.fleet.is_some() { terminal::fleet(each) } else { terminal::proofs(&run.proofs) };
    text.extend(run.calibration.iter().map(terminal::calibration));
    let tally = format!("{}, in {:.1} s", run.tally(), run.duration().as_secs_f64());
    text += &match published.decision {
        // The decision follows, and is the only verdict.
        Some(_) => format!("\n{}", fact("proofs", &tally)),
        None => format!("\n{}: {tally}\n", conclusion(run)),
    };
    text.extend(
        run.weakening
            .iter()
            .map(|name| fact("weakened", &format!("{name}, so no gate allows this run"))),
    );
    text += &fact("target", &run.target.digest);
    let agent = run.target.agent.iter().flat_map(|agent| agent.describe());
    text.extend(agent.map(|(label, value)| fact(&label.to_lowercase(), &value)));
    text.extend(run.target.image.iter().map(|digest| fact("image", digest)));
    let names: Vec<_> = published.files.iter().filter_map(|f| f.file_name()?.to_str()).collect();
    let folder = published.files[0].with_file_name("");
    text += &fact("wrote", &format!("{} in {}", names.join(", "), folder.display()));
    text += &fact("verify", &published.verify_command());
    print(&text)?;
    if let Some(decision) = &published.decision {
        trust::print_decision(decision, &published.arguments);
    }
    Ok(())
}
