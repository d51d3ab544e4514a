//! `sandproof replay`: runs an attested run again, and compares.
//!
//! It takes limits and a list of proofs from the attestation, and never a command, a URL, a
//! proxy, a protected path or a plugin's text: those must be given again.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail};
use console::style;
use sandproof_attestations::diff::Diff;
use sandproof_attestations::run::{Outcome, Proof, Run, TargetKind};
use sandproof_attestations::text::{printable, shell_word};
use sandproof_attestations::{Statement, catalogue};
use sandproof_proofs::{CustomProof, Prover, find_proof, find_weakening};
use sandproof_sandbox::flags::words;
use serde::Serialize;
use serde_json::json;

use super::jobs::Jobs;
use super::prove;
use super::runs::overall;
use crate::config::Config;
use crate::exit::{self, undecided};
use crate::target::{self, Choice, RuntimeName, TargetArgs};
use crate::terminal::{self, fact, print, widest};
use crate::trust::output::facts_of_all;
use crate::{signals, trust};

const EXAMPLES: &str = "\
Examples:
  sandproof replay attestation.dsse.json --pub ci.pub.pem
  sandproof replay attestation.dsse.json --pub ci.pub.pem --only fork-bomb
  sandproof replay attestation.dsse.json --pub ci.pub.pem --sandbox-cmd 'docker run --rm -i {image}'

Exits 0 if the outcomes agree, 1 if one differs or the signature is bad, and 3 if the two runs
cannot be compared.";

/// Check an attestation's signature, run its proofs again at its limits, and show what differs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("runtime", |runtime| {
    runtime.help("Replay on the reference executor with this runtime [default: the recorded one]")
}))]
pub struct Args {
    /// An envelope, a Sigstore bundle or a fleet.intoto.jsonl
    file: PathBuf,
    /// A public key to trust (repeatable)
    #[arg(long = "pub", value_name = "KEY", required = true)]
    public: Vec<PathBuf>,
    /// Replay this proof, and show its whole evidence (repeatable)
    #[arg(long, value_name = "ID")]
    only: Vec<String>,
    /// The folder of the custom proofs that were attested
    #[arg(long, value_name = "DIR")]
    plugins: Option<PathBuf>,
    /// Take the target, [network] and [protect] from this file; its limits and allowances are not used
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    jobs: Jobs,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: TargetArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Comparison {
    Agrees,
    Incomparable,
    Differs,
}

#[derive(Serialize)]
struct Pair<'a> {
    id: &'a str,
    /// In a fleet, the node on which the two are furthest apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<&'a str>,
    comparison: Comparison,
    recorded: &'a Proof,
    fresh: Option<&'a Proof>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let statements = match trust::open_all_authentic(&args.file, &args.public)? {
        Ok(statements) => statements,
        Err(reason) if args.json => {
            terminal::print_json(&json!({"result": "not-authentic", "reasons": [reason]}))?;
            return Ok(exit::REFUTED.into());
        }
        Err(reason) => {
            terminal::note(printable(&reason));
            return Ok(exit::REFUTED.into());
        }
    };
    let each = Vec::from_iter(statements.iter().map(|it| it.run().clone()));
    let recorded = &overall(&each);
    if catalogue::proofs(recorded.catalogue_version).is_none() {
        let (version, tool) = (recorded.catalogue_version, &recorded.tool_version);
        return Err(undecided(anyhow!(
            "it is of catalogue {version}; replay it with sandproof {tool}"
        )));
    }
    let settings =
        Config::of_run(recorded).context("its limits cannot be replayed").map_err(undecided)?;
    let custom =
        args.plugins.as_deref().map(CustomProof::load_all).transpose()?.unwrap_or_default();
    let wanted = wanted(recorded, &args.only)?;
    let file = args
        .config
        .as_deref()
        .map(|path| Config::load(Some(path)))
        .transpose()?
        .unwrap_or_default();
    let choice = choose(args.target.over(&file.target), recorded)?;
    check_given_again(&settings, &file)?;
    let weakening =
        recorded.weakening.as_deref().filter(|_| matches!(choice, Choice::Reference(_)));
    let weakening = weakening.map(find_weakening).transpose().map_err(undecided)?;

    let mut prover = Prover::new(target::binary()?);
    prover.canary_token = crate::own_secrets::canary_token();
    prover.terms = settings.terms(choice.usual_deadline()).map_err(undecided)?;
    prover.selection.only = wanted.iter().map(|proof| proof.id.clone()).collect();
    (prover.jobs, prover.custom, prover.weakening) = (args.jobs.jobs.into(), custom, weakening);
    let fresh = signals::run(async |cancel| {
        prover.cancel = cancel;
        let nodes = choice.nodes();
        Ok(prove::prove(&prover, &choice.open().await?, nodes.as_deref()).await?.each)
    })?;

    let pairs: Vec<_> =
        wanted.iter().filter_map(|proof| furthest(&proof.id, &each, &fresh)).collect();
    let result = pairs.iter().map(|pair| pair.comparison).max().unwrap_or(Comparison::Incomparable);
    let mut changes = changes(recorded, &overall(&fresh));
    changes.extend(files_and_mounts(&each, &fresh));
    if args.json {
        let changes: Vec<_> = changes
            .iter()
            .map(|(what, how)| json!({"what": what, "detail": how.join("; ")}))
            .collect();
        terminal::print_json(&json!({"result": result, "changes": changes, "proofs": pairs}))?;
    } else {
        print(&text(&statements, &changes, &pairs, !args.only.is_empty()))?;
    }
    Ok(ExitCode::from(match result {
        Comparison::Agrees => 0,
        Comparison::Differs => exit::REFUTED,
        Comparison::Incomparable => exit::UNDECIDED,
    }))
}

/// The recorded proofs that ran, narrowed by `--only`.
fn wanted<'a>(recorded: &'a Run, only: &[String]) -> Result<Vec<&'a Proof>> {
    let ran: Vec<_> = recorded.proofs.iter().filter(|proof| proof.has_run()).collect();
    if let Some(id) = only.iter().find(|id| !ran.iter().any(|proof| proof.id == **id)) {
        if !id.starts_with(catalogue::CUSTOM_PREFIX) {
            find_proof(id)?;
        }
        bail!("{id} did not run in this attestation, so there is nothing to compare it with");
    }
    if ran.is_empty() {
        return Err(undecided(anyhow!("no proof ran in this attestation")));
    }
    Ok(ran.into_iter().filter(|proof| only.is_empty() || only.contains(&proof.id)).collect())
}

fn choose(given: TargetArgs, recorded: &Run) -> Result<Choice> {
    let target = &recorded.target;
    let flag = |name: &str, value: &Option<String>| {
        value.iter().map(|value| format!("{name} {} ", shell_word(value))).collect::<String>()
    };
    let (command, url) = if target.kind.takes_source() {
        ("--run-cmd", "--service")
    } else if target.kind.is_long_lived() {
        ("--create-cmd", "")
    } else {
        ("--sandbox-cmd", "--executor")
    };
    let digest = target.image.clone().filter(|_| target.kind == TargetKind::Executor);
    match target.kind {
        _ if !given.is_empty() => given.choose(),
        TargetKind::Embedded => Ok(Choice::Reference(Some(RuntimeName::Embedded))),
        TargetKind::Docker => Ok(Choice::Reference(Some(RuntimeName::Docker))),
        _ if let Some(agent) = &target.agent => bail!(
            "replay starts an agent only if it is told to. Run it in that project, with --agent {}",
            shell_word(&agent.name)
        ),
        TargetKind::Here => bail!(
            "replay tests this place only if it is told to. Run it in that sandbox, with --here"
        ),
        _ if let Some(pod) = &target.pod => bail!(
            "replay never runs what an attestation names. Give the manifest of {} again:\n--kubernetes FILE {}{}{}{}{}",
            printable(&pod.source),
            flag("--namespace", &Some(pod.namespace.clone())),
            flag("--container", &Some(pod.container.clone())),
            flag("--witness-namespace", &pod.witness_namespace),
            flag("--guest-image", &pod.guest_image),
            flag("--nodes", &recorded.fleet.as_ref().map(|it| it.selector.clone())),
        ),
        _ => bail!(
            "replay never runs what an attestation names. Read what was tested, and if you trust it, give it again:\n{}{}{}{}{}{}",
            flag(command, &target.command.clone().filter(|_| !target.as_typed)),
            String::from_iter(
                target
                    .further_commands()
                    .map(|(word, line)| flag(&format!("--{word}-cmd"), &line.map(Into::into)))
            ),
            flag(url, &target.url),
            flag("--api", &target.api),
            flag("--expect-digest", &digest),
            // It is split and quoted anew, so that a shell runs nothing of it.
            String::from_iter(target.command.iter().filter(|_| target.as_typed).map(|line| {
                let words =
                    words(line).unwrap_or_default().into_iter().map(|word| shell_word(&word.text));
                format!("-- {}", Vec::from_iter(words).join(" "))
            })),
        ),
    }
}

/// A proxy is contacted, and a path beyond the profile's is opened, only if the user names it too.
fn check_given_again(recorded: &Config, given: &Config) -> Result<()> {
    let quote = |text: &String| printable(&json!(text).to_string());
    let mut tables = String::new();
    let [added @ .., _] = recorded.protect.named();
    let mut lists = added.iter().zip(given.protect.named());
    if lists.any(|((_, paths), (_, named))| paths.iter().any(|path| !named.contains(path))) {
        tables += "\n[protect]";
        for (name, paths) in
            added.into_iter().filter(|(name, paths)| *name != "hidden" || !paths.is_empty())
        {
            let paths: Vec<_> = paths.iter().map(quote).collect();
            tables += &format!("\n{name} = [{}]", paths.join(", "));
        }
    }
    if let Some(network) = recorded.network.as_ref().filter(|_| recorded.network != given.network) {
        tables += "\n[network]";
        for (key, value) in
            json!(network).as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
        {
            tables += &format!("\n{key} = {}", printable(&value.to_string()));
        }
    }
    if !tables.is_empty() {
        bail!(
            "replay opens no path and contacts no proxy that only an attestation names. Read \
             these, and if you trust them, give them again in a file with --config:{tables}"
        );
    }
    Ok(())
}

/// Each node of a fleet is compared with itself. A single run is compared with each fresh one.
fn furthest<'a>(id: &str, recorded: &'a [Run], fresh: &'a [Run]) -> Option<Pair<'a>> {
    let pairs = recorded.iter().flat_map(|before| {
        let same = |now: &&Run| before.fleet.is_none() || now.node() == before.node();
        let now = Vec::from_iter(fresh.iter().filter(same).map(Some));
        let now = if now.is_empty() { vec![None] } else { now };
        now.into_iter().filter_map(move |now| {
            let node = [Some(before), now].into_iter().flatten().find(|it| it.fleet.is_some());
            Some(Pair { node: node.and_then(Run::node), ..pair(before.proof(id)?, now) })
        })
    });
    pairs.max_by_key(|it| (it.comparison, it.recorded.outcome.is_failure()))
}

fn pair<'a>(recorded: &'a Proof, run: Option<&'a Run>) -> Pair<'a> {
    // A custom proof with another digest is another proof.
    let fresh =
        run.and_then(|run| run.proof(&recorded.id)).filter(|it| it.digest == recorded.digest);
    let comparison = match (recorded.outcome, fresh.map(|proof| proof.outcome)) {
        (before, Some(now)) if before == now => Comparison::Agrees,
        // What was not measured, then or now, contradicts nothing.
        (Outcome::Held | Outcome::Broken, Some(Outcome::Held | Outcome::Broken)) => {
            Comparison::Differs
        }
        _ => Comparison::Incomparable,
    };
    Pair { id: &recorded.id, node: None, comparison, recorded, fresh }
}

/// Something that is not as it was, and the lines that say how.
type Change = (&'static str, Vec<String>);

/// What has changed, outcomes aside.
fn changes(recorded: &Run, fresh: &Run) -> Vec<Change> {
    let aspects = |run: &Run| {
        let (host, or_none) =
            (&run.host, |text: &Option<String>| text.clone().unwrap_or("none".into()));
        let cgroups =
            host.cgroup_version.map(|version| format!(", cgroup v{version}")).unwrap_or_default();
        [
            ("tool", run.tool_version.clone()),
            ("catalogue", run.catalogue_version.to_string()),
            ("target", run.target.describe()),
            ("manifest", or_none(&run.target.pod.as_ref().map(|_| run.target.digest.clone()))),
            ("exec", or_none(&run.target.exec_command)),
            ("put", or_none(&run.target.put_command)),
            ("stop", or_none(&run.target.stop_command)),
            ("collect", or_none(&run.target.collect_command)),
            ("image", or_none(&run.target.image)),
            ("host", format!("Linux {} on {}{cgroups}", host.kernel, host.architecture)),
            ("engine", or_none(&host.engine)),
            ("weakening", or_none(&run.weakening)),
        ]
    };
    let mut changes: Vec<_> = (aspects(recorded).into_iter().zip(aspects(fresh)))
        .filter(|(before, now)| before != now)
        .map(|((what, before), (_, now))| {
            (what, vec![format!("was {before}"), format!("now {now}")])
        })
        .collect();
    // A run holds only the files that its own proofs are made of.
    let is_altered = |name: &String, text| {
        fresh
            .plugins
            .get(name)
            .map_or(name.starts_with(catalogue::CUSTOM_PREFIX), |now| now != text)
    };
    let altered = recorded.plugins.iter().filter(|(name, text)| is_altered(name, *text));
    let altered: Vec<_> = altered.map(|(name, _)| name.as_str()).collect();
    if !altered.is_empty() {
        changes.push(("plugins", vec![format!("changed or missing: {}", altered.join(", "))]));
    }
    changes
}

/// What the target names may have changed, though its words have not.
fn files_and_mounts(recorded: &[Run], fresh: &[Run]) -> Vec<Change> {
    let diff = Diff::between_all(&Vec::from_iter(recorded), &Vec::from_iter(fresh));
    let changes = diff.changes.iter().filter_map(|change| {
        let what = match change.kind {
            "file" | "mount" => change.kind,
            "finding" if change.id == "host-hidden/mount" => "mount",
            _ => return None,
        };
        let place = change.subject.as_ref().unwrap_or(&change.id);
        let [was, now] = [&change.old, &change.new].map(|text| text.as_deref().unwrap_or("none"));
        Some((what, vec![format!("{place} was {was}"), format!("now {now}")]))
    });
    changes.collect()
}

fn text(statements: &[Statement], changes: &[Change], pairs: &[Pair<'_>], in_full: bool) -> String {
    let mut text =
        format!("{}\n{}", style("recorded").bold(), facts_of_all(&Vec::from_iter(statements)));
    text += &format!("\n{}\n", style("changed since").bold());
    for (what, how) in changes {
        text.extend([*what, ""].iter().zip(how).map(|(label, line)| fact(label, line)));
    }
    if changes.is_empty() {
        text += "nothing: the same tool, target, files, mounts, image, plugins and host\n";
    }
    let ids = widest(pairs.iter().map(|pair| pair.id));
    text +=
        &format!("\n{}\n", style(format!("  {:<ids$}  {:<14} fresh", "proof", "recorded")).bold());
    for Pair { id, node, comparison, recorded, fresh } in pairs {
        let mark = if *comparison == Comparison::Agrees { ' ' } else { '!' };
        let now = match fresh {
            Some(fresh) => {
                format!("{} {}", terminal::outcome(fresh.outcome, 14), printable(&fresh.summary))
            }
            None if node.is_some() => "not run: give --nodes as it was".into(),
            None => "not run: give the very same proof with --plugins".into(),
        };
        let node = node.filter(|_| *comparison != Comparison::Agrees);
        let now = now + &node.map(|it| format!(" (on {})", printable(it))).unwrap_or_default();
        text += &format!(
            "{mark} {:<ids$}  {} {now}\n",
            printable(id),
            terminal::outcome(recorded.outcome, 14)
        );
    }
    for pair in pairs.iter().filter(|pair| in_full || pair.comparison != Comparison::Agrees) {
        for (when, proof) in [("recorded", Some(pair.recorded)), ("fresh", pair.fresh)] {
            let heading = style(format!("{}, {when}", printable(pair.id))).bold();
            text.extend(proof.map(|proof| format!("\n{heading}\n{}", terminal::evidence(proof))));
        }
    }
    let ids = |comparison| {
        let ids: Vec<_> =
            pairs.iter().filter(|p| p.comparison == comparison).map(|p| p.id).collect();
        Some(printable(&ids.join(", "))).filter(|ids| !ids.is_empty())
    };
    let verdict = match (ids(Comparison::Differs), ids(Comparison::Incomparable)) {
        (Some(ids), _) => style(format!("DIFFERS: {ids}")).red(),
        (None, Some(ids)) => style(format!("CANNOT BE COMPARED: {ids}")).yellow(),
        (None, None) => {
            style(format!("AGREES: {0} of {0} outcomes are as recorded", pairs.len())).green()
        }
    };
    text += &format!("\n{}\n", verdict.bold());
    if pairs
        .iter()
        .any(|pair| pair.comparison == Comparison::Agrees && pair.recorded.outcome.is_failure())
    {
        text += "A failure that repeats is still a failure; `sandproof verify` is the gate.\n";
    }
    text
}
