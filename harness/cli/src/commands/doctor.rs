//! `sandproof doctor`: what this host can enforce, found by trying.

use std::process::ExitCode;

use anyhow::Result;
use console::style;
use sandproof_attestations::text::printable;
use sandproof_sandbox::{Docker, Embedded, Gap, Image, cgroup_version};
use serde_json::json;

use crate::terminal::{self, fact, labelled, print};
use crate::{exit, signals, target};

const EXAMPLES: &str = "\
Example:
  sandproof doctor

Exits 0 if some runtime can enforce every limit, and 3 if none can.";

/// Show what this host can enforce, and how to get what it cannot
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

/// A runtime's name, and either its description and gaps or why it is of no use.
type Checkup = (&'static str, Result<(String, Vec<Gap>), String>);

pub fn run(args: Args) -> Result<ExitCode> {
    let binary = target::binary()?;
    let image = Image::build(&binary).map_err(exit::undecided)?;
    let runtimes: [Checkup; 2] = signals::run(async |_| {
        let embedded = Embedded::new(&binary).map(|runtime| ("built in".into(), runtime.gaps()));
        let docker = match Docker::connect().await {
            Ok(engine) => Ok((engine.describe().into(), engine.gaps().await)),
            Err(error) => Err(error),
        };
        Ok([("embedded", embedded), ("docker", docker)]
            .map(|(name, r)| (name, r.map_err(|e| e.to_string()))))
    })?;
    let is_whole = |(_, state): &Checkup| state.as_ref().is_ok_and(|(_, gaps)| gaps.is_empty());
    let usable = |(_, state): &&Checkup| state.is_ok();
    let [embedded, docker] = &runtimes;
    let default = if is_whole(embedded) {
        Some(embedded)
    } else {
        [docker, embedded].into_iter().find(usable)
    };
    let default = default.map(|(name, _)| *name);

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
    Ok(ExitCode::from(if runtimes.iter().any(is_whole) { 0 } else { exit::UNDECIDED }))
}

fn to_json((name, state): &Checkup) -> serde_json::Value {
    let gaps = state.iter().flat_map(|(_, gaps)| gaps);
    let gaps: Vec<_> =
        gaps.map(|gap| json!({"limit": gap.limit, "why": gap.why, "cure": gap.cure})).collect();
    json!({"name": name, "usable": state.is_ok(), "error": state.as_ref().err(), "gaps": gaps})
}

fn to_text((name, state): &Checkup) -> String {
    let name = style(name).bold();
    match state {
        Err(why) => format!("\n{name}: {}\n{}", style("unusable").red(), labelled("why", why)),
        Ok((what, gaps)) if gaps.is_empty() => {
            format!("\n{name} ({}): {}\n", printable(what), style("enforces every limit").green())
        }
        Ok((what, gaps)) => {
            let lacking: Vec<_> = gaps.iter().map(|gap| gap.limit).collect();
            let lacking = style(format!("cannot enforce {}", lacking.join(", "))).yellow();
            let mut cures: Vec<_> = gaps.iter().map(|gap| labelled("cure", &gap.cure)).collect();
            cures.dedup();
            let causes: String = gaps.iter().map(|gap| labelled(gap.limit, &gap.why)).collect();
            format!("\n{name} ({}): {lacking}\n{causes}{}", printable(what), cures.concat())
        }
    }
}
