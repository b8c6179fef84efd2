//! Finds the secrets in a file of settings: JSON, YAML, TOML, INI, properties, XML and their kin. It reads the text and
//! no tree, so that all else in the file, and a file that does not parse, can stay as it is.

use std::ops::Range;

use super::issuers::token_prefix;
use super::values::{is_host_or_identifier, is_plain_setting, is_secret_name, looks_random, url_passwords};
use crate::text::pattern::pattern;
use crate::text::words;

/// The limit for a list or a map under a secret's name.
const MAX_GROUP_BYTES: usize = 8 << 10;
const MAX_VALUE_BYTES: usize = 8 << 10;

pub struct Secret<'t> {
    /// Empty for one that was found by its shape.
    pub name: &'t str,
    pub range: Range<usize>,
}

/// The secrets found may overlap. In code, only a string can be a secret.
pub fn secrets_in(text: &str, is_code: bool) -> Vec<Secret<'_>> {
    pattern!(HINT, r"pass|pwd|pw\b|secret|token|key|auth|cred|salt|dsn|cookie|jwt|bearer|pat\b|mnemonic|webhook|://");
    pattern!(ASSIGNED, r#"([a-z_][\w.-]*)\\?["']?\]?[ \t]*(?:=>|:=|[:=])[ \t]*"#);
    pattern!(PAIRED, r#"(?:name|key)["']?\s*[:=]\s*["']?([\w.:-]+)["']?[\s,]*["']?value["']?\s*[:=][ \t]*"#
        r#"|define\(\s*["'](\w+)["'],\s*"#);
    pattern!(FLAG, r#"[\s"']--([\w-]+)(?:["'],\s*|["']?\r?\n\s*- | +)|(?m:^)[ \t]*(\w+)[ \t]+"#);
    pattern!(ELEMENT, r#"(?:<key>([\w.-]+)</key>\s*<string|<[\w:-]+ (?:name|key)="([\w.-]+)"|<([\w.:-]+)(?: [^<>]*)?)>"#
        r"\s*(?:<!\[CDATA\[)?");
    if !HINT.is_in(text) {
        return Vec::new();
    }
    let mut found = Vec::new();
    let mut add = |name, ranges: Vec<Range<usize>>| {
        let is_secret = |range: &Range<usize>| is_secret_value(name, &text[range.clone()]);
        found.extend(ranges.into_iter().filter(is_secret).map(|range| Secret { name, range }));
    };
    for named in ASSIGNED.find_all(text).chain(PAIRED.find_all(text)).filter(|found| names_a_secret(found.value())) {
        let Range { start, end } = named.range();
        // `redis://password:6379` names a host.
        if !text[..start].ends_with("//") && !text[end..].starts_with("//") {
            add(named.value(), values_at(text, start, end, named.value(), is_code));
        }
    }
    for named in FLAG.find_all(text).filter(|found| !is_code && names_a_secret(found.value())) {
        let at = named.range().end;
        let word = quoted_at(text, at).unwrap_or_else(|| until(text, at, |c| c.is_whitespace() || "\"',".contains(c)));
        // `requirepass abc` is a line of its own, and a sentence that starts with "Password" is not.
        let is_whole_line = line_from(text, word.end).trim_matches(['"', '\'', ';', ' ', '\r']).is_empty();
        if (named.group(1).is_some() || is_whole_line) && !text[at..].starts_with(['-', '=', ':', '{']) {
            add(named.value(), vec![word]);
        }
    }
    for element in ELEMENT.find_all(text).filter(|found| names_a_secret(found.value())) {
        let inner = until(text, element.range().end, |c| c == '<');
        let length = text[inner.clone()].trim_end().trim_end_matches("]]>").len();
        add(element.value(), std::iter::once(inner.start..inner.start + length).collect());
    }
    let in_urls = url_passwords(text).filter(|range| !is_reference(&text[range.clone()]));
    found.extend(in_urls.map(|range| Secret { name: "", range }));
    found
}

/// Goes by the last word, so that `token_endpoint` and `password_policy` name no secret.
fn names_a_secret(name: &str) -> bool {
    pattern!(QUALIFIED, r"(secret|password|token|key)[_.-]?(id|hash|base|value|string|\d+)$|(password|token|secret)s$");
    pattern!(OF_A_TABLE, r"(public|primary|foreign|sort|partition|cache|routing|project|hot|short)[_.-]?keys?$");
    let last = words(name).pop().unwrap_or_default();
    (is_secret_name(&last) || QUALIFIED.is_in(name)) && !OF_A_TABLE.is_in(name)
}

fn is_secret_value(name: &str, value: &str) -> bool {
    pattern!(PASSWORD, r"pass|pwd?$|secret|mnemonic");
    pattern!(VERSION, r"^[\^~<>=]*v?\d+\.[\dx]+(\.[\dx]+\S*)?$");
    let is_password = PASSWORD.is_in(name);
    let is_path =
        is_plain_setting(value) && !(is_password && value.starts_with('/') && value.matches('/').count() == 1);
    if is_path || is_reference(value) || VERSION.is_in(value) || value.contains("://") || value.contains("-----") {
        return false;
    }
    // A label or a description, as in `"password": "Enter your password"`.
    let (said, named) = (words(value), words(name));
    let is_prose = value.contains(' ') && (!is_password || named.last().is_some_and(|last| said.contains(last)));
    // Any map has keys, and `auth` often names a method.
    let is_vague =
        matches!(&named[..], [only] if ["key", "keys", "auth", "pin", "sig", "signature"].contains(&&**only));
    let is_a_name = is_host_or_identifier(value) || value.len() < 12 || !value.contains(|c: char| c.is_ascii_digit());
    match () {
        () if token_prefix(value).is_some() || looks_random(value) && !is_prose => true,
        () if is_prose || is_vague && is_a_name => false,
        () => is_password || value.len() >= 6 && value.parse::<u32>().is_err(),
    }
}

/// Whether the value only says where the secret is, as `${TOKEN}` does.
fn is_reference(value: &str) -> bool {
    pattern!(
        REFERENCE,
        r"^(\$\{.*|\$\(.*|(?-i:\$[A-Z_][A-Z_\d]*)|\{.*\}|<.*>|%\w+%|%\(.*|!(env|ref|secret|vault) .*|null|~|nil)$"
    );
    value.is_empty() || REFERENCE.is_in(value)
}

/// The name starts at `name_start`, and its value at `at`.
fn values_at(text: &str, name_start: usize, at: usize, name: &str, is_code: bool) -> Vec<Range<usize>> {
    pattern!(STRING, r#""((?:[^"\\\n]|\\.)*)"(\s*[:=])?|'([^'\n]*)'(\s*[:=])?"#);
    let (rest, is_plural) = (&text[at..], name.ends_with(['s', 'S']));
    if let Some(quoted) = quoted_at(text, at) {
        return vec![without_scheme(text, quoted)];
    } else if rest.starts_with('[') || rest.starts_with('{') && is_plural {
        let group = &rest[..rest.floor_char_boundary(MAX_GROUP_BYTES)];
        let group = group.split([']', '}']).next().unwrap_or_default();
        let values = STRING.find_all(group).filter(|string| string.group(2).or(string.group(4)).is_none());
        return values.map(|string| at + string.range().start + 1..at + string.range().end - 1).collect();
    } else if is_code || rest.starts_with('{') {
        return Vec::new();
    }
    let before = &text[text.floor_char_boundary(name_start.saturating_sub(MAX_VALUE_BYTES))..name_start];
    let before = before.rsplit('\n').next().unwrap_or_default();
    let line = line_from(text, at).trim_end();
    if line.is_empty() || line.len() < 3 && line.starts_with(['|', '>']) {
        return values_below(text, at, before.len(), !line.is_empty(), is_plural);
    }
    let is_first = before.trim_matches([' ', '\t', '-', '#', ';', '\u{feff}']).trim_start_matches("export").is_empty();
    let is_quoted = before.trim_start_matches([' ', '-']).len() == 1 && before.ends_with(['"', '\'']);
    let range = if is_first {
        at..at + line.split(" #").next().unwrap_or(line).trim_end().trim_end_matches([',', ';']).len()
    } else if is_quoted {
        until(text, at, |c| before.ends_with(c) || ",\r\n".contains(c))
    } else {
        // Inside a flow map, a command line, a query or a connection string.
        until(text, at, |c| c.is_whitespace() || "\"'\\;&,}]<".contains(c))
    };
    vec![without_scheme(text, range)]
}

/// YAML's block of text, list or map under a name that stands in this column.
fn values_below(text: &str, at: usize, column: usize, is_text: bool, is_plural: bool) -> Vec<Range<usize>> {
    let mut start = at + line_from(text, at).len() + 1;
    let mut values = Vec::new();
    while start < text.len().min(at + MAX_GROUP_BYTES) {
        let line = line_from(text, start);
        let item = line.trim();
        let indent = line.len() - line.trim_start().len();
        if indent < column + usize::from(!item.starts_with("- ")) || item.is_empty() {
            break;
        }
        let value = match item.split_once(": ").or(item.strip_suffix(':').map(|name| (name, ""))) {
            _ if is_text => Some(item),
            Some((_, value)) => is_plural.then_some(value.trim_start()),
            None => Some(item.trim_start_matches("- ")),
        };
        let end = start + indent + item.len();
        values.extend(value.map(|item| quoted_at(text, end - item.len()).unwrap_or(end - item.len()..end)));
        start += line.len() + 1;
    }
    values
}

/// What is between the quotes of a string that starts here.
fn quoted_at(text: &str, at: usize) -> Option<Range<usize>> {
    pattern!(QUOTED, r#"^(?:(?s:"""(.*?)"""|'''(.*?)''')|"((?:[^"\\\n]|\\.)*)"|'((?:[^'\n]|'')*)'|\\"(.*?)\\")"#);
    let rest = &text[at..text.floor_char_boundary(at + MAX_VALUE_BYTES)];
    let found = QUOTED.find(rest).filter(|found| (1..=5).any(|group| found.group(group).is_some()))?;
    let quote = (found.range().len() - found.value().len()) / 2;
    Some(at + quote..at + quote + found.value().len())
}

/// `Bearer` stays, and what follows it is the secret.
fn without_scheme(text: &str, value: Range<usize>) -> Range<usize> {
    pattern!(SCHEME, r"^(bearer|basic|token) +");
    value.start + SCHEME.find(&text[value.clone()]).map_or(0, |scheme| scheme.range().end)..value.end
}

fn line_from(text: &str, at: usize) -> &str {
    &text[until(text, at, |c| c == '\n')]
}

fn until(text: &str, at: usize, ends: impl Fn(char) -> bool) -> Range<usize> {
    let rest = &text[at..text.floor_char_boundary(at + MAX_VALUE_BYTES)];
    at..at + rest.find(ends).unwrap_or(rest.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str, is_code: bool) -> Vec<&str> {
        let mut values: Vec<&str> = secrets_in(text, is_code).into_iter().map(|secret| &text[secret.range]).collect();
        values.dedup();
        values
    }

    #[test]
    fn a_secret_is_found_in_each_format() {
        for text in [
            r#"{"db":{"password":"§","port":5432}}"#,
            r#"{"clientSecret": "§", "api_keys_url": "x"}"#,
            r#"{"api_keys": ["§"]}"#,
            r#"{"passwords": {"admin": "§"}}"#,
            r#"{"headers": {"Authorization": "Bearer §"}}"#,
            r#"{"inner": "{\"token\":\"§\"}"}"#,
            r#"{"ConnectionStrings": {"Main": "Server=db;Password=§;Port=1"}}"#,
            r#"{"args": ["--password", "§"]}"#,
            r#"[{"name": "DB_PASSWORD", "value": "§"}]"#,
            "production:\r\n  password: § # rotated\r\n  pool: 5\r\n",
            "db: {user: app, password: §}",
            "password: >-\n  §\nuser: app",
            "password:\n  '§'\nuser: app",
            "tokens:\n- §\nuser: app",
            "environment:\n  - POSTGRES_PASSWORD=§\n",
            "environment:\n  - \"POSTGRES_PASSWORD=§\"\n",
            "- name: DB_PASSWORD\n  value: §\n",
            "command: redis-server --requirepass § --port 1",
            "url: postgres://app:§@db.test/notes",
            "secret_key_base: §",
            "[db]\npassword = '§'\n",
            "password = \"\"\"§\"\"\"",
            "\u{feff}spring.datasource.password=§\n",
            "requirepass §\n",
            "<server><password>§</password></server>",
            r#"<add key="SmtpPassword" value="§"/>"#,
            r#"<user name="a" password="§"/>"#,
            "<key>apiKey</key>\n<string>§</string>",
        ] {
            assert_eq!(found(&text.replace('§', "plum-Orbit44"), false), ["plum-Orbit44"], "{text}");
        }
        assert_eq!(found("password: correct horse battery\npass = 1234", false), ["correct horse battery", "1234"]);
        assert_eq!(
            found("SECRET_KEY = 'abc!'\nTOKEN = read(path)\ndefine('DB_PASSWORD', 'def');", true),
            ["abc!", "def"]
        );
    }

    #[test]
    fn references_labels_and_other_settings_are_none() {
        for text in [
            "password: ${DB_PASSWORD}\ntoken: ${{ secrets.TOKEN }}\napi_key: <%= ENV['KEY'] %>\nsecret: null",
            r#"{"password": {"type": "string"}, "auth": "basic", "key": "PROJ-123", "token": true, "pass": ""}"#,
            r#"{"password": "Enter your password", "api_key": "The key for the service"}"#,
            r#"{"jsonwebtoken": "^9.0.0", "max_token": 4096, "token_endpoint": "login", "primary_key": "customer"}"#,
            "password_file: /run/secrets/db\nkey: ./tls/server.key\nurl: redis://password:6379/0",
            "auth:\n  method: session\n  user: application\n",
            "Password resets are sent by mail.\n",
        ] {
            assert_eq!(found(text, false), [""; 0], "{text}");
        }
    }
}
