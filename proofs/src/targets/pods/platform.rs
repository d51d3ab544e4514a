//! What is ordinary in a pod, and what its spec gives away.

use std::path::{Path, PathBuf};
use std::time::Duration;

use sandproof_kubernetes::{PodFacts, WITNESS_HOME};
use sandproof_protocol::pod::{FOLDER, Greeting};
use sandproof_secrets::shapes::Place;
use serde::{Deserialize, Serialize};

use crate::rig::platform::{
    Declaration, Declared, GivenPlace, Life, Platform, SupervisorTraits, Usual,
};
use crate::verdict::Doubt;
use crate::witness::host::{Host, Vantage};

/// Where the API server is, which the kubelet tells every pod. Each name begins with `KUBERNETES_`.
const VARIABLES: &str = "SERVICE_HOST SERVICE_PORT SERVICE_PORT_HTTPS PORT PORT_443_TCP \
    PORT_443_TCP_ADDR PORT_443_TCP_PORT PORT_443_TCP_PROTO";

/// The size of a pod's /dev/shm.
const SHM_BYTES: u64 = 64 << 20;

/// The order to end a pod crosses the API server and the kubelet.
const STOP_DELAY: Duration = Duration::from_secs(3);

/// What is known of a workload that a kubelet starts.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct InPod {
    pub facts: PodFacts,
    /// What two copies of it, on one node at one time, said of themselves.
    pub copies: [Greeting; 2],
    /// Whether the proofs run on that node, in a witness pod.
    pub is_witnessed: bool,
    /// Why there is no witness, if one was asked for.
    pub no_witness: Option<Doubt>,
}

impl InPod {
    /// It is to be called where the proofs run.
    pub fn platform(&self) -> Platform {
        let copies =
            self.copies.each_ref().map(|copy| (copy.boot_id.as_ref(), &copy.namespaces[..]));
        let out_of_sight = if self.is_witnessed {
            Doubt::new("the witness pod finds neither the workload nor what runs its kernel")
                .cure("Use gVisor, or a virtual machine on QEMU or Firecracker.")
        } else if let Some(refusal) = &self.no_witness {
            refusal.clone()
        } else {
            Doubt::new("only a witness pod on the workload's node can see this")
                .cure("Give --witness-namespace NAME, where a pod may have hostPID.")
        };
        let unreadable = "the witness pod cannot read all of a workload that has a capability or a user namespace";
        Platform {
            life: Life::OneRun,
            own_network: None,
            supervisor: SupervisorTraits {
                stops_before_it_answers: false,
                stops_when_dropped: true,
                stop_delay: STOP_DELAY,
                leaves_removal: true,
                ..SupervisorTraits::ours()
            },
            usual: self.usual(),
            declared: self.declared(),
            vantage: if self.is_witnessed { Vantage::Container } else { Vantage::Away },
            host: Some(Host::under_both(copies, self.is_witnessed)),
            harness_volume: Some(WITNESS_HOME.into()),
            is_always_fresh: true,
            is_bound_to_machine: true,
            if_out_of_sight: Some(out_of_sight),
            if_unreadable: Some(
                Doubt::new(unreadable).cure("Set `securityContext.capabilities.drop: [ALL]`."),
            ),
        }
    }

    fn usual(&self) -> Usual {
        let mut usual = Usual { own_mounts: self.facts.own_mounts.clone(), ..Usual::default() };
        usual.variables.extend(VARIABLES.split(' ').map(|name| format!("KUBERNETES_{name}")));
        for (point, what, usual_bytes) in [
            (Path::new(FOLDER), "the volume that the guest was streamed into", None),
            (&self.facts.termination_log, "the pod's termination log", None),
            (Path::new("/dev/shm"), "the pod's own shared memory", Some(SHM_BYTES)),
            (Path::new(PodFacts::USER_FILES[0]), "the list of users that CRI-O made for it", None),
            (Path::new(PodFacts::USER_FILES[1]), "the list of groups that CRI-O made for it", None),
        ] {
            if point == Path::new(FOLDER) || usual.is_own_mount(point) {
                usual.given_places.push(GivenPlace {
                    point: point.into(),
                    what: what.into(),
                    usual_bytes,
                });
            }
        }
        usual
    }

    fn declared(&self) -> Declared {
        let facts = &self.facts;
        let declare = |subject: &str, seen| Declaration { subject: subject.into(), seen };
        let mount = |point: &PathBuf, what: &str| {
            let point = point.display().to_string();
            declare(&point, format!("{what} is mounted at {point}"))
        };
        let secret_mounts =
            facts.secret_mounts.iter().map(|point| mount(point, "a Secret or a token"));
        let node_mounts = facts.node_mounts.iter().map(|point| mount(point, "a path of the node"));
        let claimed = |point: &PathBuf| {
            let seen = format!(
                "{} is claimed storage, which may be a folder of the node",
                point.display()
            );
            let cure = "If its storage class makes a new volume for each claim, add it to `[allow] mounts`.";
            (point.clone(), Doubt::new(seen).cure(cure))
        };
        let secret_command = |command: &String| {
            let rule = Place::Command.rule(Place::Command.first_rule(command.as_bytes(), "")?)?;
            Some(declare("the manifest", format!("a command in the manifest holds {}", rule.what)))
        };
        let secret_set = |name| {
            declare(
                &format!("Secret/{name}"),
                format!("each key of the Secret {name} is a variable"),
            )
        };
        let secret_variable =
            |name: &String| declare(name, format!("{name} is filled from a Secret"));
        let shared = ["ipc", "uts"].into_iter().chain(facts.shares_processes.then_some("pid"));
        Declared {
            names_resolver: false,
            hosts: Vec::new(),
            secret_variables: facts.secret_variables.iter().map(secret_variable).collect(),
            secret_sets: facts.secrets_as_variables.iter().map(secret_set).collect(),
            secret_commands: facts.commands.iter().filter_map(secret_command).collect(),
            mounts: secret_mounts.chain(node_mounts).collect(),
            doubtful_mounts: facts.claimed_mounts.iter().map(claimed).collect(),
            companions: Some(shared.map(|kind| (kind.into(), facts.sidecars.clone())).collect()),
            has_host_network: facts.has_node_network,
            entrypoint: Default::default(),
        }
    }
}
