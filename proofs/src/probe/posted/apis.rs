//! The routes, requests and replies of snekbox, Piston and Judge0.
//!
//! No request sets a limit, so it is the service's defaults that are proved.

use std::fmt;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};

use super::ran::Ending;
use crate::probe::endpoint::Endpoint;

/// The API of a service that runs posted source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// `POST /eval`.
    Snekbox,
    /// `POST /api/v2/execute`.
    Piston,
    /// `POST /submissions`.
    Judge0,
}

impl fmt::Display for Api {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Snekbox => "snekbox",
            Self::Piston => "piston",
            Self::Judge0 => "judge0",
        })
    }
}

/// How a program ended, its stdout and its stderr.
pub(super) type Output = (Ending, String, String);

impl Api {
    /// How long the service lets a program run, as it comes.
    pub fn usual_deadline(self) -> Duration {
        Duration::from_secs(match self {
            Self::Snekbox => 6,
            Self::Piston => 3,
            Self::Judge0 => 10,
        })
    }

    /// Takes the service's base URL, or the whole route. The token may be empty.
    pub fn endpoint(self, url: &str, token: &str) -> anyhow::Result<Endpoint> {
        let last = match self {
            Self::Snekbox => "/eval",
            Self::Piston => "/execute",
            Self::Judge0 => "/submissions",
        };
        Endpoint::of("service", url, token, |typed| match typed.strip_suffix(last) {
            Some(_) => typed.into(),
            None if self == Self::Piston && !typed.contains("/api/v2") => {
                format!("{typed}/api/v2{last}")
            }
            None => format!("{typed}{last}"),
        })
    }

    /// `language` is Judge0's number for Python.
    pub(super) fn request(self, source: &str, language: u64) -> Value {
        match self {
            Self::Snekbox => json!({"input": source}),
            Self::Piston => json!({
                "language": "python", "version": "3.x", "files": [{"name": "main.py", "content": source}],
            }),
            Self::Judge0 => {
                json!({"language_id": language, "source_code": BASE64_STANDARD.encode(source)})
            }
        }
    }

    /// `None` while the program has not ended.
    pub(super) fn read(self, body: &Value) -> Result<Option<Output>, serde_json::Error> {
        match self {
            Self::Snekbox => Snekbox::deserialize(body).map(|it| Some(it.output())),
            Self::Piston => Piston::deserialize(body).map(|it| Some(it.run.output())),
            Self::Judge0 => Judge0::deserialize(body)?.output(),
        }
    }
}

#[derive(Deserialize)]
struct Snekbox {
    stdout: String,
    /// It is there even when it is null.
    #[serde(deserialize_with = "Option::deserialize")]
    returncode: Option<i32>,
}

impl Snekbox {
    fn output(self) -> Output {
        let ending = match self.returncode {
            None | Some(255) => Ending::Failed("nsjail failed".into()),
            Some(143) => Ending::Flooded,
            Some(status) => Ending::of_status(status),
        };
        (ending, self.stdout, String::new())
    }
}

#[derive(Deserialize)]
struct Piston {
    run: PistonRun,
}

#[derive(Deserialize)]
struct PistonRun {
    stdout: String,
    stderr: String,
    code: Option<i32>,
    /// Older releases have none, and kill for time and for output alike.
    status: Option<String>,
}

impl PistonRun {
    fn output(self) -> Output {
        let ending = match (self.status.as_deref(), self.code) {
            (Some("TO"), _) => Ending::TimedOut,
            (Some("OL" | "EL"), _) => Ending::Flooded,
            (Some("XX"), _) => Ending::Failed("internal error".into()),
            (_, status) => status.map_or(Ending::Killed, Ending::of_status),
        };
        (ending, self.stdout, self.stderr)
    }
}

#[derive(Deserialize)]
struct Judge0 {
    status: Judge0Status,
    stdout: Option<String>,
    stderr: Option<String>,
    exit_code: Option<i32>,
}

#[derive(Deserialize)]
struct Judge0Status {
    id: u8,
    description: String,
}

impl Judge0 {
    fn output(self) -> Result<Option<Output>, serde_json::Error> {
        let ending = match self.status.id {
            1 | 2 => return Ok(None),
            3 | 4 => Ending::Exited(0),
            5 => Ending::TimedOut,
            8 => Ending::Flooded,
            // Its exit code is 0 where the sandbox reported none.
            7 | 9..=11 => Ending::of_status(self.exit_code.filter(|it| *it != 0).unwrap_or(1)),
            12 => Ending::Killed,
            _ => Ending::Failed(self.status.description),
        };
        let decode = |text: Option<String>| {
            let bytes = BASE64_STANDARD.decode(text.unwrap_or_default().replace('\n', ""));
            let bytes = bytes.map_err(|_| serde::de::Error::custom("its output is not base64"))?;
            Ok::<_, serde_json::Error>(String::from_utf8_lossy(&bytes).into_owned())
        };
        Ok(Some((ending, decode(self.stdout)?, decode(self.stderr)?)))
    }
}

/// The newest Python 3 among Judge0's languages, which are named like `Python (3.8.1)`.
pub(super) fn newest_python(languages: &Value) -> Option<u64> {
    let pythons = languages.as_array()?.iter().filter_map(|language| {
        let version = language["name"].as_str()?.strip_prefix("Python (3.")?;
        let minor: u32 = version.split(['.', ')']).next()?.parse().ok()?;
        Some((minor, language["id"].as_u64()?))
    });
    pythons.filter(|(minor, _)| *minor >= 8).max().map(|(_, id)| id)
}

#[cfg(test)]
mod tests {
    use Api::{Judge0, Piston, Snekbox};
    use Ending::{Exited, Failed, Flooded, Killed, TimedOut};

    use super::*;

    #[test]
    fn each_api_s_endings_are_told_apart() {
        let snekbox = |status: Value| json!({"stdout": "hi", "returncode": status});
        let piston = |code: Value, status: Value| json!({"run": {"stdout": "hi", "stderr": "", "code": code, "status": status}});
        let judge0 = |id: u8, code: i32| json!({"status": {"id": id, "description": "why"}, "stdout": "aG\nk=\n", "exit_code": code});
        for (api, body, ending) in [
            (Snekbox, snekbox(json!(0)), Exited(0)),
            (Snekbox, snekbox(json!(137)), Killed),
            (Snekbox, snekbox(json!(143)), Flooded),
            (Snekbox, snekbox(json!(null)), Failed("nsjail failed".into())),
            (Piston, piston(json!(null), json!("TO")), TimedOut),
            (Piston, piston(json!(null), json!("EL")), Flooded),
            (Piston, piston(json!(null), json!(null)), Killed),
            (Piston, piston(json!(1), json!("RE")), Exited(1)),
            (Judge0, judge0(3, 0), Exited(0)),
            (Judge0, judge0(5, 0), TimedOut),
            (Judge0, judge0(11, 137), Killed),
            (Judge0, judge0(7, 0), Exited(1)),
            (Judge0, judge0(13, 0), Failed("why".into())),
        ] {
            assert_eq!(
                api.read(&body).unwrap(),
                Some((ending, "hi".into(), String::new())),
                "{body}"
            );
            for other in [Snekbox, Piston, Judge0].into_iter().filter(|other| *other != api) {
                assert!(other.read(&body).is_err(), "{other} read {body}");
            }
        }
        assert_eq!(Judge0.read(&judge0(2, 0)).unwrap(), None);
    }

    #[test]
    fn a_route_is_added_once() {
        for (api, typed, path) in [
            (Snekbox, "/", "/eval"),
            (Snekbox, "/eval/", "/eval"),
            (Piston, "/x", "/x/api/v2/execute"),
            (Piston, "/api/v2/piston", "/api/v2/piston/execute"),
            (Judge0, "", "/submissions"),
        ] {
            let endpoint = api.endpoint(&format!("http://localhost{typed}"), "").unwrap();
            assert_eq!(endpoint.url().path(), path);
        }
    }

    #[test]
    fn judge0_s_newest_python_is_chosen_by_version() {
        let named = |names: &[&str]| {
            let all = names.iter().zip(1..).map(|(name, id)| json!({"id": id, "name": name}));
            newest_python(&all.collect())
        };
        assert_eq!(named(&["Python (3.12.5)", "Python (3.8.1)", "Python (2.7.17)"]), Some(1));
        assert_eq!(named(&["Python (3.7.7)", "PyPy (3.9)"]), None);
    }
}
