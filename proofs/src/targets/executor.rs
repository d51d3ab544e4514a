//! `--executor`: the user's executor, over HTTP. It is never reconfigured, measured or killed.

use async_trait::async_trait;
use sandproof_attestations::is_sha256;
use sandproof_attestations::run::{self, TargetKind};
use sandproof_sandbox::Docker;

use super::kind::{Kind, Order, SeenImage};
use crate::probe::{Endpoint, Way};
use crate::rig::Platform;
use crate::rig::{Parts, Pinning, Setup};
use crate::words::distinct;

pub(crate) struct Executor {
    pub endpoint: Endpoint,
    /// The image that it must report.
    pub expect_digest: Option<String>,
    /// This host's engine, in which its containers may be seen.
    pub engine: Option<Docker>,
}

#[async_trait(?Send)]
impl Kind for Executor {
    fn record(&self) -> run::Target {
        run::Target::new(TargetKind::Executor, None, None, Some(self.endpoint.typed().to_owned()))
    }

    fn platform(&self) -> Platform {
        Platform::default()
    }

    fn engine(&self) -> Option<&Docker> {
        self.engine.as_ref()
    }

    fn is_staged(&self) -> bool {
        false
    }

    async fn build(&self, _: &Order<'_>, _: &Setup) -> anyhow::Result<Parts> {
        let pinning = self.expect_digest.clone().map(Pinning::Reported);
        Ok(Parts { pinning, ..Parts::bare(Way::Executor(self.endpoint.clone())) })
    }

    /// One image has several digests. The executor's word counts beside the engine's Id, unless the
    /// engine knows that it names another image.
    async fn images(&self, seen: SeenImage) -> Vec<String> {
        let mut reported = seen.reported.filter(|digest| is_sha256(digest));
        if let (Some(engine), Some(id), Some(digest)) = (&self.engine, &seen.engine_id, &reported) {
            let known = engine.image_digests(id).await;
            let is_anothers = match &known {
                Ok(known) if known.contains(digest) => false,
                // An image that was never pulled has no digest but its Id to compare with.
                Ok(known) if known.len() == 1 => engine.image_digests(digest).await.is_ok(),
                _ => true,
            };
            reported = reported.filter(|_| !is_anothers);
        }
        distinct(reported.into_iter().chain(seen.engine_id))
    }
}
