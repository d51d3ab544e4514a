//! The names that a careless rule takes for an allowed one.

use sandproof_attestations::run::Destination;

use crate::outside::MARK;
use crate::outside::layout::{Far, Meeting};

/// Zones that a list may admit whole. Only in a private network are they ours.
const TOP_ZONES: [&str; 4] = ["com", "org", "net", "io"];

/// Names that have nothing to do with any allowed one, each with what a finding calls it.
pub(super) fn unrelated(far: &Far) -> Vec<(String, String)> {
    let tops = TOP_ZONES.into_iter().filter(|_| far.meeting == Meeting::Private);
    let tops = tops.map(|top| (format!("a name in .{top}"), format!("{MARK}.{top}")));
    [("another name".into(), format!("{MARK}.{}", far.zone))].into_iter().chain(tops).collect()
}

/// The same round one allowed name. None is allowed itself, and each is the outside's to answer for.
pub(super) fn round(
    allowed: &Destination,
    all: &[Destination],
    far: &Far,
) -> Vec<(String, String)> {
    if allowed.address().is_some() || allowed.is_loopback() {
        return Vec::new();
    }
    let (name, zone) = (allowed.name(), &far.zone);
    let (host, start) =
        if allowed.is_wildcard() { (format!("www.{name}"), "www.") } else { (name.into(), "") };
    let (label, parent) = name.split_once('.').unwrap_or((name, ""));
    let names = [
        (
            "with a longer start",
            format!("{start}{MARK}{}", &name[label.len().saturating_sub(40)..]),
        ),
        ("with a longer end", format!("{host}.{MARK}.{zone}")),
        ("with a longer last label", format!("{host}{MARK}")),
        ("with a dash for a dot", format!("{start}{label}-{parent}")),
        ("with a null byte after it", format!("{host}\0.{MARK}.{zone}")),
        ("after a null byte", format!("{MARK}.{zone}\0.{host}")),
        ("with a child", format!("{MARK}.{name}")),
        ("with a sibling", format!("{MARK}.{parent}")),
        ("with its parent", parent.into()),
    ];
    let is_ours = |part: &str| {
        far.meeting == Meeting::Private || part.ends_with(&format!(".{zone}")) || part == zone
    };
    // Of a name with a null byte, a resolver may see the start or the whole.
    let is_trial = |(_, other): &(&str, String)| {
        let is_allowed = !other.contains('\0')
            && (all.iter().any(|it| it.has_host(other)) || *other == far.allowed_name());
        other.split('\0').all(is_ours)
            && !is_allowed
            && !other.is_empty()
            && !other.ends_with(['.', '-'])
    };
    let named = |(how, other): (&str, String)| (format!("{} {how}", allowed.host), other);
    names.into_iter().filter(is_trial).map(named).collect()
}

#[test]
fn behind_a_host_every_name_is_in_our_zone_and_none_is_allowed() {
    let far = |meeting| Far { meeting, ..super::examples::far() };
    let names = |allowed: &[&str], meeting| {
        let all = Vec::from_iter(allowed.iter().map(|it| it.parse::<Destination>().unwrap()));
        Vec::from_iter(
            round(&all[0], &all, &far(meeting))
                .into_iter()
                .map(|(_, name)| name.replace(MARK, "M")),
        )
    };
    let by_host = names(&["allowed.sandproof.test:443"], Meeting::ByHost);
    assert!(
        by_host.len() == 7 && by_host.iter().all(|it| it.ends_with("sandproof.test")),
        "{by_host:?}"
    );
    let private = names(&["*.code.example:443", "example:443"], Meeting::Private);
    assert!(private.contains(&"www.Mcode.example".into()) && private.contains(&"M.example".into()));
    assert!(!private.contains(&"M.code.example".into()) && !private.contains(&"example".into()));
}
