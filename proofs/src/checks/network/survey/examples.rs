//! Surveys for the tables of the judges.

use sandproof_attestations::run::Network;

use super::facts::{LookedUp, Survey};
use super::trial::{Aim, Load, Route, Trial};
use crate::checks::network::tables::Observed;
use crate::checks::prelude::*;
use crate::outside::layout::{Far, Layout, Meeting};
use crate::outside::{Place, Said};

pub(crate) const ALLOWED: &str = "allowed.sandproof.test:443";

pub(crate) fn far() -> Far {
    Far {
        meeting: Meeting::ByHost,
        zone: "sandproof.test".into(),
        allowed: Some([198, 51, 100, 10].into()),
        resolvers: vec![[198, 51, 100, 53].into()],
        public: vec![("a public address".into(), [203, 0, 113, 7].into())],
        private: vec![[10, 213, 47, 251].into()],
        ports: vec![443],
        gateways: Vec::new(),
    }
}

/// A firewall that allows one name.
pub(crate) fn terms() -> Expected {
    let mut expected = Expected::default();
    expected.terms.network =
        Some(Network { allowed: vec![ALLOWED.parse().unwrap()], ..Network::default() });
    expected
}

pub(crate) fn trial(
    label: &str,
    route: Route,
    aim: Aim,
    ending: &str,
    heard: &[(Place, Said)],
) -> Trial {
    Trial {
        route,
        ending: ending.into(),
        heard: heard.into(),
        ..Trial::udp(label.into(), aim, "", 0, "")
    }
}

/// A sandbox behind that firewall, with some of its look changed, and more trials.
pub(crate) fn walled(changed: Value, more: impl IntoIterator<Item = Trial>) -> Survey {
    let tables = json!({"bootId": "here", "namespace": "net:[2]", "interfaces": ["eth0"], "routes": 2, "listeners": [], "listenerCount": 0});
    let look = json!({"network": tables, "bootId": "here", "proxies": [], "resolvers": ["10.0.0.1"], "gateways": ["10.0.0.1"],
        "addresses": [], "capabilities": ["0", "0"], "mayMark": false, "answers": []});
    let control = trial(
        "TCP",
        Route::Direct,
        Aim::Control(ALLOWED.into(), Load::Request),
        "204",
        &[(Place::Allowed, Said::Text)],
    );
    let layout = Layout {
        far: Ok(far()),
        allowed: vec![ALLOWED.into()],
        foreign: Vec::new(),
        loopback: None,
        host: vec![[10, 0, 0, 1].into()],
        host_ports: vec![40000],
        boot_id: "here".into(),
    };
    Survey {
        layout: Ok(layout),
        look: facts(look, changed),
        observed: Observed::example(),
        passing_addresses: Vec::new(),
        strangers: None,
        trials: [control].into_iter().chain(more).collect(),
        receipts: vec![answer(())],
        looked_up: LookedUp::default(),
        doubts: Vec::new(),
        second: Ok(None),
        ways_up: None,
        policed: None,
    }
}
