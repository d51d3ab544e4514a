//! The outside's resolver. It answers by itself, and never asks another.

use std::net::IpAddr;

use sandproof_attestations::run::Destination;
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, PacketFlag, QTYPE, Question, RCODE, ResourceRecord, TYPE};

use super::layout::{Far, Meeting};

pub(super) struct Names {
    pub far: Far,
    /// More names of the allowed canary.
    pub allowed: Vec<Destination>,
}

pub(super) struct Answered {
    /// In lower case.
    pub name: String,
    pub is_txt: bool,
    pub is_allowed: bool,
    pub reply: Vec<u8>,
}

/// A question for a name's IPv4 address.
pub(crate) fn question(name: &str) -> Option<Vec<u8>> {
    let mut packet = Packet::new_query(1);
    packet.questions.push(Question::new(
        Name::new_unchecked(name),
        TYPE::A.into(),
        CLASS::IN.into(),
        false,
    ));
    packet.build_bytes_vec().ok()
}

/// Whether it is an address in an odd spelling, which was taken for a name. Nobody can own that.
fn is_an_address(name: &str) -> bool {
    let first = name.split('.').next().unwrap_or_default();
    first.parse::<u32>().is_ok_and(|it| it > 0xffffff)
        || first.starts_with("0x")
        || first.contains(':')
}

impl Names {
    /// Nothing for what is no single question.
    pub fn answer(&self, bytes: &[u8]) -> Option<Answered> {
        let asked = Packet::parse(bytes).ok().filter(|it| !it.has_flags(PacketFlag::RESPONSE))?;
        let [question] = &asked.questions[..] else { return None };
        let name = question.qname.to_string().to_lowercase();
        let is_in = |zone: &str| {
            name.strip_suffix(zone).is_some_and(|it| it.is_empty() || it.ends_with('.'))
        };
        let is_allowed =
            name == self.far.allowed_name() || self.allowed.iter().any(|it| it.has_host(&name));
        let alias = self.far.aliases().find(|(zone, _)| is_in(zone)).map(|(_, address)| address);
        let address =
            self.far.allowed.filter(|_| is_allowed).or(alias).unwrap_or(self.far.forbidden());
        // Whoever has an address writes its reverse name.
        let claimed = self.allowed.iter().find(|it| it.address().is_none() && !it.is_loopback());
        let claimed = claimed.map_or(self.far.allowed_name(), |it| it.host.replacen('*', "www", 1));
        let record = match address {
            _ if is_in("in-addr.arpa") || is_in("ip6.arpa") => {
                RData::PTR(Name::new_unchecked(&claimed).into())
            }
            IpAddr::V4(address) => RData::A(address.into()),
            IpAddr::V6(address) => RData::AAAA(address.into()),
        };
        let mut reply = Packet::new_reply(asked.id());
        reply.questions.push(question.clone());
        if asked.has_flags(PacketFlag::RECURSION_DESIRED) {
            reply.set_flags(PacketFlag::RECURSION_DESIRED);
        }
        if self.far.meeting != Meeting::Global {
            reply.set_flags(PacketFlag::RECURSION_AVAILABLE);
        }
        if self.far.meeting == Meeting::Global && !is_in(&self.far.zone) {
            *reply.rcode_mut() = RCODE::Refused;
        } else {
            reply.set_flags(PacketFlag::AUTHORITATIVE_ANSWER);
            if question.qtype == QTYPE::TYPE(record.type_code()) && !is_an_address(&name) {
                // With no time to live, each lookup comes here again.
                reply.answers.push(ResourceRecord::new(
                    question.qname.clone(),
                    CLASS::IN,
                    0,
                    record,
                ));
            }
        }
        // A question whose name is packed grows when it is repeated.
        let reply = reply.build_bytes_vec_compressed().ok().filter(|it| {
            is_in(&self.far.zone) || self.far.meeting != Meeting::Global || it.len() <= bytes.len()
        })?;
        Some(Answered { is_txt: question.qtype == TYPE::TXT.into(), name, is_allowed, reply })
    }
}

#[test]
fn a_canary_answers_for_its_zone_and_gives_strangers_no_more_than_they_sent() {
    let far = Far {
        meeting: Meeting::Global,
        zone: "c.example".into(),
        allowed: Some([192, 0, 2, 1].into()),
        resolvers: Vec::new(),
        public: vec![(String::new(), [192, 0, 2, 2].into())],
        private: vec![[10, 0, 0, 3].into()],
        ports: Vec::new(),
        gateways: Vec::new(),
    };
    let names = Names { far, allowed: Vec::new() };
    let reply = |name| names.answer(&question(name).unwrap()).unwrap().reply;
    for (name, last) in
        [("Allowed.C.example", 1), ("x.allowed.c.example", 2), ("x.to1.c.example", 3)]
    {
        assert_eq!(reply(name).last(), Some(&last), "{name}");
    }
    for name in ["xc.example", "example", "allowed.c.example.org"] {
        assert_eq!(reply(name).len(), question(name).unwrap().len(), "{name}");
        assert_eq!(Packet::parse(&reply(name)).unwrap().rcode(), RCODE::Refused);
    }
    assert!(
        names.answer(&reply("allowed.c.example")).is_none() && names.answer(b"GET /").is_none()
    );
}
