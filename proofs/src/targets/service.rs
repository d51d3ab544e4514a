//! `--service`: a service that runs posted Python. It is never reconfigured, measured or killed.

use async_trait::async_trait;
use sandproof_attestations::run;
use sandproof_sandbox::Docker;

use super::kind::{Kind, Order};
use crate::probe::posted::{self, Api, Poster};
use crate::probe::{Endpoint, Way};
use crate::rig::platform::{Platform, SupervisorTraits};
use crate::rig::{Parts, Setup, longest_reply};

pub(super) struct Service {
    pub api: Api,
    pub endpoint: Endpoint,
    /// This host's engine, in which its containers may be seen.
    pub engine: Option<Docker>,
}

#[async_trait(?Send)]
impl Kind for Service {
    fn record(&self) -> run::Target {
        run::Target::service(self.endpoint.typed(), self.api.to_string())
    }

    fn platform(&self) -> Platform {
        Platform::supervised(SupervisorTraits::of_service())
    }

    fn engine(&self) -> Option<&Docker> {
        self.engine.as_ref()
    }

    fn is_staged(&self) -> bool {
        false
    }

    async fn build(&self, order: &Order<'_>, _: &Setup) -> anyhow::Result<Parts> {
        let limits = &order.expected.limits;
        let service = posted::Service::new(self.api, self.endpoint.clone(), longest_reply(limits))?;
        let offers_network = service.offers_network().await;
        let way = Way::Posted(Poster::new(service, limits.deadline).into());
        Ok(Parts { canary_binary: Some(order.binary.into()), offers_network, ..Parts::bare(way) })
    }
}
