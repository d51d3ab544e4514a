//! The only file that calls kube-rs. Each error is in the cluster's own words.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::anyhow;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{AttachParams, DeleteParams, ListParams, PostParams, WatchEvent, WatchParams};
use kube::client::AuthError;
use kube::config::{AuthInfo, ExecInteractiveMode, KubeConfigOptions, KubeconfigError};
use kube::core::Request;
use kube::{Client, Config};
use sandproof_secrets::{conceal, learn_line, learn_variable, quote};
use serde_json::Value;

use crate::wire::{Change, Collection, Stream};

const CONNECTS_WITHIN: Duration = Duration::from_secs(10);
const ANSWERS_WITHIN: Duration = Duration::from_secs(30);
const BUFFER: usize = 256 << 10;

#[derive(Clone)]
pub(crate) struct Api(Client);

async fn answer<T>(call: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
    match tokio::time::timeout(ANSWERS_WITHIN, call).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => Err(anyhow!("the cluster says: {}", status.message)),
        Ok(Err(error)) => Err(anyhow!("cannot reach the cluster: {}", cause(error))),
        Err(_) => Err(anyhow!("the cluster gave no answer in {} s", ANSWERS_WITHIN.as_secs())),
    }
}

/// The library's own errors quote the kubeconfig, and what its credential plugin printed on stdout.
/// Either is a secret that need have no shape.
fn cause(error: impl Into<anyhow::Error>) -> String {
    let error = error.into();
    for cause in error.chain() {
        if let Some(KubeconfigError::Parse(fault)) = cause.downcast_ref() {
            let place = fault
                .location()
                .map(|at| format!(" at line {}, column {}", at.line(), at.column()));
            return format!("it does not parse{}", place.unwrap_or_default());
        }
        match cause.downcast_ref() {
            Some(AuthError::AuthExecRun { cmd, out }) => {
                let said = quote(String::from_utf8_lossy(&out.stderr).trim(), 700);
                return format!("its credential plugin {cmd} failed ({}): {said}", out.status);
            }
            Some(
                AuthError::AuthExecParse(_) | AuthError::ParseTokenKey(_) | AuthError::AuthExec(_),
            ) => {
                return "its credential plugin printed no valid credential".into();
            }
            Some(AuthError::AuthExecStart(why)) => {
                return format!("cannot run its credential plugin: {why}");
            }
            _ => {}
        }
    }
    match error.downcast_ref::<KubeconfigError>() {
        Some(fault) => fault.to_string(),
        None => error.root_cause().to_string(),
    }
}

/// Notes the login's secrets. Its plugin gets our stderr only where a person is there to answer it.
fn guard(login: &mut AuthInfo) {
    let fields = serde_json::to_value(&*login).unwrap_or_default();
    ["token", "password"].iter().filter_map(|key| fields[key].as_str()).for_each(conceal);
    let Some(plugin) = &mut login.exec else { return };
    learn_line(&shell_words::join(plugin.args.iter().flatten()));
    for variable in plugin.env.iter().flatten() {
        let pair = variable.get("name").zip(variable.get("value"));
        pair.inspect(|(name, value)| learn_variable(name, value));
    }
    if !(std::io::stdin().is_terminal() && std::io::stderr().is_terminal()) {
        plugin.interactive_mode = Some(ExecInteractiveMode::Never);
    }
}

impl Api {
    /// By the kubeconfig, or else by the service account of the pod in which this runs.
    pub async fn connect(context: Option<&str>) -> anyhow::Result<Self> {
        let options = KubeConfigOptions { context: context.map(Into::into), ..Default::default() };
        let unusable =
            |error: anyhow::Error| anyhow!("cannot use the kubeconfig: {}", cause(error));
        let mut config = match (Config::from_kubeconfig(&options).await, context) {
            (Err(error), None) => Config::incluster().map_err(|_| error),
            (found, _) => found,
        }
        .map_err(|error| unusable(error.into()))?;
        config.connect_timeout = Some(CONNECTS_WITHIN);
        guard(&mut config.auth_info);
        Ok(Self(Client::try_from(config).map_err(|error| unusable(error.into()))?))
    }

    pub fn usual_namespace(&self) -> &str {
        self.0.default_namespace()
    }

    /// The list, with its `items` and its version.
    pub async fn list(&self, of: &Collection) -> anyhow::Result<Value> {
        let which = ListParams::default().labels(&of.labels).fields(&of.fields);
        answer(self.0.request(Request::new(&of.path).list(&which)?)).await
    }

    /// What changes after that version. It ends when the cluster has had enough.
    pub async fn watch(
        &self,
        of: &Collection,
        version: &str,
    ) -> anyhow::Result<BoxStream<'static, Change>> {
        let which =
            WatchParams::default().labels(&of.labels).fields(&of.fields).disable_bookmarks();
        let request = Request::new(&of.path).watch(&which, version)?;
        let events = answer(self.0.request_events(request)).await?;
        let changes = events.scan((), |(), event| {
            std::future::ready(match event {
                Ok(WatchEvent::Added(it) | WatchEvent::Modified(it)) => Some(Change::Is(it)),
                Ok(WatchEvent::Deleted(it)) => Some(Change::Gone(it)),
                _ => None,
            })
        });
        Ok(changes.boxed())
    }

    pub async fn create(&self, of: &Collection, object: &Value) -> anyhow::Result<Value> {
        let mut request =
            Request::new(&of.path).create(&PostParams::default(), object.to_string().into())?;
        // As kubectl does. A misspelt field would otherwise be dropped in silence.
        *request.uri_mut() = format!("{}?fieldValidation=Strict", of.path).parse()?;
        answer(self.0.request(request)).await
    }

    /// Deletes an object and, soon after, what it owns. One that is not there is no error.
    pub async fn delete(&self, of: &Collection, name: &str) -> anyhow::Result<()> {
        let request = Request::new(&of.path).delete(name, &DeleteParams::background())?;
        answer(self.0.request_text(request).map(|done| match done {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            done => done.map(drop),
        }))
        .await
    }

    /// Runs a program in a container or, with no words, attaches to its first.
    pub async fn open(
        &self,
        [namespace, pod, container]: [&str; 3],
        words: &[String],
    ) -> anyhow::Result<Stream> {
        let pods = kube::Api::<Pod>::namespaced(self.0.clone(), namespace);
        let how = AttachParams::default().container(container).stdin(true);
        let how =
            how.max_stdin_buf_size(BUFFER).max_stdout_buf_size(BUFFER).max_stderr_buf_size(BUFFER);
        let mut process = match words {
            [] => answer(pods.attach(pod, &how)).await?,
            _ => answer(pods.exec(pod, words.to_vec(), &how)).await?,
        };
        let pipes = (process.stdin(), process.stdout(), process.stderr(), process.take_status());
        let (Some(stdin), Some(stdout), Some(stderr), Some(status)) = pipes else {
            unreachable!("all three pipes were asked for")
        };
        let ending = async move {
            let status = status.await.ok_or("the connection to the pod was cut")?;
            drop(process);
            let causes = status.details.and_then(|it| it.causes).unwrap_or_default();
            let exit = causes.into_iter().find(|it| it.reason.as_deref() == Some("ExitCode"));
            match (status.status.as_deref(), exit.and_then(|it| it.message?.parse().ok())) {
                (Some("Success"), _) => Ok(0),
                (_, Some(code)) => Ok(code),
                _ => Err(status.message.unwrap_or_default()),
            }
        };
        Ok(Stream {
            stdin: Box::new(stdin),
            stdout: Box::new(stdout),
            stderr: Box::new(stderr),
            ending: ending.boxed(),
        })
    }
}
