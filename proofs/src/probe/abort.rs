//! Ending a whole run, from any proof, because the target's own commands have failed.

use std::sync::Arc;

use tokio::sync::SetOnce;

#[derive(Clone, Default)]
pub(crate) struct Abort(Arc<SetOnce<String>>);

impl Abort {
    /// The first reason stands.
    pub fn raise(&self, why: String) {
        let _ = self.0.set(why);
    }

    /// Gives the value, or else ends the run and never returns.
    pub async fn unless_ok<T>(&self, result: Result<T, String>) -> T {
        match result {
            Ok(value) => value,
            Err(why) => {
                self.raise(why);
                std::future::pending().await
            }
        }
    }

    pub fn reason(&self) -> Option<&String> {
        self.0.get()
    }

    pub async fn raised(&self) -> String {
        self.0.wait().await.clone()
    }
}
