//! `--here`: the sandbox that sandproof itself runs in. Nothing is written, and nothing is seen from outside.

use std::rc::Rc;

use anyhow::anyhow;
use async_trait::async_trait;
use sandproof_attestations::run::{self, TargetKind};
use sandproof_sandbox::long_lived::{Commands, Guest, Provider};

use super::entered::{self, Entered};
use crate::probe::Roster;
use crate::rig::platform::Life;
use crate::rig::{Parts, Platform, Setup};
use crate::targets::kind::{Kind, Order};
use crate::verdict::Doubt;
use crate::witness::host::{Host, Vantage};

pub(crate) struct Here;

#[async_trait(?Send)]
impl Kind for Here {
    fn record(&self) -> run::Target {
        run::Target::new(TargetKind::Here, None, None, None)
    }

    fn platform(&self) -> Platform {
        let platform = entered::platform(Life::Anothers);
        let blind = Doubt::new(
            "sandproof is inside this sandbox, and nothing that can be read there settles this",
        )
        .cure("Prove it from its host with --exec-cmd, or waive this proof as `inconclusive`.");
        Platform {
            vantage: Vantage::Within,
            host: Some(Host::from_within()),
            if_out_of_sight: Some(blind),
            ..platform
        }
    }

    fn is_staged(&self) -> bool {
        false
    }

    async fn build(&self, order: &Order<'_>, setup: &Setup) -> anyhow::Result<Parts> {
        let commands = Commands { exec: "/bin/sh -c {script}".into(), ..Commands::default() };
        let provider = Provider::new(&commands, Vec::new(), Default::default(), false)?;
        let found = async { Guest::found(provider.clone(), provider.visit()?, order.binary).await };
        let guest =
            found.await.map_err(|why| anyhow!("{}", why.replace("--exec-cmd", "/bin/sh")))?;
        let here = Rc::new(Entered { provider, guest, decoys: setup.decoys.clone() });
        Ok(entered::parts(
            Roster::of_one(here, setup.ledger.abort.clone()),
            order.expected.limits.deadline,
        ))
    }
}
