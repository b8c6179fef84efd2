//! Made-up values for a setting, by what its name, the server's complaint and its README's example say of its shape.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;
use url::Url;

use crate::model::fixture::SAMPLE_STEM;
use crate::model::observation::Surroundings;
use crate::sandbox::same_shape;
use crate::secrets::issuers::Issuer;
use crate::secrets::values::is_secret_name;
use crate::text::paths::extension;
use crate::text::pattern::pattern;
use crate::text::words;

/// Stands for the user's own instance of a service.
pub const HOST: &str = "instance.test";
const UUID: &str = "3f2a7c1e-5b4d-4e8f-9a6b-0c1d2e3f4a5b";
const TOKEN_SHAPE: &str = "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6kL9n";
const HEX_SHAPE: &str = "a1b2c3d4e5f6a7b8c9d0e1f2a3b4c5d6";
const DATABASES: [(&str, &str); 6] = [
    ("mongo", "mongodb"),
    ("mysql", "mysql"),
    ("maria", "mysql"),
    ("redis", "redis"),
    ("neo4j", "bolt"),
    ("postgres", "postgresql"),
];

#[derive(Clone, Debug, Default)]
pub struct Value {
    pub text: String,
    /// The content of the file that `text` names.
    pub content: Option<String>,
    /// The canaries in either.
    pub secrets: Vec<String>,
    /// The server suggested it, so it explains nothing that the server does.
    pub is_suggested: bool,
}

impl Value {
    pub fn plain(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    fn suggested(text: &str) -> Self {
        Self { is_suggested: true, ..Self::plain(text) }
    }

    fn secret(shape: &str, around: impl Fn(&str) -> String) -> Self {
        let secret = same_shape(shape);
        Self { text: around(&secret), secrets: vec![secret], ..Self::default() }
    }

    /// A file of settings, or of OAuth credentials if its name says so.
    pub fn file(path: String) -> Self {
        pattern!(CREDENTIALS, r"(credential|oauth|secret|key|token|auth|account)[^/]*$");
        if extension(&path) != "json" || !CREDENTIALS.is_in(&path) {
            let content = if extension(&path) == "json" { "{}\n" } else { "" };
            return Self { content: Some(content.to_owned()), ..Self::plain(path) };
        }
        let secret = same_shape(TOKEN_SHAPE);
        let mut client = json!({"client_id": "acme", "client_secret": secret, "redirect_uris": ["http://localhost"]});
        client["installed"] = client.clone();
        Self { content: Some(client.to_string()), secrets: vec![secret], ..Self::plain(path) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Secret,
    Database,
    Url,
    Host,
    Email,
    Folder,
    DataFile,
    SettingsFile,
    Number,
    Region,
    Identifier,
    /// A switch, a mode or anything else.
    Other,
}

impl Shape {
    pub fn of(name: &str) -> Self {
        let words = words(name);
        let has = |wanted: &str| words.iter().any(|word| wanted.split(' ').any(|wanted| wanted == word));
        let ends = |wanted: &str| words.last().is_some_and(|last| wanted.split(' ').any(|wanted| wanted == last));
        let is_database = has("database db dsn connection pg") || database_scheme(name).is_some();
        match () {
            () if ends("dsn") || is_database && ends("url uri string") => Self::Database,
            () if ends("url uri endpoint server address origin webhook") => Self::Url,
            () if ends("host hostname domain") => Self::Host,
            () if ends("email mail") => Self::Email,
            () if ends("port timeout limit size count ttl") => Self::Number,
            () if has("sqlite duckdb db database") && ends("path file") => Self::DataFile,
            () if ends("file config credentials")
                || ends("path") && (has("config") || is_secret_name(&words[..words.len() - 1].join("_"))) =>
            {
                Self::SettingsFile
            }
            () if is_secret_name(name) => Self::Secret,
            () if ends(
                "path paths dir dirs directory directories folder root home vault workspace repo repository",
            ) =>
            {
                Self::Folder
            }
            () if ends("region") => Self::Region,
            () if ends("id user username name org organization project account tenant subdomain team database db") => {
                Self::Identifier
            }
            () => Self::Other,
        }
    }
}

/// The values to try, best first. `complaint` is what the server said of the setting.
pub fn candidates(name: &str, complaint: &str, example: &str, surroundings: &Surroundings) -> Vec<Value> {
    let url = |scheme: &str, path: &str| Value::plain(format!("{scheme}://{HOST}{}", path.trim_end_matches('/')));
    let (example_url, workspace) = (Url::parse(example).ok().filter(Url::has_host), &surroundings.workspace);
    let file = || Value::file(format!("{}/settings/{}.json", surroundings.home, words(name).join("-")));
    let plain = |texts: &[&str]| texts.iter().copied().map(Value::plain).collect::<Vec<_>>();
    let mut values = match Shape::of(name) {
        Shape::Secret => secrets(name, example),
        Shape::Database => {
            let scheme = example_url.as_ref().map(Url::scheme).or(database_scheme(name)).or(database_scheme(complaint));
            vec![database(scheme.unwrap_or("postgresql"))]
        }
        Shape::Url | Shape::Host if let Some(example) = &example_url => vec![url(example.scheme(), example.path())],
        Shape::Url => vec![url("https", ""), Value::plain(HOST)],
        Shape::Host => vec![Value::plain(HOST), url("https", "")],
        Shape::Email => vec![Value::plain(format!("acme@{HOST}"))],
        Shape::Folder => vec![Value::plain(workspace), file()],
        Shape::DataFile => vec![Value::plain(format!("{workspace}/{SAMPLE_STEM}.db"))],
        Shape::SettingsFile => vec![file()],
        Shape::Number => plain(&["8080", "1"]),
        Shape::Region => plain(&["us-east-1"]),
        Shape::Identifier => plain(&["acme", "12345", UUID]),
        Shape::Other => plain(&["acme", "true", "1"]),
    };
    let is_usable = |text: &&str| !text.is_empty() && text.len() < 200 && !text.contains(['$', '<', '{', '\0']);
    let example = Some(example).filter(is_usable).filter(|text| !is_secret_name(name) && !text.starts_with(['/', '~']));
    let at = if matches!(Shape::of(name), Shape::Other | Shape::Number | Shape::Region) { 0 } else { 1 };
    values.splice(at..at, example.map(Value::suggested));
    values.splice(..0, demanded(name, complaint));
    values
}

/// A value of the shape that the complaint spells out.
pub fn demanded(name: &str, complaint: &str) -> Option<Value> {
    pattern!(PREFIX, r#"(?:start|begin)(?:s|ing|ning)? with:? ['"`]?([\w.-]{2,20}[-_.]|[\w.-]{2,20}['"`]|\w+://)"#);
    pattern!(
        CHOICE,
        r#"(?:one of|choose from|choices|(?:valid|allowed|supported) \w+(?: are)?)[:=]? *[(\[{]?['"`]?([\w-]+)['"`]?\s*[,|]"#
    );
    pattern!(URL, r"\b(invalid|valid|be an?) (https? )?url\b");
    pattern!(NUMBER, r"\b(valid|be an?|expected|invalid) (positive )?(integer|number|int)\b");
    pattern!(NEEDS_UUID, r"\b(uuid|guid)\b");
    if let Some(prefix) = PREFIX.find(complaint).map(|found| found.value().trim_end_matches(['\'', '"', '`'])) {
        return Some(match prefix.strip_suffix("://") {
            Some(scheme @ ("http" | "https")) => Value::plain(format!("{scheme}://{HOST}")),
            Some(scheme) => database(scheme),
            None => Value::secret(TOKEN_SHAPE, |secret| format!("{prefix}{secret}")),
        });
    }
    let choice = CHOICE.find(complaint).map(|found| found.value()).filter(|choice| !choice.contains('_'));
    match Shape::of(name) {
        Shape::Secret if NEEDS_UUID.is_in(complaint) => Some(Value::secret(UUID, str::to_owned)),
        Shape::Secret | Shape::Database | Shape::SettingsFile => None,
        _ if choice.is_some() => choice.map(Value::suggested),
        _ if NEEDS_UUID.is_in(complaint) => Some(Value::plain(UUID)),
        _ if NUMBER.is_in(complaint) => Some(Value::plain("1")),
        _ => URL.is_in(complaint).then(|| Value::plain(format!("https://{HOST}"))),
    }
}

fn secrets(name: &str, example: &str) -> Vec<Value> {
    pattern!(PREFIX, r"(?-i)^[a-z][a-z\d]{1,7}[-_]((live|test|api)[-_])?");
    pattern!(PLACEHOLDER, r"^(your|my|the|an?|put|insert|enter|add|replace|paste|some)[-_]");
    let of_example = PREFIX.find(example).filter(|_| !PLACEHOLDER.is_in(example)).map(|found| &example[found.range()]);
    let of_issuer = || {
        let words = words(name);
        words.iter().find_map(|word| Issuer::named(word)).and_then(|issuer| issuer.prefix_for(&words))
    };
    let prefix = of_example.or_else(of_issuer).unwrap_or_default();
    let [header, claims] = [r#"{"alg":"HS256","typ":"JWT"}"#, r#"{"sub":"acme","exp":4102444800}"#]
        .map(|part| URL_SAFE_NO_PAD.encode(part));
    vec![
        Value::secret(TOKEN_SHAPE, |secret| format!("{prefix}{secret}")),
        Value::secret(HEX_SHAPE, str::to_owned),
        Value::secret(TOKEN_SHAPE, |secret| format!("{header}.{claims}.{secret}")),
    ]
}

fn database_scheme(text: &str) -> Option<&'static str> {
    let text = text.to_lowercase();
    DATABASES.iter().find(|(name, _)| text.contains(name)).map(|(_, scheme)| *scheme)
}

fn database(scheme: &str) -> Value {
    Value::secret(&TOKEN_SHAPE[..24], |password| format!("{scheme}://acme:{password}@{HOST}/acme"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With `*` for each canary.
    fn first(name: &str, complaint: &str, example: &str) -> String {
        let surroundings = Surroundings { home: "/h".into(), workspace: "/h/w".into(), ..Surroundings::default() };
        let value = candidates(name, complaint, example, &surroundings).remove(0);
        value.secrets.iter().fold(value.text.clone(), |text, secret| text.replace(secret, "*"))
    }

    #[test]
    fn a_decoy_has_the_shape_that_the_setting_needs() {
        for (name, complaint, example, expected) in [
            ("NOTES_API_KEY", "", "your-api-key", "*"),
            ("NOTES_API_KEY", "", "nts_live_123", "nts_live_*"),
            ("NOTES_API_KEY", "NOTES_API_KEY must start with 'nk-'", "", "nk-*"),
            ("SLACK_XOXP_TOKEN", "", "", "xoxp-*"),
            ("NOTES_URL", "", "https://notes.example.test/api/", "https://instance.test/api"),
            ("--host", "", "", "instance.test"),
            ("MONGODB_URI", "", "", "mongodb://acme:*@instance.test/acme"),
            ("allowed-directory", "", "", "/h/w"),
            ("--db-path", "", "", "/h/w/handover.db"),
            ("NOTES_CONFIG_PATH", "", "/path/to/notes.json", "/h/settings/notes-config-path.json"),
            ("NOTES_MODE", "NOTES_MODE must be one of: fast, slow", "", "fast"),
            ("NOTES_TENANT_ID", "NOTES_TENANT_ID is not a valid UUID", "", UUID),
        ] {
            assert_eq!(first(name, complaint, example), expected, "{name}");
        }
    }
}
