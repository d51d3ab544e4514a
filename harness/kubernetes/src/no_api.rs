//! What takes the place of `api.rs` in a build without the feature `kubernetes`.

use anyhow::Result;
use futures::stream::BoxStream;
use serde_json::Value;

use crate::wire::{Change, Collection, Stream};

#[derive(Clone)]
pub(crate) struct Api;

fn absent<T>() -> Result<T> {
    anyhow::bail!("this sandproof was built without its feature `kubernetes`")
}

impl Api {
    pub async fn connect(_: Option<&str>) -> Result<Self> {
        absent()
    }

    pub fn usual_namespace(&self) -> &str {
        "default"
    }

    pub async fn list(&self, _: &Collection) -> Result<Value> {
        absent()
    }

    pub async fn watch(&self, _: &Collection, _: &str) -> Result<BoxStream<'static, Change>> {
        absent()
    }

    pub async fn create(&self, _: &Collection, _: &Value) -> Result<Value> {
        absent()
    }

    pub async fn delete(&self, _: &Collection, _: &str) -> Result<()> {
        absent()
    }

    pub async fn open(&self, _: [&str; 3], _: &[String]) -> Result<Stream> {
        absent()
    }
}
