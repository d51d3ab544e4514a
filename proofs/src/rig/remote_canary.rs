//! A canary that the target opens, where every sandbox has a route out and only a policy closes it.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::platform::Declaration;
use crate::decoys::canary::Address;
use crate::verdict::{Doubt, Known};

#[async_trait(?Send)]
pub(crate) trait RemoteCanary {
    async fn open(&self) -> Vec<Address>;

    /// Closes it, and says what it has heard of this word.
    async fn close(&self, word: String) -> Known<Heard>;
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Heard {
    /// Each way by which the word came, and why no policy stopped it.
    pub ways: Vec<Declaration>,
    /// The ways by which that of a sandbox came which sent at its first instant, if one could.
    pub early: Option<Vec<String>>,
    /// Whether another sender then got through, to each address and by each way.
    pub is_reachable: bool,
    /// The policies that close the route.
    pub policies: String,
    /// Each of their rules that lets something out.
    pub openings: Vec<Declaration>,
    /// Why those policies may not be the real sandbox's, or may not be the cause of a silence.
    pub doubts: Vec<Doubt>,
}
