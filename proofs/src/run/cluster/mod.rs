//! Proving a pod. This process talks to the cluster. The proofs run here too or, to see the workload
//! from outside, in a witness pod on its node, which asks this process for each sandbox.

mod fleet;
mod messages;
mod node;
mod witness_pod;

pub(crate) use fleet::prove;
pub use witness_pod::{WITNESS_ARGUMENT, witness_main};
