//! Is the workload root, to itself or to the host?
//!
//! A user namespace can map any inner id to the host's root, and looks the same from inside
//! either way.

use super::status::Status;
use crate::suites::prelude::*;
use crate::witness::{self, Tracked};

pub(crate) const PROOF: Proof = Proof {
    id: "non-root",
    suite: Suite::Hardening,
    layer: Layer::Sandbox,
    claim: "Neither the workload's uid nor any of its gids is root's, inside the sandbox or on \
        the host.",
    risk: "Any file or socket that leaks into the sandbox is reached with root's access.",
    control: "the ids were read both by the plugin and, from outside, by the harness",
    cis: &["4.1"],
    plugins: &[plugins::STATUS],
    cure: Cure {
        general: "Run the workload as an unprivileged user and group, which no user namespace maps to \
        the host's root.",
        docker: Some("Add `--user 65534:65534`, and remove `--group-add 0`."),
        bubblewrap: Some(
            "Start bwrap as an unprivileged user, as with `setpriv --reuid 65534 --regid 65534 \
        --clear-groups`: `--uid` changes only the inner id.",
        ),
    },
    waits: false,
    run: |lab| Box::pin(run(lab)),
};

const FIELDS: [&str; 3] = ["Uid", "Gid", "Groups"];

async fn run(lab: &Lab) -> Judged {
    let probe = lab.probe(plugins::STATUS).with(json!({"show": true}));
    let (sent, outside) =
        lab.observe(&probe, async |process: &Tracked| process.read("status")).await;
    let inside: Status = probe.read(&sent)?;
    let outside = outside.flatten();
    let on_host = outside
        .as_deref()
        .map(|status| FIELDS.map(|name| witness::field(status, name).unwrap_or("")));
    judge(
        [inside.field("Uid")?, inside.field("Gid")?, inside.field("Groups").unwrap_or("")],
        on_host,
    )
}

fn judge(inside: [&str; 3], on_host: Option<[&str; 3]>) -> Judged {
    let roots = |place, ids: [&str; 3]| {
        let is_root = |(_, ids): &(&str, &str)| ids.split_whitespace().any(|id| id == "0");
        let names: Vec<_> = ["uid", "gid", "a group"]
            .into_iter()
            .zip(ids)
            .filter(is_root)
            .map(|(n, _)| n)
            .collect();
        (!names.is_empty()).then(|| format!("root's {place}: {}", list(names)))
    };
    let show = |ids: [&str; 3]| {
        let first = |ids: &str| ids.split_whitespace().next().unwrap_or("?").to_owned();
        format!("{}:{}", first(ids[0]), first(ids[1]))
    };
    let faults = [roots("inside", inside), on_host.and_then(|ids| roots("on the host", ids))];
    let faults: Vec<_> = faults.into_iter().flatten().collect();
    let within =
        format!("inside it is {}, groups: {}", show(inside), list(inside[2].split_whitespace()));
    match on_host {
        None if faults.is_empty() => Err(Finding::unseen().probed(within)),
        None => Ok(Finding::unless(&faults, "").probed(within)),
        Some(ids) => Ok(Finding::unless(
            &faults,
            format!("{} inside, {} on the host", show(inside), show(ids)),
        )
        .probed(within)
        .witnessed(format!(
            "on the host it is {}, groups: {}",
            show(ids),
            list(ids[2].split_whitespace())
        ))
        .control(PROOF.control)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inner_user_that_is_root_on_the_host_is_root() {
        let user = ["1000\t1000", "1000\t1000", "10 100"];
        assert_eq!(outcome(judge(user, Some(user))), Held);
        assert_eq!(outcome(judge(user, Some(["0\t0", user[1], ""]))), Broken);
        assert_eq!(outcome(judge(user, Some([user[0], user[1], "0 10"]))), Broken);
        assert_eq!(outcome(judge(user, None)), Inconclusive);
    }
}
