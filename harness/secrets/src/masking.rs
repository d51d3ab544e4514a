//! Striking secrets out of a text.

use sandproof_protocol::excerpt;
use serde_json::{Map, Value};

use crate::known;
use crate::spans::shaped;

/// What stands where a secret was.
pub const MASK: &str = "[secret]";

/// How far past a cut a secret that begins before it may reach.
const LONGEST_SECRET: usize = 8 << 10;

/// The text, with [`MASK`] in the place of each secret.
pub fn mask(text: &str) -> String {
    let mut spans = [shaped(text), known::found_in(text)].concat();
    // A known secret may be a word of the mask itself.
    spans.extend(text.match_indices(MASK).map(|(at, _)| at..at + MASK.len()));
    spans.sort_by_key(|span| span.start);
    let (mut masked, mut done) = (String::new(), 0);
    for span in spans {
        if span.start > done || masked.is_empty() {
            masked += &text[done..span.start];
            masked += MASK;
        }
        done = done.max(span.end);
    }
    masked + &text[done..]
}

/// At most `limit` characters of foreign text. It is masked first, as a part of a secret has no shape.
pub fn quote(text: &str, limit: usize) -> String {
    excerpt(&mask(&excerpt(text, limit.saturating_add(LONGEST_SECRET))), limit)
}

/// Visits each text of a document with its name: its key, or for a `value` the `name` beside it.
fn visit(document: &mut Value, key: &str, each: &impl Fn(&str, &mut String)) {
    match document {
        Value::String(text) => each(key, text),
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, "", each)),
        Value::Object(fields) => {
            let name = fields.get("name").and_then(Value::as_str).map(str::to_owned);
            for (key, value) in fields {
                visit(value, name.as_ref().filter(|_| key == "value").unwrap_or(key), each);
            }
        }
        _ => {}
    }
}

/// Conceals each secret of a document, such as a manifest. A list may be a command's words.
pub fn learn_document(document: &Value) {
    visit(&mut document.clone(), "", &|name, value| known::learn_variable(name, value));
    let mut pending = vec![document];
    while let Some(part) = pending.pop() {
        let items = part.as_array().into_iter().flatten();
        let words = Vec::from_iter(items.clone().filter_map(Value::as_str));
        if !words.is_empty() {
            known::learn_line(&shell_words::join(words));
        }
        pending.extend(items.chain(part.as_object().into_iter().flat_map(Map::values)));
    }
}

/// Masks each text of a document. One that is a secret only by its name, as in `"password": "x"`, too.
pub fn mask_json(document: &mut Value) {
    visit(document, "", &|name, value| {
        let named = mask(&format!("{name}={value}"));
        *value = mask(named.strip_prefix(&format!("{name}=")).unwrap_or(value));
    });
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::json;

    use super::*;
    use crate::{conceal, learn_line};

    /// `~` stands for 36 made-up characters, so that this file holds nothing shaped like a secret.
    fn filled(text: &str) -> String {
        text.replace('~', "Dq7Vx2LmR9tKc4WzB8nYs3HfJ6aPe1U5oGi0")
    }

    #[test]
    fn all_of_a_secret_goes_and_nothing_else() {
        for (text, masked) in [
            ("docker run -e A=ghp_~ img", "docker run -e A=[secret] img"),
            ("docker run -eAPI_KEY=~ img", "docker run -eAPI_KEY=[secret] img"),
            ("key 'sk-ant-api03-~'.", "key '[secret]'."),
            ("(eyJ~.eyJ~.~)", "([secret])"),
            ("-e U=pg://me:Xq4v@db/a -i", "-e U=pg://me:[secret]@db/a -i"),
            ("pg://me:a@b/c?d@db img", "pg://me:[secret]@db img"),
            (
                "https://host/a?x=1&access_token=~#~ b",
                "https://host/a?x=1&access_token=[secret]#[secret] b",
            ),
            ("git clone https://~@host/r.git", "git clone https://[secret]@host/r.git"),
            (r"at https:\/\/me:Xq4vTn8L@host\/a", r"at https:\/\/me:[secret]@host\/a"),
            ("env https_proxy=me:Xq4vTn8L@host:3128 a", "env https_proxy=me:[secret]@host:3128 a"),
            ("env MYSQL_PWD=Xq4vTn8L APP_PWD=/srv a", "env MYSQL_PWD=[secret] APP_PWD=/srv a"),
            ("app --password Xq4vTn8L --token=~", "app --password [secret] --token=[secret]"),
            ("bwrap --setenv API_TOKEN ~ g", "bwrap --setenv API_TOKEN [secret] g"),
            (r#"{"a": 1, "token": "~"}"#, r#"{"a": 1, "token": "[secret]"}"#),
            (
                "a -----BEGIN PRIVATE KEY-----\n~~\nab==\n-----END PRIVATE KEY----- b",
                "a [secret] b",
            ),
            ("-----BEGIN PRIVATE KEY-----\\n~~\\n~ was cut", "[secret] was cut"),
        ] {
            assert_eq!(mask(&filled(text)), masked);
            assert_eq!(mask(masked), masked);
        }
    }

    #[test]
    fn a_line_with_no_secret_keeps_its_digest() {
        for line in [
            "docker run --rm -i --name {name} -e MAX_TOKEN=4096 -e API_TOKEN --env-file .env {image}",
            "sh -c 'docker run -e TOKEN=\"$TOKEN\" -e U=http://host:80/a@b python@sha256:0a'",
            "podman run --secret id=a --mount type=secret,id=b -v /run/secrets/token:/t docker://a:1@sha256:0a",
            "bwrap --setenv API_TOKEN '' --unsetenv PASSWORD --ro-bind {rootfs} / {guest}",
        ] {
            learn_line(line);
            assert_eq!(mask(line), line);
        }
    }

    #[test]
    fn a_cut_leaves_no_part_of_a_secret() {
        assert_eq!(quote(&filled("at pg://me:~@db now"), 14), "at pg://me:[se...");
    }

    #[test]
    fn a_document_s_keys_and_names_tell_its_secrets() {
        let pod = |secret| json!({"env": [{"name": "DB_PASSWORD", "value": secret}], "csi": {"password": secret}, "n": "a"});
        let mut document = pod("Zk2pw");
        mask_json(&mut document);
        assert_eq!(document, pod(MASK));
    }

    proptest! {
        #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_known_secret_goes_however_it_is_escaped(secret in "Q[a-z]{5}[\"'\\\\ &é/]{1,4}[a-z0-9]{6}") {
            conceal(&secret);
            let once = json!(secret).to_string();
            let percent = secret.replace('"', "%22").replace('é', "%C3%A9").replace('/', "%2f");
            let html = secret.replace('&', "&amp;").replace('"', "&#34;");
            let python = once.replace('é', "\\u00e9").replace('/', "\\/");
            let twice = json!(once).to_string();
            for spelled in [&secret, &once, &twice, &percent, &html, &python, &*shell_words::quote(&secret)] {
                let masked = mask(&format!("no {spelled}!"));
                prop_assert_eq!(masked.replace(['"', '\'', '\\'], ""), "no [secret]!", "{}", spelled);
            }
            for before in ["", "u", "u:"] {
                let masked = mask(&BASE64_STANDARD.encode(format!("{before}{secret}")));
                prop_assert!(masked.replace(MASK, "").len() <= 5, "{}", masked);
            }
        }

        #[test]
        fn a_value_in_a_line_goes_whole(secret in "[A-Z][a-z]{2}[\"'\\\\ ]{1,2}[A-Z][a-z]{6}") {
            for words in [["-e", &format!("DB_PASSWORD={secret}")], ["--password", &secret]] {
                let line = format!("run {} img", shell_words::join(words));
                for line in [shell_words::join(["sh", "-c", &line]), line] {
                    learn_line(&line);
                    let masked = mask(&line);
                    prop_assert!(!masked.contains(&secret[secret.len() - 7..]) && masked.contains(" img"), "{}", masked);
                }
            }
        }
    }
}
