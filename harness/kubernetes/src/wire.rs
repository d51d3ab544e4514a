//! What is asked of the API server, and what comes back.

use futures::future::BoxFuture;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};

/// All the objects of one kind in a namespace, or some of them.
#[derive(Clone, Debug, Default)]
#[cfg_attr(not(feature = "client"), allow(dead_code))]
pub(crate) struct Collection {
    pub path: String,
    pub labels: String,
    pub fields: String,
}

impl Collection {
    pub fn of(kind: &str, namespace: &str) -> Self {
        let path = match kind {
            "nodes" => "/api/v1/nodes".into(),
            "selfsubjectaccessreviews" => format!("/apis/authorization.k8s.io/v1/{kind}"),
            "jobs" => format!("/apis/batch/v1/namespaces/{namespace}/jobs"),
            "networkpolicies" => {
                format!("/apis/networking.k8s.io/v1/namespaces/{namespace}/{kind}")
            }
            _ => format!("/api/v1/namespaces/{namespace}/{kind}"),
        };
        Self { path, ..Self::default() }
    }
}

/// What a watch tells.
#[cfg_attr(not(feature = "client"), allow(dead_code))]
pub(crate) enum Change {
    Is(Value),
    Gone(Value),
}

/// A program in a container.
pub struct Stream {
    /// Shutting it down closes the program's stdin.
    pub stdin: Box<dyn AsyncWrite + Send + Unpin>,
    /// It must be read, or the program's other pipes stall too.
    pub stdout: Box<dyn AsyncRead + Send + Unpin>,
    /// So must this.
    pub stderr: Box<dyn AsyncRead + Send + Unpin>,
    /// Its exit status, or why it has none. Dropping this cuts the connection.
    pub ending: BoxFuture<'static, Result<i32, String>>,
}
