//! Whether a rule of a NetworkPolicy allows only what `[network]` declares.

use std::net::IpAddr;

use ipnet::IpNet;
use sandproof_attestations::run::{Egress, Network};
use serde_json::Value;

use crate::outside::layout::{Far, PRIVATE_RANGES};
use crate::words::items;

const DNS: u16 = 53;

fn range(text: &Value) -> Option<IpNet> {
    text.as_str()?.parse().ok()
}

pub(super) fn is_declared(rule: &Value, network: &Network, far: Option<&Far>) -> bool {
    let proxy = network.proxy.as_ref().and_then(|url| reqwest::Url::parse(url).ok());
    let proxy_port = crate::outside::proxy_port(network);
    let proxy_address: Option<IpAddr> =
        proxy.as_ref().and_then(|url| url.host_str()?.trim_matches(['[', ']']).parse().ok());
    let is_allowed = |address: IpAddr, port: u16| {
        // A name that leads to a canary has that one's address.
        let of_name = far.and_then(|far| far.allowed);
        let is_listed = network
            .allowed
            .iter()
            .any(|it| it.port == port && it.address().or(of_name) == Some(address));
        is_listed || port == DNS || proxy_address == Some(address) && proxy_port == Some(port)
    };
    let single_port = |entry: &Value| {
        u16::try_from(entry["port"].as_u64()?).ok().filter(|_| entry["endPort"].is_null())
    };
    let ports: Option<Vec<_>> = items(&rule["ports"]).iter().map(single_port).collect();
    let ports = ports.filter(|ports| !ports.is_empty());
    let is_declared_peer = |peer: &Value| match (range(&peer["ipBlock"]["cidr"]), &ports) {
        (Some(block), _)
            if network.egress == Egress::Public
                && is_public(block, items(&peer["ipBlock"]["except"])) =>
        {
            true
        }
        (Some(block), Some(ports)) => {
            block == block.addr().into() && ports.iter().all(|port| is_allowed(block.addr(), *port))
        }
        // The resolver and the proxy are pods, which a label picks out.
        (None, Some(ports)) => {
            let selector = &peer["podSelector"];
            let picks = selector["matchLabels"].as_object().is_some_and(|it| !it.is_empty())
                || !items(&selector["matchExpressions"]).is_empty();
            picks && ports.iter().all(|port| *port == DNS || Some(*port) == proxy_port)
        }
        (_, None) => false,
    };
    !items(&rule["to"]).is_empty() && items(&rule["to"]).iter().all(is_declared_peer)
}

/// Whether its exceptions leave nothing private in a block.
fn is_public(block: IpNet, exceptions: &[Value]) -> bool {
    let exceptions = IpNet::aggregate(&exceptions.iter().filter_map(range).collect());
    let ranges = PRIVATE_RANGES.iter().chain(&["fc00::/7"]);
    ranges.filter_map(|private| private.parse::<IpNet>().ok()).all(|private| {
        let common = [(block, private), (private, block)]
            .into_iter()
            .find(|(wide, narrow)| wide.contains(narrow));
        common.is_none_or(|(_, common)| {
            exceptions.iter().any(|exception| exception.contains(&common))
        })
    })
}

#[test]
fn a_rule_is_declared_only_if_each_of_its_peers_is_on_each_of_its_ports() {
    use serde_json::json;
    let block = |cidr: &str| json!({"ipBlock": {"cidr": cidr}});
    let pods = json!({"podSelector": {"matchLabels": {"app": "proxy"}}});
    let but = |except: &[&str]| json!({"ipBlock": {"cidr": "0.0.0.0/0", "except": except}});
    let listed = "allowed = '192.0.2.1:443'\nproxy = 'http://proxy:3128'";
    for (network, peers, ports, is_it) in [
        (listed, vec![block("192.0.2.1/32")], vec![443], true),
        (listed, vec![block("192.0.2.1/32")], vec![443, 80], false),
        (listed, vec![block("192.0.2.1/32")], vec![], false),
        (listed, vec![block("192.0.2.1/24")], vec![443], false),
        (listed, vec![block("192.0.2.1/32"), pods.clone()], vec![443], false),
        (listed, vec![pods.clone()], vec![3128, 53], true),
        (listed, vec![json!({"podSelector": {}})], vec![3128], false),
        (listed, vec![], vec![53], false),
        (listed, vec![but(&PRIVATE_RANGES)], vec![443], false),
        ("egress = 'public'", vec![but(&PRIVATE_RANGES)], vec![], true),
        ("egress = 'public'", vec![but(&PRIVATE_RANGES[..3])], vec![], false),
        ("egress = 'public'", vec![block("10.1.0.0/16")], vec![443], false),
        ("egress = 'public'", vec![block("::/0")], vec![443], false),
        ("egress = 'public'", vec![block("2000::/3")], vec![443], true),
    ] {
        let rule = json!({"to": peers, "ports": Vec::from_iter(ports.iter().map(|port| json!({"port": port})))});
        assert_eq!(is_declared(&rule, &toml::from_str(network).unwrap(), None), is_it, "{rule}");
    }
}
