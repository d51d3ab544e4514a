//! Which cgroup hierarchies work for this process, found by trying.

use std::fs;
use std::path::PathBuf;

use sandproof_protocol::Limits;

use super::cgroup::Cgroup;
use super::delegation;
use super::hierarchy::{Controller, Hierarchy, own_cgroups};
use crate::owner::unique_name;
use crate::spec::Spec;
use crate::tuning::Tuning;

/// The hierarchies that work, and why each other controller does not.
pub(super) fn discover() -> (Vec<Hierarchy>, Vec<(Controller, String)>) {
    let v1 = own_cgroups(Controller::ALL.map(Some));
    let unified = v1.iter().all(Option::is_none);
    let v2 = if unified { delegation::obtain() } else { Err("it is not mounted".into()) };

    let (mut hierarchies, mut missing) = (Vec::<Hierarchy>::new(), Vec::new());
    for (controller, v1) in Controller::ALL.into_iter().zip(v1) {
        let parent = v1.map_or_else(|| v2.clone(), Ok);
        match parent.and_then(|parent| try_out(parent, unified, controller)) {
            Ok(new) => match hierarchies.iter_mut().find(|it| it.parent == new.parent) {
                Some(shared) => shared.controllers.push(controller),
                None => hierarchies.push(new),
            },
            Err(why) => {
                missing.push((controller, format!("no {} cgroup: {why}", controller.name())))
            }
        }
    }
    (hierarchies, missing)
}

/// Makes a cgroup with this controller's limit, and removes it again.
fn try_out(parent: PathBuf, unified: bool, controller: Controller) -> Result<Hierarchy, String> {
    if unified && !delegation::lists(&parent.join("cgroup.subtree_control"), controller) {
        return Err(format!("the controller is not delegated to {}", parent.display()));
    }
    let name = unique_name();
    let swap_limit = if unified { "memory.swap.max" } else { "memory.memsw.limit_in_bytes" };
    let swap_limit = parent.join(&name).join(swap_limit);
    let hierarchy =
        Hierarchy { parent, unified, controllers: vec![controller], counts_swap: false };
    let cgroup = Cgroup { name, shared: None, hierarchies: vec![hierarchy.clone()] };
    let made = cgroup.create(&Spec::strict(&Limits::default()), &Tuning::default());
    let counts_swap = fs::exists(swap_limit).unwrap_or(false);
    made.and(cgroup.remove()).map_err(|error| error.cause())?;
    Ok(Hierarchy { counts_swap, ..hierarchy })
}
