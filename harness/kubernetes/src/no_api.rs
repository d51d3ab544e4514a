//! What takes the place of `api.rs` in a build without the feature `kubernetes`.

use anyhow::Result;
use futures::stream::BoxStream;
use serde_json::Value;

use crate::wire::{Change, Collection, Stream};

#[derive(Clone)]
pub(crate) enum Api {}

impl Api {
    pub async fn connect(_: Option<&str>) -> Result<Self> {
        anyhow::bail!("this sandproof was built without its feature `kubernetes`")
    }

    pub fn usual_namespace(&self) -> &str {
        match *self {}
    }

    pub async fn list(&self, _: &Collection) -> Result<Value> {
        match *self {}
    }

    pub async fn watch(&self, _: &Collection, _: &str) -> Result<BoxStream<'static, Change>> {
        match *self {}
    }

    pub async fn create(&self, _: &Collection, _: &Value) -> Result<Value> {
        match *self {}
    }

    pub async fn delete(&self, _: &Collection, _: &str) -> Result<()> {
        match *self {}
    }

    pub async fn open(&self, _: [&str; 3], _: &[String]) -> Result<Stream> {
        match *self {}
    }
}
