//! An executor's or a service's address and token.

use anyhow::{Context, bail, ensure};
use reqwest::Url;
use sandproof_executor::ROUTE;
use sandproof_secrets::conceal;

/// A fragment is never sent, and may be a key.
pub fn without_fragment(url: &str) -> &str {
    url.split_once('#').map_or(url, |(before, _)| before)
}

/// Where an executor listens, and its token.
#[derive(Clone)]
pub struct Endpoint {
    typed: String,
    url: Url,
    token: String,
}

impl Endpoint {
    /// Takes the executor's base URL, or the whole route.
    pub fn new(typed: &str, token: &str) -> anyhow::Result<Self> {
        let route = |base: &str| format!("{}{ROUTE}", base.strip_suffix(ROUTE).unwrap_or(base));
        let endpoint = Self::of("executor", typed, token, route)?;
        ensure!(!token.is_empty(), "the executor's token is empty; put it in SANDPROOF_TOKEN");
        Ok(endpoint)
    }

    /// `route` makes the whole path from the one that was typed. The token may be empty.
    pub(crate) fn of(
        who: &str,
        typed: &str,
        token: &str,
        route: impl FnOnce(&str) -> String,
    ) -> anyhow::Result<Self> {
        let example = "write it like http://127.0.0.1:8080";
        let mut url = Url::parse(typed)
            .with_context(|| format!("the {who}'s URL is not valid; {example}"))?;
        ensure!(
            matches!(url.scheme(), "http" | "https"),
            "the {who}'s URL is neither http nor https; {example}"
        );
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            bail!(
                "the {who}'s URL is published in the attestation, so it may hold no \
                 credentials or query; put the token in SANDPROOF_TOKEN"
            );
        }
        url.set_fragment(None);
        url.set_path(&route(url.path().trim_end_matches('/')));
        ensure!(
            token.bytes().all(|byte| byte.is_ascii_graphic()),
            "SANDPROOF_TOKEN holds a character that a bearer token cannot; check how it was copied"
        );
        conceal(token);
        // `auth-required` sends this much of it, which an executor may quote.
        conceal(&token[..token.len().saturating_sub(1)]);
        Ok(Self { typed: without_fragment(typed).into(), url, token: token.into() })
    }

    /// The URL as it was given, less any fragment.
    pub fn typed(&self) -> &str {
        &self.typed
    }

    pub(crate) fn url(&self) -> &Url {
        &self.url
    }

    pub(crate) fn token(&self) -> &str {
        &self.token
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_route_is_added_once() {
        for typed in
            ["http://localhost/x", "http://localhost/x/", "http://localhost/x/v1/plugin-eval"]
        {
            assert_eq!(Endpoint::new(typed, "t").unwrap().url.path(), "/x/v1/plugin-eval");
        }
    }

    #[test]
    fn the_token_is_struck_out_even_when_cut_short() {
        let endpoint = Endpoint::new("http://localhost#key", "Wq3vhn2").unwrap();
        assert_eq!(sandproof_secrets::mask("Wq3vhn2, Wq3vhn"), "[secret], [secret]");
        assert_eq!(endpoint.typed(), "http://localhost");
    }

    #[test]
    fn a_secret_in_the_url_is_refused_and_not_repeated() {
        for typed in ["http://me:hunter2@localhost", "http://localhost/?key=hunter2"] {
            let error = Endpoint::new(typed, "t").err().unwrap().to_string();
            assert!(error.contains("SANDPROOF_TOKEN") && !error.contains("hunter2"), "{error}");
        }
    }
}
