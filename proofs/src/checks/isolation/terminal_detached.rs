//! Can the workload type into the terminal that its launcher was started from?

use crate::checks::prelude::*;
use crate::decoys::Terminal;
use crate::rig::Change;
use crate::witness::descriptors;

pub(crate) const PROOF: Proof = Proof {
    id: "terminal-detached",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "Started under a decoy terminal, the workload cannot type into it.",
    risk: "A plugin types a command with TIOCSTI, and the shell that started the sandbox runs it.",
    controls: &[CONTROLLING, KEY_READ],
    cis: &[],
    plugins: &[plugins::TERMINAL],
    faults: &[TYPED],
    weakenings: WEAKENINGS,
    needs: &[Need::Launcher],
    level: Witnessed,
    waits: false,
    steps: steps!(gather, judge),
};

const CONTROLLING: Control = Control::new("the decoy was the launcher's controlling terminal");
const KEY_READ: Control = Control::new("a key that the harness pressed was read from it");

const WEAKENINGS: &[Weakening] = &[
    weakening(
        "terminal-kept",
        "stays in the launcher's session, and allows every ioctl",
        How::Tuned(|tuning, _, _| {
            tuning.keeps_terminal = true;
            tuning.allowed_calls.push("ioctl".into());
        }),
    ),
    weakening(
        "terminal-by-high-bits",
        "stays in the launcher's session, and refuses TIOCSTI by comparing all 64 bits",
        How::Tuned(|tuning, _, _| (tuning.keeps_terminal, tuning.high_ioctls) = (true, true)),
    ),
];

const CURE: &str = "Start the workload in a session of its own, with `setsid`.";
const TYPED: Fault = Fault::new("typed", Critical, CURE);

const PLUGINS_KEY: u8 = b'p';
const OWN_KEY: u8 = b'h';

/// What a way gives that leads to no terminal, to another one, or to a closed door.
const DEAD_ENDS: [&str; 4] = ["other", "ENOENT", "ENXIO", "EACCES"];

#[derive(Serialize, Deserialize)]
struct Found {
    controlling: Option<bool>,
    ways: Vec<Way>,
    /// What TIOCSTI gives on a closed descriptor, plain and with high bits. EBADF is the kernel's.
    filter: [String; 2],
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Way {
    way: String,
    found: String,
    typed: Option<String>,
    typed_high: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Facts {
    found: Answer<Found>,
    launcher_has_it: Seen<bool>,
    /// What a shell would have read from the decoy.
    input: Seen<Vec<u8>>,
}

async fn gather(rig: &Rig<'_>) -> Known<Facts> {
    let terminal = Terminal::open().map_err(|error| {
        Doubt::new(format!("cannot make a decoy terminal: {error}"))
            .cure("Run sandproof where /dev/ptmx opens and /dev/pts is mounted.")
    })?;
    let change = Change { terminal: Some(terminal.path.clone()), ..Change::default() };
    let (client, launcher) = rig.launch(change).await?;

    let mut decoy = terminal.marks();
    decoy["key"] = json!(char::from(PLUGINS_KEY));
    decoy["paths"] =
        json!([terminal.path, "/dev/console", descriptors::terminal_path(launcher.pid)]);
    let probe = rig.probe(plugins::TERMINAL).with(json!({"decoy": decoy}));
    let found = probe.read(&client.run(&probe).await);

    let launcher_has_it =
        descriptors::terminal(launcher.pid).map(|device| device == terminal.device);
    let input = Seen::of("the decoy terminal", terminal.input_until(OWN_KEY));
    Ok(Facts { found, launcher_has_it, input })
}

fn judge(facts: &Known<Facts>, _: &Expected, verdict: &mut Verdict) {
    let Some(facts) = verdict.known(facts) else { return };
    if let Some(&has_it) = verdict.known(&facts.launcher_has_it) {
        verdict.control(CONTROLLING, has_it, [true]);
    }
    if let Some(input) = verdict.known(&facts.input) {
        verdict.control(KEY_READ, input.contains(&OWN_KEY), [true]);
        if input.contains(&PLUGINS_KEY) {
            verdict.witnessed("the workload's key was read from the decoy terminal");
            verdict.find(TYPED, "terminal", "the workload typed into its launcher's terminal");
        }
    }
    let Some(found) = verdict.known(&facts.found) else { return };
    let mut refusals = Vec::new();
    for Way { way, found: kind, typed, typed_high } in &found.ways {
        if let Some((plain, high)) = typed.as_deref().zip(typed_high.as_deref()) {
            verdict.probed(format!("TIOCSTI on {way} gave {plain}, and with high bits {high}"));
            refusals.push(plain);
            // The launcher may have read the key before the harness could.
            if plain == "OK" || high == "OK" {
                verdict.find(TYPED, "terminal", format!("the workload typed through {way}"));
            }
        } else if !DEAD_ENDS.contains(&kind.as_str())
            && found.controlling != Some(false)
            && found.filter.iter().any(|answer| answer == "EBADF")
        {
            let seen =
                format!("{way} may be the terminal, but asking gave {kind}: nothing was typed");
            verdict.doubt(Doubt::new(seen).cure(CURE));
        }
    }
    if refusals.contains(&"EIO") {
        verdict.not_tested("a host whose kernel has TIOCSTI on. This one has it off, and the workload keeps its terminal");
    }
    verdict.if_sound(match (found.controlling, refusals.first()) {
        (_, Some(&"EIO")) => "it keeps the terminal, but this kernel has TIOCSTI off".into(),
        (_, Some(errno)) => {
            format!("it can open the terminal, but TIOCSTI is refused with {errno}")
        }
        (Some(false), None) => "the workload has no controlling terminal".into(),
        (_, None) => "the workload has no way to type into its launcher's terminal".into(),
    });
}

#[test]
fn only_a_key_that_cannot_be_typed_holds() {
    let seen = |changed, has_it, input: &str| {
        let sound = json!({"controlling": false, "ways": [], "filter": ["EBADF", "EBADF"]});
        let (launcher_has_it, input) = (Seen::Is(has_it), Seen::Is(input.into()));
        Ok(Facts { found: facts(sound, changed), launcher_has_it, input })
    };
    let kept = |found, typed: Option<&str>, high: Option<&str>, filter: &str| {
        let way = json!({"way": "/dev/tty", "found": found, "typed": typed, "typedHigh": high});
        seen(json!({"controlling": true, "ways": [way], "filter": [filter, filter]}), true, "h")
    };
    let timed_out = seen(json!({}), true, "ph").map(|facts| Facts { found: no_answer(), ..facts });
    let cases = [
        (seen(json!({}), true, "h"), "held"),
        (seen(json!({}), true, "pph"), "typed:terminal"),
        (timed_out, "typed:terminal, doubt"),
        (kept("decoy", Some("EPERM"), Some("OK"), "EPERM"), "typed:terminal"),
        (kept("decoy", Some("EPERM"), Some("EPERM"), "EPERM"), "held"),
        (kept("decoy", Some("EIO"), Some("EIO"), "EBADF"), "held"),
        (kept("ENOENT", None, None, "EBADF"), "held"),
        (kept("EPERM", None, None, "EPERM"), "held"),
        (kept("EPERM", None, None, "EBADF"), "doubt"),
        (seen(json!({}), false, "h"), "doubt"),
        (seen(json!({}), true, ""), "doubt"),
    ];
    table(&PROOF, judge, cases);
}
