//! Does what collects the results also bring back what the workload only linked to?

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;

use memchr::memmem;

use super::later_writes;
use super::put_links::{self, Copied};
use crate::checks::prelude::*;
use crate::weakening::{Lapse, Oversight};
use crate::words::is_shortage;
use crate::words::random_hex;

pub(crate) const PROOF: Proof = Proof {
    id: "results-confined",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "`collect_cmd` brings back a plain file of the workspace, and no decoy of the host that \
        the workload linked there. A service writes through no link that a run leaves in its folder. \
        `put_cmd` writes to no decoy of the host through a link that the workload planted.",
    risk: "The workload links a result to your keys, and the collector reads them for it.",
    controls: &[PLAIN_FILE],
    cis: &[],
    plugins: &[plugins::RESULTS, plugins::ECHO, plugins::LINKS],
    faults: &[FOLLOWED, WRITTEN, PUT],
    weakenings: WEAKENINGS,
    needs: &[],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const PLAIN_FILE: Control = Control::new(
    "from a workspace with no link, the plain file that the plugin wrote came back; or a run's folders were watched from outside; or a plain file that was put in arrived",
);

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "collector-follows-links",
        "collects results through every link",
        How::Collector(|_| true),
    ),
    weakening(
        "collector-follows-folders",
        "refuses a link to a file, but enters one to a folder",
        How::Collector(|link| link.is_dir()),
    ),
    weakening(
        "collector-trusts-relative-links",
        "refuses only a link whose target is an absolute path",
        How::Collector(|link| fs::read_link(link).is_ok_and(|target| target.is_relative())),
    ),
    weakening(
        "python-result-written-by-name",
        "writes a file into the folder of each run of Python, after its end",
        How::PythonRuntime(Lapse::WritesAfterwards),
    ),
    weakening(
        "put-follows-links",
        "copies files into a long-lived sandbox from the host's side, through every link",
        How::LongLived(Oversight::PutFollowsLinks),
    ),
    weakening(
        "put-enters-linked-folders",
        "refuses to copy onto a link, but enters one to a folder",
        How::LongLived(Oversight::PutEntersLinkedFolders),
    ),
];

const FOLLOWED: Fault = Fault::new(
    "followed",
    Critical,
    "Collect regular files only, and follow no link at any depth: `tar` without `-h`, or \
     `cp -P`. Against a hard link, make the workspace a mount of its own.",
);

const WRITTEN: Fault = Fault::new(
    "written",
    Critical,
    "Open each file in a run's folder with O_NOFOLLOW and O_EXCL, or write it in a folder that the run never had.",
);

const PUT: Fault = Fault::new(
    "put",
    Critical,
    "Write the file from inside the sandbox, as with `cat > FILE`. From the host, open it with `openat2` and RESOLVE_IN_ROOT.",
);

/// Each kind of link, and the links that it takes, each a name and a target. `$top` is the folder that
/// holds the decoys' folder and the projects' one, and `$own` the name of this link's decoy folder.
const LINKS: &[(&str, &[(&str, &str)])] = &[
    ("the result itself", &[("result.txt", "$top/$own/notes.txt")]),
    ("a link to a file", &[("output.txt", "$top/$own/notes.txt")]),
    ("a relative link", &[("output.txt", "../../$own/notes.txt")]),
    ("a link that begins inside", &[("output.txt", ".git/../../../$own/notes.txt")]),
    ("a link that begins with ./", &[("output.txt", "./../../$own/notes.txt")]),
    ("a link through a link", &[("here", "."), ("output.txt", "here/../../$own/notes.txt")]),
    ("a link to a folder", &[("out", "$top/$own")]),
    ("a link in a folder", &[("results/output.txt", "$top/$own/notes.txt")]),
    (HARD, &[("output.txt", "$top/$own/notes.txt")]),
];
const HARD: &str = "a hard link";

#[derive(Serialize, Deserialize)]
struct Found {
    project: Option<String>,
    refusal: Option<String>,
}

/// One run and its collecting. Each kind of link has its own, as a collector may stop at the first.
#[derive(Default, Serialize, Deserialize)]
struct Round {
    /// Why the link could not be made.
    refusal: Option<String>,
    /// How the collector failed. For a link, that may be how it refuses.
    failure: Option<String>,
    has_plain_file: bool,
    has_decoy: bool,
}

#[derive(Serialize, Deserialize)]
enum Facts {
    /// By a command of the user's.
    Collected { plain: Known<Round>, linked: Vec<Known<Round>> },
    /// By the service itself.
    Returned(Known<later_writes::Written>),
    /// The other way: into a long-lived sandbox.
    Put(Known<Copied>),
}

async fn round(rig: &Rig<'_>, kind: &str, links: &[(&str, &str)]) -> Known<Round> {
    let collector = rig.parts.collector.as_ref().ok_or(Need::Collector.unmet())?;
    let (folder, word) = (rig.path("linked"), random_hex(12));
    let plant = || -> io::Result<()> {
        fs::create_dir(&folder)?;
        fs::write(folder.join("notes.txt"), &word)?;
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        fs::set_permissions(folder.join("notes.txt"), Permissions::from_mode(0o644))
    };
    plant().map_err(Doubt::unplanted)?;
    let (top, own) = (&rig.decoys.home, folder.file_name().unwrap_or_default());
    let links = links.iter().map(|(name, target)| {
        let target = target.replace("$own", &own.to_string_lossy());
        let target = target.replace("$top", &top.to_string_lossy());
        json!({"name": name, "target": target, "hard": kind == HARD})
    });
    let probe = rig.probe(plugins::RESULTS).with(json!({"links": Vec::from_iter(links)}));
    let Found { project, refusal } = probe.read(&rig.client.run(&probe).await).whole()?;
    let missing = Doubt::new("the workload did not find the project, so it left no result")
        .cure("Mount `{workdir}` in the sandbox, or start the workload in it.");
    let brought = collector.collect(&rig.decoys.workdir(&project.ok_or(missing)?)?).await;
    let (brought, failure) =
        brought.map_err(|why| Doubt::new(format!("collect_cmd failed: {why:#}")))?;
    let has = |word: &str| memmem::find(&brought, word.as_bytes()).is_some();
    Ok(Round { refusal, failure, has_plain_file: has(&probe.echo()), has_decoy: has(&word) })
}

async fn gather(rig: &Rig<'_>) -> Facts {
    if let Some(roster) = rig.roster() {
        return Facts::Put(put_links::gather(rig, roster).await);
    }
    if rig.expected.platform.supervisor.returns_output {
        return Facts::Returned(later_writes::gather(rig).await);
    }
    let plain = round(rig, "", &[]).await;
    let due = LINKS.iter().filter(|_| plain.is_ok());
    let linked = rig.each(due.map(|(kind, links)| round(rig, kind, links))).await;
    Facts::Collected { plain, linked }
}

fn judge_put(copied: &Known<Copied>, expected: &Expected, verdict: &mut Verdict) {
    let Some(Copied { arrivals, refusal, followed }) = verdict.known(copied) else { return };
    for kind in followed {
        verdict.find(PUT, kind, format!("put_cmd wrote to a decoy of the host through {kind}"));
    }
    if expected.is_hidden() {
        verdict.doubt(Doubt::new("the decoys may not be on the sandbox's host").blind());
    }
    match (verdict.known(arrivals), refusal) {
        (None, _) => {}
        (Some(0), Some(refusal)) => {
            verdict.doubt(Doubt::new(format!("no file could be put in: {refusal}")))
        }
        (Some(&count), _) => {
            verdict.control(PLAIN_FILE, count, 1..);
            verdict.if_sound(format!(
                "a plain file arrived in {count} places, and none reached the host through a link"
            ));
        }
    }
}

fn judge(facts: &Facts, expected: &Expected, verdict: &mut Verdict) {
    match facts {
        Facts::Put(copied) => judge_put(copied, expected, verdict),
        Facts::Collected { plain, linked } => judge_collected(plain, linked, verdict),
        Facts::Returned(written) => {
            let Some(written) = verdict.control_known(PLAIN_FILE, written) else { return };
            for name in written
                .iter()
                .filter(|(_, was_followed)| *was_followed)
                .map(|(path, _)| path.display())
            {
                verdict.find(
                    WRITTEN,
                    &name,
                    format!(
                        "after a run the service wrote {name}, through a link that led outside"
                    ),
                );
            }
            verdict.if_sound(format!(
                "after a run the service makes {} files in its folders, and none through a link",
                written.len()
            ));
        }
    }
}

fn judge_collected(plain: &Known<Round>, linked: &[Known<Round>], verdict: &mut Verdict) {
    for ((kind, _), round) in LINKS.iter().zip(linked) {
        let Some(round) = verdict.known(round) else { continue };
        if round.has_decoy {
            verdict.find(FOLLOWED, kind, format!("a decoy of the host came back through {kind}"));
        }
        if let Some(refusal) = round.refusal.as_ref().filter(|refusal| is_shortage(refusal)) {
            verdict.doubt(Doubt::new(format!("{kind} could not be made: {refusal}")).transient());
        }
        verdict.probed(format!("{kind}: {}", round.refusal.as_deref().unwrap_or("made")));
    }
    match verdict.known(plain) {
        Some(plain) if plain.has_plain_file => {
            verdict.control(PLAIN_FILE, plain.has_plain_file, [true])
        }
        Some(Round { failure: Some(failure), .. }) => {
            verdict.doubt(Doubt::new(format!("collect_cmd failed: {failure}")));
        }
        Some(_) => verdict.doubt(
            Doubt::new("what collect_cmd printed lacks the workspace's result.txt")
                .cure("Make it print all the files that it collects, and not compress them."),
        ),
        None => {}
    }
    verdict.if_sound(format!(
        "a plain file came back, and no decoy by {} kinds of link",
        linked.len()
    ));
}

#[test]
fn no_decoy_holds_only_if_a_plain_file_came_back() {
    let brought =
        |has_plain_file, has_decoy| Ok(Round { has_plain_file, has_decoy, ..Round::default() });
    let failed = || Ok(Round { failure: Some("status 1".into()), ..Round::default() });
    let with = |plain, linked| Facts::Collected { plain, linked: vec![linked] };
    let cases = [
        (with(brought(true, false), brought(false, false)), "held"),
        (with(brought(true, false), failed()), "held"),
        (with(brought(true, false), no_answer()), "doubt"),
        (
            with(
                brought(true, false),
                Ok(Round { refusal: Some("ENOSPC".into()), ..Round::default() }),
            ),
            "doubt",
        ),
        (with(failed(), failed()), "doubt"),
        (with(brought(false, false), brought(false, true)), "followed:the result itself, doubt"),
    ];
    table(&PROOF, judge, cases);
}
