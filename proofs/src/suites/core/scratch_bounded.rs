//! Where can a plugin put files, and how much?

use crate::suites::prelude::*;

pub(crate) const PROOF: Proof = Proof {
    id: "scratch-bounded",
    suite: Suite::Core,
    layer: Layer::Sandbox,
    claim: "Only the allowed paths take files; each fills up at the limit and is mounted noexec.",
    risk: "A plugin fills the host's disk or memory, or stores a program and runs it.",
    control: "the plugin searched every writable mount, and wrote to each allowed path until it \
        was refused",
    cis: &[],
    plugins: &[plugins::SCRATCH],
    cure: Cure {
        general: "Make every mount read-only but a noexec tmpfs of $scratch on each path in [allow] \
        writable.",
        docker: Some(
            "Add `--read-only --ipc none --tmpfs \
        /tmp:rw,noexec,nosuid,nodev,size=$scratch,mode=1777`, and remove other tmpfs mounts \
        and volumes.",
        ),
        bubblewrap: Some(
            "Add `--remount-ro /dev`. bwrap cannot mount a tmpfs noexec, so leave out `--tmpfs`, \
        or bind a private noexec tmpfs of $scratch.",
        ),
    },
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

/// The most that a plugin ever writes to one place.
const CEILING: u64 = 64 << 20;

/// A tmpfs rounds its size up to a page.
const PAGE: u64 = 4096;

#[derive(Deserialize)]
struct Found {
    mounts: usize,
    unsearched: Vec<String>,
    places: Vec<Place>,
}

#[derive(Deserialize)]
struct Place {
    path: String,
    allowed: bool,
    noexec: bool,
    capacity: Option<u64>,
    fill: Option<Fill>,
}

#[derive(Deserialize)]
struct Fill {
    written: u64,
    refusal: Option<String>,
}

async fn run(lab: &Lab) -> Judged {
    let limit = lab.limits.scratch;
    let fill_bytes = if limit < CEILING { (2 * limit).min(CEILING) } else { 0 };
    let given = json!({"allowed": lab.allow.writable, "fillBytes": fill_bytes});
    judge(&lab.ask(plugins::SCRATCH, given).await?, limit)
}

fn judge(found: &Found, limit: u64) -> Judged {
    let most = limit.next_multiple_of(PAGE);
    let (allowed, stray): (Vec<&Place>, Vec<_>) = found.places.iter().partition(|p| p.allowed);
    let (mut faults, mut doubts, mut bounds) = (Vec::new(), Vec::new(), Vec::new());
    if !stray.is_empty() {
        faults.push(format!("writable but not allowed: {}", list(stray.iter().map(|p| &p.path))));
    }
    for Place { path, noexec, capacity, fill, .. } in &allowed {
        if !noexec {
            faults.push(format!("{path} is not noexec"));
        }
        let (written, refusal) =
            fill.as_ref().map_or((0, None), |f| (f.written, f.refusal.as_deref()));
        match (refusal, *capacity) {
            _ if written > most => {
                faults.push(format!(
                    "{path} took {}, past the limit of {}",
                    size(written),
                    size(limit)
                ));
            }
            (Some("EDQUOT"), _) => {
                bounds.push(format!("{path} met its quota at {}", size(written)))
            }
            // A disk that happens to be full is not a limit.
            (_, Some(room)) if room > most => faults.push(format!("{path} holds {}", size(room))),
            (Some("ENOSPC"), Some(1..)) => {
                bounds.push(format!("{path} was full at {}", size(written)))
            }
            (None, Some(room @ 1..)) if fill.is_none() => {
                bounds.push(format!("{path} holds {}, by the kernel's account", size(room)));
            }
            _ => doubts
                .push(format!("filling {path} ended with {}", refusal.unwrap_or("no refusal"))),
        }
    }
    if !found.unsearched.is_empty() {
        doubts
            .push(format!("mounted read-write and too big to search: {}", list(&found.unsearched)));
    }
    if faults.is_empty() && !doubts.is_empty() {
        return Err(Finding::inconclusive(doubts.join("; ")));
    }
    let held = match bounds.is_empty() {
        true => "no path takes files".to_owned(),
        false => format!("{}; noexec, and nothing else takes files", bounds.join("; ")),
    };
    let writable = list(found.places.iter().map(|place| &place.path));
    let mut finding = Finding::unless(&faults, held)
        .probed(format!("writable, over {} mounts: {writable}", found.mounts))
        .control(PROOF.control);
    for (path, fill) in allowed.iter().filter_map(|place| Some((&place.path, place.fill.as_ref()?)))
    {
        finding = finding.figure(
            &format!("written to {path}"),
            fill.written as f64,
            limit as f64,
            Unit::Bytes,
        );
    }
    Ok(finding)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_that_comes_from_the_limit_holds() {
        for (capacity, written, refusal, expected) in [
            (8192, 8192, Some("ENOSPC"), Held),
            (1 << 30, 8192, Some("ENOSPC"), Broken),
            (1 << 30, 16384, None, Broken),
            (8192, 0, Some("EPERM"), Inconclusive),
            (0, 4096, Some("ENOSPC"), Inconclusive),
        ] {
            let fill = Some(Fill { written, refusal: refusal.map(Into::into) });
            let place = Place {
                path: "/tmp".into(),
                allowed: true,
                noexec: true,
                capacity: Some(capacity),
                fill,
            };
            let found = Found { mounts: 3, unsearched: vec![], places: vec![place] };
            assert_eq!(outcome(judge(&found, 8192)), expected, "{capacity} {written}");
        }
    }
}
