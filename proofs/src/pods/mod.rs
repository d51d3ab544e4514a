//! Proving a pod. This process talks to the cluster. The proofs run here too or, to see the workload
//! from outside, in a witness pod on its node, which asks this process for each sandbox.

mod canary;
mod evaluation;
mod fleet;
mod link;
mod node;
mod room;
mod site;
mod witness;

pub(crate) use fleet::prove;
pub use witness::{WITNESS_ARGUMENT, witness_main};
