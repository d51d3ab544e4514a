//! A pod on one node, whose copies a broker starts.

use std::rc::Rc;

use async_trait::async_trait;
use sandproof_attestations::run;
use sandproof_sandbox::Docker;
use tokio::sync::OnceCell;

use super::kind::{Kind, Order, Sighting};
use crate::channel::{Broker, Way};
use crate::rig::{Decoys, Ground, Habits, InPod, Parts};

pub(crate) struct OnNode {
    pub record: run::Target,
    pub pod: InPod,
    pub broker: Rc<dyn Broker>,
    /// Given to whoever hears the plugins, once there is a rig.
    pub decoys: Rc<OnceCell<Decoys>>,
}

#[async_trait(?Send)]
impl Kind for OnNode {
    fn record(&self) -> run::Target {
        self.record.clone()
    }

    fn engine(&self) -> Option<&Docker> {
        None
    }

    fn is_staged(&self) -> bool {
        false
    }

    async fn build(&self, _: &Order<'_>, ground: &Ground) -> anyhow::Result<Parts> {
        self.decoys.set(ground.decoys.clone())?;
        let habits = Habits {
            speaks_exactly: true,
            is_concurrent: true,
            stops_when_dropped: true,
            ..Habits::default()
        };
        Ok(Parts { habits, ..Parts::bare(Way::Pods(self.broker.clone())) })
    }

    async fn images(&self, _: Sighting) -> Vec<String> {
        self.record.image.iter().cloned().collect()
    }

    fn command_line(&self) -> &str {
        "kubectl"
    }

    fn pod(&self) -> Option<&InPod> {
        Some(&self.pod)
    }
}
