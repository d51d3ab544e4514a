//! Where an engine listens, and a client for that place.

use std::path::PathBuf;

use bollard::API_DEFAULT_VERSION;

pub(super) const LOCAL_SOCKET: &str = "unix:///var/run/docker.sock";
/// In seconds. Each call has a limit of its own within this one.
const CLIENT_TIMEOUT: u64 = 120;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Endpoint {
    /// With its scheme.
    pub host: String,
    /// Of no effect on a Unix socket.
    pub tls: Option<Tls>,
}

/// The files of a TLS connection. The client's two need not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Tls {
    /// Without one, only the system's authorities are trusted.
    pub ca: Option<PathBuf>,
    pub cert: PathBuf,
    pub key: PathBuf,
}

impl Endpoint {
    /// Fills in what the `docker` command lets a host leave out: its scheme, name and port.
    pub(super) fn new(host: &str, tls: Option<Tls>) -> Self {
        let host = match host.split_once("://").unwrap_or(("tcp", host)) {
            _ if host.is_empty() && tls.is_some() => "tcp://localhost:2376".into(),
            _ if host.is_empty() => LOCAL_SOCKET.into(),
            ("unix", "") => LOCAL_SOCKET.into(),
            ("tcp", rest) => {
                let (address, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                let both = address.rsplit_once(':').filter(|(_, port)| !port.contains(']'));
                let (name, port) = both.unwrap_or((address, ""));
                let name = if name.is_empty() { "localhost" } else { name };
                format!("tcp://{name}:{}{path}", if port.is_empty() { "2375" } else { port })
            }
            _ => host.into(),
        };
        Self { host, tls }
    }

    /// A client that has not yet said a word.
    pub(super) fn client(&self) -> Result<bollard::Docker, String> {
        let Self { host, tls } = self;
        let (limit, version) = (CLIENT_TIMEOUT, API_DEFAULT_VERSION);
        let client = match (host.split_once("://").unwrap_or_default().0, tls) {
            ("unix", _) => bollard::Docker::connect_with_unix(host, limit, version),
            ("tcp" | "http", None) => bollard::Docker::connect_with_http(host, limit, version),
            ("tcp" | "http" | "https", Some(Tls { ca, cert, key })) => {
                let ca = ca.as_deref().unwrap_or("/dev/null".as_ref());
                std::fs::File::open(ca)
                    .map_err(|it| format!("cannot read {}: {it}", ca.display()))?;
                // The client panics without a provider, and another may be there already.
                #[allow(
                    deprecated,
                    reason = "bollard builds ring; another provider would double that"
                )]
                let _ = rustls::crypto::ring::default_provider().install_default();
                let host = host.replacen("http://", "tcp://", 1);
                bollard::Docker::connect_with_ssl(&host, key, cert, ca, limit, version)
            }
            (scheme, _) => {
                return Err(format!(
                    "sandproof speaks to unix:// and tcp:// and not to {scheme}://, and has to run \
                     on the engine's own host"
                ));
            }
        };
        client.map_err(|error| error.to_string())
    }
}

/// The same client, which sends each call to the path that `change` makes of its own.
pub(super) fn with_paths(
    client: bollard::Docker,
    change: impl Fn(&str) -> String + Send + Sync + 'static,
) -> bollard::Docker {
    client.with_request_modifier(move |mut request| {
        let mut parts = request.uri().clone().into_parts();
        let path = change(parts.path_and_query.as_ref().map_or("", |old| old.as_str()));
        parts.path_and_query = path.parse().ok();
        *request.uri_mut() = parts.try_into().unwrap_or_default();
        request
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_completed_as_the_docker_command_does_it() {
        for (typed, whole) in [
            ("", LOCAL_SOCKET),
            ("unix://", LOCAL_SOCKET),
            ("unix:///a:b", "unix:///a:b"),
            ("docker", "tcp://docker:2375"),
            (":4243", "tcp://localhost:4243"),
            ("tcp://[::1]", "tcp://[::1]:2375"),
            ("tcp://[::1]:1/path", "tcp://[::1]:1/path"),
        ] {
            assert_eq!(Endpoint::new(typed, None).host, whole);
        }
    }
}
