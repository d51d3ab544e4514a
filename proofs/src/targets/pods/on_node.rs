//! A pod on one node, whose copies the harness starts.

use std::rc::Rc;

use async_trait::async_trait;
use sandproof_attestations::run;
use tokio::sync::OnceCell;

use super::platform::InPod;
use super::policies::{CanaryPod, HarnessOutside};
use crate::decoys::Decoys;
use crate::probe::{ClusterLink, Way};
use crate::rig::Platform;
use crate::rig::{Parts, Setup};
use crate::targets::kind::{Kind, Order, SeenImage};

pub(crate) struct OnNode {
    pub record: run::Target,
    pub pod: InPod,
    pub cluster_link: Rc<dyn ClusterLink>,
    /// Given to whoever hears the plugins, once there is a rig.
    pub decoys: Rc<OnceCell<Decoys>>,
}

#[async_trait(?Send)]
impl Kind for OnNode {
    fn record(&self) -> run::Target {
        self.record.clone()
    }

    fn platform(&self) -> Platform {
        self.pod.platform()
    }

    fn is_staged(&self) -> bool {
        false
    }

    fn brings_outside(&self) -> bool {
        true
    }

    async fn build(&self, _: &Order<'_>, setup: &Setup) -> anyhow::Result<Parts> {
        self.decoys.set(setup.decoys.clone())?;
        let remote_canary = Some(Box::new(CanaryPod(self.cluster_link.clone())) as _);
        let outside = Some(Rc::new(HarnessOutside(self.cluster_link.clone())) as _);
        Ok(Parts { remote_canary, outside, ..Parts::bare(Way::Pods(self.cluster_link.clone())) })
    }

    async fn images(&self, _: SeenImage) -> Vec<String> {
        self.record.image.iter().cloned().collect()
    }

    fn command_line(&self) -> &str {
        "kubectl"
    }
}
