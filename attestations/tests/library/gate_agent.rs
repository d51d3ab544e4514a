//! The terms of an agent's sandbox: how they are read, attested and gated.

use sandproof_attestations::allow::AllowTable;
use sandproof_attestations::run::{Run, Target, TargetKind, Terms};
use sandproof_attestations::text::parse_toml;
use serde_json::json;

use crate::case::{assert_allowed, assert_denied, gate, parse_policy};
use crate::full::{signed_after, sound, statement_of};

const AGENT: &str = "profiles = ['agent']\n";

/// A sound run of the profile `agent`, with one more table.
pub fn agent(table: &str, body: &str) -> Run {
    let mut terms = Terms::of_profile("agent");
    match table {
        "protect" => terms.protect = parse_toml(body).unwrap(),
        "network" => terms.network = Some(parse_toml(body).unwrap()),
        _ => terms.allow = parse_toml::<AllowTable>(body).unwrap().over(terms.allow),
    }
    sound(terms)
}

fn plain() -> Run {
    agent("allow", "")
}

#[test]
fn only_a_policy_accepts_the_profile_and_its_defaults_come_with_it() {
    assert_denied(&gate("").runs([plain()]), &["chose the profile `agent`"]);
    assert_allowed(&gate(AGENT).runs([plain()]));
    let container = Terms { allow: plain().terms.allow, ..Terms::of_profile("container") };
    let either = gate("profiles = ['agent', 'container']");
    assert_denied(&either.runs([sound(container)]), &["`/tmp (any size, exec, shared)`"]);
}

#[test]
fn a_writable_table_may_ask_no_more_than_the_policy_grants() {
    for (granted, asked, is_allowed) in [
        ("", "", true),
        ("", ", size = '1MiB'", true),
        ("", ", size = '9MiB'", false),
        ("", ", size = 'none'", false),
        ("", ", exec = true", false),
        (", exec = true", ", shared = true", false),
        (", size = '1MiB'", "", false),
        (", size = '1GiB', exec = true", ", size = '1GiB'", true),
        (", size = 'none', shared = true", ", size = '1GiB', shared = true", true),
    ] {
        let list = |keys| format!("writable = [{{ path = '/work'{keys} }}]");
        let policy = gate(&format!("{AGENT}[allow]\n{}", list(granted)));
        assert_eq!(
            policy.runs([agent("allow", &list(asked))]).allowed,
            is_allowed,
            "{granted}; {asked}"
        );
    }
}

#[test]
fn a_run_protects_what_the_policy_does_and_excepts_no_more() {
    let excepting = || agent("protect", "except = ['~/.kube/']");
    assert_denied(&gate(AGENT).runs([excepting()]), &["took `~/.kube` from the protected"]);
    let lenient = gate(&format!("{AGENT}[protect]\nexcept = ['~/.kube']"));
    assert_allowed(&lenient.runs([excepting()]));
    assert_allowed(&lenient.runs([plain()]));

    let list = "unreadable = ['~/.acme', '~/.ssh']";
    let strict = gate(&format!("profiles = ['agent', 'container']\n[protect]\n{list}"));
    assert_denied(&strict.runs([plain()]), &["has `~/.acme` under unreadable"]);
    assert_allowed(&strict.runs([agent("protect", "unreadable = ['/more', '~/.acme']")]));
    let untested = Terms { protect: parse_toml(list).unwrap(), ..Terms::of_profile("container") };
    assert_denied(&strict.runs([sound(untested)]), &["does not promise secrets-unreadable"]);
}

#[test]
fn a_network_is_the_policys_own() {
    let run = |port| agent("network", &format!("proxy = 'env'\nallowed = '127.0.0.2:{port}'"));
    let policy = |body| gate(&format!("{AGENT}[network]\n{body}"));
    assert_denied(&gate(AGENT).runs([run(80)]), &["allowed itself a network"]);
    assert_allowed(&policy("proxy = 'env'").runs([run(80)]));
    assert_allowed(&policy("proxy = 'env'").runs([plain()]));
    for other in ["proxy = 'http://proxy:1'", "proxy = 'env'\nallowed = '127.0.0.2:81'"] {
        assert_denied(&policy(other).runs([run(80)]), &["is not the policy's"]);
    }
}

#[test]
fn a_run_may_narrow_the_policy_s_network_and_never_widen_it() {
    let listed = "allowed = ['*.a.example:443', 'b.example:443']\nrefused = 'c.example:443'\noutside = 'private'";
    let changed = |from: &str, to: &str| listed.replace(from, to);
    for (granted, asked, refusal) in [
        (listed, listed.into(), ""),
        (listed, changed("*.a", "x.a"), ""),
        (listed, "egress = 'none'\noutside = 'private'".into(), ""),
        (listed, changed("*.a", "a"), "it allows a.example:443"),
        (listed, changed("b.example:443", "b.example:22"), "it allows b.example:22"),
        (listed, changed("c.example", "d.example"), "it does not try c.example:443"),
        (
            listed,
            changed("'private'", "'https://mine.example'"),
            "its outside is https://mine.example",
        ),
        (listed, format!("{listed}\negress = 'public'"), "its egress is public"),
        (listed, format!("{listed}\nproxy = 'env'"), "its proxy is env"),
        (
            "egress = 'none'",
            "allowed = 'allowed.sandproof.test:443'".into(),
            "its egress is allowlist",
        ),
        ("proxy = 'env'\noutside = 'host'", "proxy = 'env'".into(), "on loopback alone"),
        (
            "proxy = 'env'\noutside = 'private'",
            "proxy = 'env'\noutside = 'private'\nallowed = 'a.example:1'".into(),
            "it allows a.example:1",
        ),
    ] {
        let (old, new) = (agent("network", granted), agent("network", &asked));
        let changes = sandproof_attestations::diff::Diff::between(&old, &new).changes;
        let is_worse = changes.iter().any(|it| it.id == "network" && it.effect.is_regression());
        assert_eq!(is_worse, !refusal.is_empty(), "{asked}");
        let decision = gate(&format!("{AGENT}[network]\n{granted}")).runs([new]);
        assert_eq!(decision.allowed, refusal.is_empty(), "{asked}");
        assert!(
            decision.allowed || decision.reasons.iter().any(|it| it.contains(refusal)),
            "{:?}",
            decision.reasons
        );
    }
}

#[test]
fn each_egress_promises_its_own_proofs() {
    let all = [
        "network-denied",
        "network-egress",
        "egress-allowlisted",
        "private-unreachable",
        "lookups-confined",
        "tunnels-inspected",
    ];
    for (body, promised) in [
        ("egress = 'none'", &["network-egress", "private-unreachable", "lookups-confined"][..]),
        ("proxy = 'env'", &["egress-allowlisted", "private-unreachable", "lookups-confined"]),
        ("egress = 'public'", &["private-unreachable"]),
    ] {
        let run = sound(Terms { network: Some(parse_toml(body).unwrap()), ..Terms::default() });
        assert_eq!(
            Vec::from_iter(all.into_iter().filter(|id| run.excuse(id).is_none())),
            promised,
            "{body}"
        );
    }
}

#[test]
fn shards_agree_on_the_new_terms() {
    let policy = gate(&format!("{AGENT}[network]\nproxy = 'env'"));
    for (other, part) in [
        (agent("protect", "unwritable = ['/etc']"), "differ in protect"),
        (agent("network", "proxy = 'env'"), "differ in network"),
        (agent("allow", "writable = ['/tmp']"), "differ in limits"),
    ] {
        assert_denied(&policy.runs([plain(), other]), &[part]);
    }
}

#[test]
fn each_new_term_is_a_feature_that_cannot_be_hidden() {
    let collected = |mut run: Run| {
        run.target = run.target.collected_by(Some("tar".into()));
        run
    };
    for (run, feature) in [
        (plain(), "writable-table"),
        (agent("protect", "unwritable = ['/etc']"), "protect"),
        (agent("network", "proxy = 'env'"), "network"),
        (collected(plain()), "collect-command"),
    ] {
        assert!(statement_of(run.clone()).contradictions().is_empty());
        let hidden = signed_after(run, |value| {
            let features = value["predicate"]["sandproof"]["features"].as_array_mut().unwrap();
            features.retain(|name| name != feature);
        });
        assert_denied(&gate(AGENT).files(&[hidden]), &[&format!("uses the feature `{feature}`")]);
    }
    let bare = Target::new(TargetKind::Command, Some("sandbox".into()), None, None);
    let words = json!(["command", "sandbox", null, null]).to_string();
    assert_eq!(bare.digest, sandproof_attestations::sha256(words.as_bytes()));
    assert_ne!(collected(plain()).target.digest, bare.digest);
}

#[test]
fn a_mistake_in_a_table_is_refused_by_its_cause() {
    for (policy, message) in [
        ("[protect]\nunreadable = ['.ssh']", "`.ssh` in [protect] is relative"),
        ("[protect]\nunreadable = ['~root/.ssh']", "is relative"),
        ("[protect]\nunreadable = ['']", "is relative"),
        ("[protect]\nunreadable = ['$HOME/.ssh']", "should begin with `~`"),
        ("[protect]\nunreadable = ['~/../x']", "has `..`"),
        ("[protect]\nunreadable = ['~/**/a.pem']", "has `**`"),
        ("[protect]\nhidden = ['answers']", "is not absolute"),
        ("[protect]\nunreadable = ['$PATH']", "is for [protect] unwritable"),
        ("[protect]\nunreadble = []", "`unreadable`"),
        ("[protect]\nunwritable = ['/a']\nexcept = ['/a']", "both protected and in `except`"),
        ("[network]", "needs `allowed` or a `proxy`"),
        ("[network]\negress = 'none'\nproxy = 'env'", "takes no `proxy`"),
        ("[network]\negress = 'some'", "`allowlist`"),
        ("[network]\nallowed = '*.a.example:1'\nrefused = 'b.a.example:1'", "covers it"),
        ("[network]\nallowed = 443", "or a list"),
        ("[network]\negress = 'none'\noutside = 'http://me:hunter2@canary'", "no user"),
        ("[network]\nproxy = 'http://me:hunter2@proxy:1'", "has a user or password"),
        ("[network]\nproxy = 'ftp://proxy:1'", "unknown scheme"),
        ("[network]\nproxy = 'proxy:3128'", "is not a URL"),
        ("[network]\nproxy = 'http://proxy/?token=hunter2'", "more than a scheme"),
        ("[network]\nproxy = 'env'\nallowed = '0.0.0.0:80'", "a host and a port"),
        ("[network]\nproxy = 'env'\nallowed = '127.0.0.2'", "a host and a port"),
        ("[allow]\nwritable = [{ path = 'work' }]", "absolute paths"),
        ("[allow]\nwritable = [{ path = '/w', exce = true }]", "`exec`"),
        ("[allow]\nwritable = [{ path = '/w', size = 'big' }]", "is not a size"),
        ("[allow]\nwritable = ['/w', { path = '/w/', exec = true }]", "`/w` twice"),
    ] {
        let error = parse_policy(policy).unwrap_err().to_string();
        assert!(error.contains(message) && !error.contains("hunter2"), "{policy}: {error}");
    }
}

#[test]
fn the_lists_in_force_are_the_profiles_and_the_users_less_the_exceptions() {
    let body = "unreadable = [' {workdir}//.env ', '~/.ssh']\r\nexcept = ['~/.kube', '$PATH']\r\n";
    let terms = agent("protect", body).terms;
    let count = |list: Vec<String>, path| list.iter().filter(|it| *it == path).count();
    let counts = ["{workdir}/.env", "~/.ssh", "~/.kube"].map(|it| count(terms.unreadable(), it));
    assert_eq!(counts, [1, 1, 0]);
    assert_eq!(["~", "$PATH"].map(|it| count(terms.unwritable(), it)), [1, 0]);
    assert_eq!(terms.check(), Ok(()));
    let error = agent("protect", "except = ['~/.kub']").terms.check().unwrap_err().to_string();
    assert!(error.contains("takes nothing away") && error.contains("`~/.kube`?"), "{error}");
}
