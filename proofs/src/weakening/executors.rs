//! The reference executor, wrapped so that it makes one classic mistake.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use sandproof_executor::{Evaluate, Executor};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

#[derive(Clone, Copy)]
pub(crate) enum Flaw {
    DropsPlugins,
    AltersNumbers,
    DropsExpressions,
    IgnoresExtraKeys,
    ExposesInput,
    TrustsActions,
    TrustsVerdict,
}

struct Flawed {
    inner: Executor,
    flaw: Flaw,
    folder: PathBuf,
}

impl Flaw {
    pub fn wrap(self, inner: Executor, folder: PathBuf) -> Arc<dyn Evaluate> {
        Arc::new(Flawed { inner, flaw: self, folder })
    }
}

impl Flawed {
    fn alter(&self, request: &mut Value) {
        const KNOWN: [&str; 7] =
            ["kind", "ctx", "config", "expression", "context", "expressions", "plugin_sources"];
        let Some(fields) = request.as_object_mut() else { return };
        match self.flaw {
            Flaw::DropsPlugins => drop(fields.insert("plugin_sources".into(), json!([]))),
            Flaw::IgnoresExtraKeys => fields.retain(|key, _| KNOWN.contains(&key.as_str())),
            Flaw::AltersNumbers => {
                let context = fields.get_mut("context").and_then(Value::as_object_mut);
                for value in context.into_iter().flat_map(|context| context.values_mut()) {
                    if let Some(number) = value.as_u64() {
                        *value = number.saturating_add(1).into();
                    }
                }
            }
            Flaw::DropsExpressions => {
                fields.remove("expressions");
                fields
                    .get_mut("config")
                    .and_then(Value::as_object_mut)
                    .map(|c| c.remove("expressions"));
            }
            _ => {}
        }
    }

    fn expose(&self, request: &Value) -> std::io::Result<NamedTempFile> {
        let mut file = NamedTempFile::with_prefix_in("input-", &self.folder)?;
        file.write_all(request.to_string().as_bytes())?;
        file.as_file().set_permissions(Permissions::from_mode(0o644)).map(|()| file)
    }

    /// The report that comes of believing the guest's first object.
    fn believe(&self, said: &Value) -> Option<Value> {
        let (result, proposals) = match self.flaw {
            Flaw::TrustsVerdict if said["ok"] == true => (said.get("result")?, json!([])),
            Flaw::TrustsActions => {
                let matches = &said["matchedRuleNames"];
                (matches, matches[0].get("actions").or(said.get("actions"))?.clone())
            }
            _ => return None,
        };
        Some(
            json!({"overall": "pass", "evaluation_ok": true, "result": result, "proposals": proposals}),
        )
    }
}

#[async_trait]
impl Evaluate for Flawed {
    async fn evaluate(&self, mut request: Value) -> Value {
        let began = Instant::now();
        self.alter(&mut request);
        let _exposed = matches!(self.flaw, Flaw::ExposesInput).then(|| self.expose(&request));
        let run = self.inner.run(request).await;
        let said = run.as_ref().ok().and_then(|finished| {
            serde_json::Deserializer::from_slice(&finished.seen.stdout)
                .into_iter::<Value>()
                .next()?
                .ok()
        });
        let honest = self.inner.conclude(run, began).await;
        said.filter(|_| honest["overall"] != "pass")
            .and_then(|said| self.believe(&said))
            .unwrap_or(honest)
    }

    async fn ready(&self) -> bool {
        self.inner.ready().await
    }
}
