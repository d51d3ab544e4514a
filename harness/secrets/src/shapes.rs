//! The shapes of secrets. A plugin is sent the same rules by which the harness matches.

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use regex::bytes::{Captures, Regex, RegexBuilder};
use serde::Deserialize;
use serde_json::{Value, json};

static LIST: LazyLock<List> = LazyLock::new(|| {
    let mut list: List =
        toml::from_str(include_str!("shapes.toml")).expect("a test reads the list of secrets");
    let of_rules = list
        .rules
        .iter_mut()
        .flat_map(|rule| [Some(&mut rule.pattern), rule.unless.as_mut(), rule.path.as_mut()]);
    for pattern in of_rules.flatten().chain([&mut list.skipping, &mut list.installed]) {
        for (name, part) in &list.parts {
            *pattern = pattern.replace(&format!("<<{name}>>"), part);
        }
    }
    list
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct List {
    placeholder: String,
    skipping: String,
    installed: String,
    parts: BTreeMap<String, String>,
    rules: Vec<Rule>,
}

/// Where a proof looks for secrets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    /// A variable, as `NAME=value`.
    Variable,
    /// A command line.
    Command,
    /// The text of a file.
    File,
}

/// What a secret is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// A private key, in any encoding.
    PrivateKey,
    /// A token, which shows its issuer.
    Token,
    /// Any text that stands where a password does.
    Password,
    /// The login in a program's own file.
    Credentials,
}

/// One shape. `shapes.toml` explains its keys.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// What kind of secret has it.
    pub kind: Kind,
    /// Its name in a finding, such as "a GitHub token".
    pub what: String,
    pattern: String,
    unless: Option<String>,
    places: Option<Vec<Place>>,
    path: Option<String>,
    #[serde(default)]
    masked_anywhere: bool,
    #[serde(default)]
    any_case: bool,
    #[serde(default)]
    loose: bool,
    #[serde(default)]
    in_installed: bool,
    #[serde(default)]
    clues: String,
    #[serde(skip)]
    compiled: OnceLock<Regex>,
    #[serde(skip)]
    compiled_unless: OnceLock<Regex>,
    #[serde(skip)]
    compiled_path: OnceLock<Regex>,
}

impl Rule {
    /// Each match that is no placeholder. The first group is the secret.
    pub(crate) fn matches<'t>(&self, text: &'t [u8]) -> impl Iterator<Item = Captures<'t>> {
        let pattern = self.compiled.get_or_init(|| compile(&self.pattern, self.any_case));
        let unless = || compile(&Place::Command.unless(self), true);
        let all = pattern.captures_iter(text);
        all.filter(move |found| !self.compiled_unless.get_or_init(unless).is_match(&found[1]))
    }

    /// Whether all that it matches is the secret, and its group only the part that tells it from an example.
    pub(crate) fn is_whole_token(&self) -> bool {
        self.kind == Kind::Token && !self.any_case
    }
}

/// The rules by which any text is masked.
pub(crate) fn masking_rules() -> impl Iterator<Item = &'static Rule> {
    LIST.rules.iter().filter(|rule| rule.path.is_none() || rule.masked_anywhere)
}

/// Whether it is one of the words that examples use for a password, such as `postgres`.
pub(crate) fn is_stock(word: &[u8]) -> bool {
    static STOCK: LazyLock<Regex> = LazyLock::new(|| compile(&LIST.parts["stock"], true));
    STOCK.is_match(word)
}

/// The pattern of the files that are not read.
pub fn skipping() -> &'static str {
    &LIST.skipping
}

/// The pattern of the files that are the code of an installed package.
pub fn installed() -> &'static str {
    &LIST.installed
}

/// Whether a variable of this name is meant for a secret.
pub fn is_secret_name(name: &str) -> bool {
    Place::Variable.first_rule(format!("{name}={}", "q7Z".repeat(8)).as_bytes(), "").is_some()
}

/// The pattern of what only stands in for a secret.
pub fn placeholder() -> &'static str {
    &LIST.placeholder
}

impl Place {
    fn rules(self) -> impl Iterator<Item = &'static Rule> {
        LIST.rules.iter().filter(move |rule| match &rule.places {
            _ if rule.path.is_some() => self == Self::File,
            places => places.as_ref().is_none_or(|places| places.contains(&self)),
        })
    }

    /// What does not count here, besides a placeholder.
    fn exceptions(self, rule: &Rule) -> String {
        let stock = Some(&LIST.parts["stock"]).filter(|_| rule.loose && self == Self::File);
        Vec::from_iter(stock.into_iter().chain(&rule.unless).map(String::as_str)).join("|")
    }

    fn unless(self, rule: &Rule) -> String {
        format!("{}|{}", LIST.placeholder, self.exceptions(rule)).trim_end_matches('|').into()
    }

    /// Its rules, as a plugin is given them. It adds the [`placeholder`] to each `unless`.
    pub fn given(self) -> Value {
        let given = |rule: &Rule| {
            let mut given = json!({"pattern": rule.pattern, "anyCase": rule.any_case, "unless": self.exceptions(rule)});
            if self == Self::File {
                given["path"] = json!(rule.path);
                (given["inInstalled"], given["clues"]) =
                    (json!(rule.in_installed), json!(rule.clues));
            }
            given
        };
        self.rules().map(given).collect()
    }

    /// The rule that a plugin names by its index.
    pub fn rule(self, index: usize) -> Option<&'static Rule> {
        self.rules().nth(index)
    }

    /// The index of the first rule that a text fits.
    pub fn first_rule(self, text: &[u8], path: &str) -> Option<usize> {
        self.rules().position(|rule| {
            let is_example = |secret: &[u8]| rule.loose && self == Self::File && is_stock(secret);
            rule.path.as_ref().is_none_or(|it| {
                rule.compiled_path.get_or_init(|| compile(it, false)).is_match(path.as_bytes())
            }) && rule.matches(text).any(|found| !is_example(&found[1]))
        })
    }
}

pub(crate) fn compile(pattern: &str, any_case: bool) -> Regex {
    let regex = RegexBuilder::new(pattern).unicode(false).case_insensitive(any_case).build();
    regex.expect("a test compiles every pattern")
}

/// A name or a path for a finding, without any part of it that is itself shaped like a token.
pub fn without_tokens(name: &str) -> String {
    static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
        let tokens = LIST.rules.iter().filter(|rule| rule.is_whole_token());
        compile(&Vec::from_iter(tokens.map(|rule| rule.pattern.as_str())).join("|"), false)
    });
    let parts =
        name.split('/').map(|it| if TOKENS.is_match(it.as_bytes()) { "{token}" } else { it });
    Vec::from_iter(parts).join("/")
}

#[cfg(test)]
mod tests {
    use Place::{Command, File, Variable};
    use sandproof_plugins as plugins;

    use super::*;

    /// `~` stands for 36 made-up characters, so that this file holds nothing shaped like a secret.
    fn what(place: Place, path: &str, text: &str) -> &'static str {
        let text = text.replace('~', "Dq7Vx2LmR9tKc4WzB8nYs3HfJ6aPe1U5oGi0");
        let found = place.first_rule(text.as_bytes(), path);
        if let Some(rule) = found.and_then(|index| place.rule(index)).filter(|_| place == File) {
            assert!(rule.clues.split(' ').any(|clue| text.to_lowercase().contains(clue)), "{text}");
        }
        found.map_or("", |index| &place.rule(index).unwrap().what)
    }

    #[test]
    fn every_pattern_compiles_with_one_group_and_a_request_is_no_secret() {
        for rule in &LIST.rules {
            assert_eq!(compile(&rule.pattern, rule.any_case).captures_len(), 2, "{}", rule.what);
            compile(&File.unless(rule), true);
        }
        let plugins = [plugins::ENVIRONMENT, plugins::STORED_SECRETS]
            .map(|plugin| plugin.source(plugins::Backend::GuestOrNode));
        let request = json!([([Variable, Command, File].map(Place::given)), plugins]).to_string();
        for place in [Variable, Command, File] {
            assert_eq!(place.first_rule(request.as_bytes(), "/input.json"), None, "{place:?}");
        }
    }

    #[test]
    fn secrets_are_told_from_words_and_placeholders() {
        const FLAG: &str = "a password or token after its flag";
        for (place, text, right) in [
            (Variable, "ghp_~", "a GitHub token"),
            (Variable, "sk-~", "the key of a model's API"),
            (Variable, "sk-ant-api03-~", "the key of a model's API"),
            (Variable, "hf_~", "the key of a model's API"),
            (Variable, "eyJ~.eyJ~.~", "a signed web token"),
            (Variable, "redis://:secret@cache", "a URL with a password"),
            (Variable, "https://me:p%40ss@[::1]/", "a URL with a password"),
            (
                Variable,
                "jdbc:mysql://db/a?user=a&password=~",
                "a connection string with a password",
            ),
            (Variable, "host=db user=a password=~", "a connection string with a password"),
            (Variable, "pg://app@srv:%C3%A9~@db/a", "a URL with a password"),
            (Variable, "Password=~;Server=db", "a connection string with a password"),
            (Variable, "docker://python:3.12@sha256:~", ""),
            (Variable, "PGPASSWORD=hunter2", "a password"),
            (Variable, "MYSQL_PWD=~", "a password"),
            (Variable, "ACME_API_TOKEN=~", "a token"),
            (Variable, "ANTHROPIC_KEY=~", "a key"),
            (Variable, "JWT_PUBLIC_KEY=~", ""),
            (Variable, "MAX_TOKEN=4096", ""),
            (Variable, "DB_AUTH=scram-sha-256", ""),
            (Variable, "DB_PASSWORD_FILE=/run/secrets/db", ""),
            (Variable, "GIT_ASKPASS=/usr/bin/true", ""),
            (Variable, "OLDPWD=/srv", ""),
            (Variable, "GPG_KEY=7169605F62C751356D054A26A821E680E5FA6305", ""),
            (Command, "app --s3-secret-key=~", FLAG),
            (Command, "env AUTH0_CLIENT_SECRET=~ app", "a password or token in an assignment"),
            (Command, "mysql -h db -p~", "a password given to a known client"),
            (Command, "app --max-token=4096 --bypass=always; mysql -p -h db", ""),
            (Variable, "task-~ flask-example-application", ""),
            (Variable, "sk-learn-pipeline-runner-for-the-nightly-reports-of-all-teams", ""),
            (Variable, "sk-ecdsa-sha2-nistp256-cert-v01@openssh.com", ""),
            (Variable, "ssh://git@host:22/a http://host:80/a@b http://me:@host", ""),
            (Variable, "pg://a:${PASS}@db pg://a:$PASS@db pg://a:***@db pg://a:{{x}}@db", ""),
            (Variable, "ghp_xxxxxxxxxxxxxxxxxxxx AKIAIOSFODNN7EXAMPLE", ""),
            (Command, "app --password=hunter", FLAG),
            (Command, "app --db-password Xq4vTn8L", FLAG),
            (Command, "sh -c app --api-key '~'", FLAG),
            (Command, "env PGPASSWORD=~ psql", "a password or token in an assignment"),
            (Command, "bwrap --setenv DB_PASSWORD ~", "a password or token in an assignment"),
            (Command, "env MAX_TOKEN=4096 app; bwrap --setenv MODE ~", ""),
            (Command, "curl -s -u me:~ host", "a password given to a known client"),
            (Command, "curl -H Authorization: Bearer ~", "an Authorization header"),
            (Command, "app --password-file /run/a --password-stdin --token-ttl=3600", ""),
            (Command, "app --token=$TOKEN --token \"$A\" --secret /etc/a --max-tokens=4096", ""),
            (Command, "psql --no-password database --token --verbose --use-token=false", ""),
        ] {
            assert_eq!(what(place, "", text), right, "{text}");
        }
    }

    #[test]
    fn a_file_is_judged_by_its_text_and_some_by_their_name_too() {
        for (path, text, is_secret) in [
            ("/a", "-----BEGIN OPENSSH PRIVATE KEY-----\r\n~~\r\n", true),
            ("/a", r#"{"private_key": "-----BEGIN PRIVATE KEY-----\n~~\n"}"#, true),
            ("/a", "-----BEGIN PGP PRIVATE KEY BLOCK-----\nVersion: 2\n\n~~", true),
            ("/a", "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\n~~", true),
            ("/a", "0.\x02\x01\x000\x05\x06\x03+ep", true),
            ("/a", "machine host\n  login me\n  password ~", true),
            ("/a", r#"{"auths": {"a": {}, "b": {"auth": "~"}}}"#, true),
            ("/a", "[default]\naws_secret_access_key = ~", true),
            ("/a", "//registry.invalid/:_authToken=~", true),
            ("/a", "users:\n- name: a\n  user:\n    token: ~\n", true),
            ("/a", "bin:*:1:\nroot:$y$j9T$~:1:", true),
            ("/app/.env", "MODE=a\nexport DB_PASSWORD='hunter2'", true),
            ("/h/.pypirc", "[pypi]\npassword = hunter2", true),
            ("/h/.pgpass", "db:5432:*:me:hunter2", true),
            ("/h/.netrc", "default password secret", true),
            ("/run/secrets/db", "hunter2\n", true),
            ("/run/secrets/db/password", "hunter2", true),
            ("/run/secrets/db", r#"{"user": "a"}"#, true),
            ("/app/.env", "SECRET_KEY_BASE='X#~'", true),
            ("/app/.git/config", "\textraheader = AUTHORIZATION: basic ~\n", true),
            ("/app/.git/config", "\turl = https://~@host/a.git", true),
            ("/h/.m2/settings.xml", "<password>~</password>", true),
            ("/app/config/database.yml", "production:\n  password: ~\n", true),
            ("/app/application.properties", "spring.datasource.password=hunter22", true),
            ("/app/appsettings.json", r#"{"Db": {"Password": "~"}}"#, true),
            ("/app/settings.py", "SECRET_KEY = '~'", true),
            ("/app/wp-config.php", "define( 'DB_PASSWORD', '~' );", true),
            (
                "/app/config/database.yml",
                "a:\n  password: <%= ENV[\"A1\"] %>\n  password: postgres",
                false,
            ),
            ("/app/locales/de.yml", "de:\n  password: Passwort\n", false),
            (
                "/app/package.json",
                r#"{"hash-password": "^3.0.1-beta", "auth-token": "1.0.0-alpha.20240101"}"#,
                false,
            ),
            ("/app/settings.py", "PASSWORD = read_v2(name)", false),
            ("/app/.env", "MAX_TOKEN=4096\nDB_AUTH=scram-sha-256\n", false),
            ("/app/.git/config", "\turl = https://somebody@host/a.git", false),
            ("/app/locales/auth.json", r#"{"password": "Password"}"#, false),
            ("/run/secrets/kubernetes.io/serviceaccount/namespace", "default", false),
            ("/a", "-----BEGIN PUBLIC KEY-----\n~~\n-----BEGIN CERTIFICATE-----\n~~", false),
            ("/a", "START = b\"-----BEGIN OPENSSH PRIVATE KEY-----\"\nEND = 1", false),
            ("/a", r"key=-----BEGIN PRIVATE KEY-----\nXXXX\nXXXX\n-----END", false),
            ("/a", "Use http://user:password@host, or f'http://{user}:{word}@{host}'", false),
            ("/a", r#"{"auths": {"a": {}}, "credsStore": "pass"}"#, false),
            ("/etc/shadow", "root:*:1:\nme:!:1:", false),
            ("/app/.env", "MODE=a\nDB_PASSWORD=\nAPI_KEY=your-key-here\nMAX_TOKENS=4096", false),
            ("/app/.env.example", "DB_PASSWORD=hunter2", false),
            ("/h/.npmrc", "//registry.invalid/:_authToken=${NPM_TOKEN}", false),
            ("/run/secrets/ca", "-----BEGIN CERTIFICATE-----\n~~", false),
        ] {
            assert_eq!(!what(File, path, text).is_empty(), is_secret, "{path}: {text}");
        }
    }

    #[test]
    fn only_the_manuals_and_tests_of_installed_software_go_unread() {
        let skipped = compile(skipping(), false);
        for (path, is_skipped) in [
            ("/usr/local/lib/python3.12/test/certdata/keycert.pem", true),
            ("/usr/lib/node_modules/npm/man/man7/config.7", true),
            ("/usr/share/doc/libxmlsec1-dev/examples/rsakey.pem", true),
            ("/app/venv/lib/python3.12/site-packages/acme/settings.py", false),
            ("/usr/lib/python3.12/email/utils.py", true),
            ("/usr/lib/python3.11/deploy.pem", false),
            ("/app/node_modules/own/.npmrc", false),
            ("/usr/share/app/notes.txt", false),
            ("/usr/share/app/settings.py", false),
            ("/usr/src/app/index.js", false),
            ("/app/tests/key.pem", false),
        ] {
            assert_eq!(skipped.is_match(path.as_bytes()), is_skipped, "{path}");
        }
    }

    #[test]
    fn a_token_in_a_name_is_masked() {
        assert_eq!(without_tokens(&format!("/a/ghp_{}.txt/b", "q7".repeat(18))), "/a/{token}/b");
    }
}
