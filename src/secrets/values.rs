//! Finds the secret parts of a variable, a setting or a command line.

use std::ops::Range;

use super::issuers::token_prefix;
use super::password_flag::{in_shell_line, passwords_after_p};
use crate::text::paths::is_script;
use crate::text::words;

pub const REDACTED: &str = "[redacted]";

const SECRET_WORDS: &[&str] = &[
    "key",
    "keys",
    "pass",
    "pw",
    "pwd",
    "pat",
    "auth",
    "authorization",
    "bearer",
    "cookie",
    "cred",
    "creds",
    "dsn",
    "salt",
    "sig",
    "signature",
    "jwt",
    "pin",
    "otp",
    "mnemonic",
    "webhook",
];
const SECRET_ENDINGS: &[&str] = &[
    "token",
    "secret",
    "secrets",
    "password",
    "passwd",
    "passphrase",
    "apikey",
    "secretkey",
    "accesskey",
    "privatekey",
    "pass",
    "credential",
    "credentials",
];
const TIME_ZONE_AREAS: &[&str] = &["Africa/", "America/", "Asia/", "Atlantic/", "Australia/", "Europe/", "Pacific/"];
const LOOK_ALIKES: &[&str] = &["bypass", "compass", "askpass"];
/// A name that ends in one of these says something about a secret, and holds none.
const DESCRIBING_WORDS: &[&str] = &[
    "file", "path", "dir", "url", "uri", "host", "port", "type", "mode", "method", "name", "user", "username", "env",
    "var", "limit", "length", "ttl", "timeout", "enabled", "disabled", "sock", "endpoint", "provider", "scheme",
];

/// How readily a value under an unremarkable name is taken for a secret.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Suspicion {
    /// It must look like a token.
    Ordinary,
    /// It stands where secrets are put, so it must look like something else.
    High,
}

pub fn is_secret_name(name: &str) -> bool {
    let words = words(name);
    let is_secret = |word: &String| {
        SECRET_WORDS.contains(&word.as_str())
            || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending)) && !LOOK_ALIKES.contains(&word.as_str())
    };
    words.iter().any(is_secret) && words.last().is_some_and(|last| !DESCRIBING_WORDS.contains(&last.as_str()))
}

/// The byte ranges of `value` that are secret, in order.
pub fn secret_ranges(name: &str, value: &str, suspicion: Suspicion) -> Vec<Range<usize>> {
    let whole = || std::iter::once(0..value.len()).collect();
    if value.contains("PRIVATE KEY-----") {
        return whole();
    }
    let words = words(name);
    let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
    let is_password =
        has(&["password", "passwd", "pass", "secret"]) && is_secret_name(name) && value.matches('/').count() == 1;
    if is_plain_setting(value) && !is_password {
        return Vec::new();
    }
    let is_url = value.contains("://");
    if is_secret_name(name) && !is_url {
        return whole();
    }
    // `--user name:password`
    if let Some((user, _)) = value.split_once(':').filter(|_| has(&["user", "u", "login"]) && !is_url) {
        return std::iter::once(user.len() + 1..value.len()).collect();
    }
    // A webhook's URL is its secret.
    if let Some((start, last)) =
        value.rsplit_once('/').filter(|_| has(&["webhook", "hook"]) && value.matches('/').count() > 3)
    {
        let range = start.len() + 1..start.len() + 1 + last.len();
        return std::iter::once(range).filter(|range| !range.is_empty()).collect();
    }
    let suspicion = if words.last().is_some_and(|last| last == "session") { Suspicion::High } else { suspicion };
    let embedded = embedded_ranges(value);
    let is_flag_or_time_zone = value.starts_with("--") || TIME_ZONE_AREAS.iter().any(|area| value.starts_with(area));
    let unexplained = !is_url
        && !is_flag_or_time_zone
        && value.len() >= 12
        && value.parse::<f64>().is_err()
        && !is_host_or_identifier(value);
    if embedded.is_empty() && suspicion == Suspicion::High && unexplained { whole() } else { embedded }
}

pub(super) fn is_plain_setting(value: &str) -> bool {
    let is_path = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start))
        // Base64 may begin with a slash.
        && (!value.chars().all(is_base64) || !looks_random(&value.replace('/', "")) || value.matches('/').count() > 3);
    is_path || ["", "0", "1", "true", "false", "yes", "no", "on", "off", "none"].contains(&&*value.to_lowercase())
}

fn is_base64(character: char) -> bool {
    character.is_ascii_alphanumeric() || "+/=".contains(character)
}

/// As `api.example.test`, `ap-southeast-2` or `a,b,c`: short lower-case words joined by punctuation.
pub(super) fn is_host_or_identifier(value: &str) -> bool {
    let mut parts = value.split(['.', '-', '_', ',', ':', '@', '/']);
    parts.all(|part| {
        let letters = part.trim_end_matches(|character: char| character.is_ascii_digit());
        part.len() <= 14 && part.len() - letters.len() <= 5 && letters.chars().all(|c| c.is_ascii_lowercase())
    }) && value.contains(|character: char| !character.is_alphanumeric())
}

/// Secrets inside longer text: a URL's password, `name=value` and `"name": "value"` pairs, and tokens.
fn embedded_ranges(text: &str) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = url_passwords(text)
        .chain(named_values(text))
        .chain(flag_values(text))
        .chain(logins(text))
        .chain(in_shell_line(text))
        .chain(tokens(text))
        .collect();
    ranges.sort_by_key(|range| (range.start, usize::MAX - range.end));
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
        overlaps
    });
    ranges
}

pub(super) fn url_passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    // Go's database addresses have no scheme.
    let bare = text.contains("@tcp(").then_some(0);
    text.match_indices("://").map(|(at, _)| at + 3).chain(bare).filter_map(|start| {
        let rest = text[start..].split([' ', '"', '\'', '\n']).next()?;
        // People paste passwords without escaping them, so one may hold a slash or an at sign.
        let end = rest.split('?').next()?.rfind('@').or_else(|| rest.rfind('@'))?;
        let Some((user, password)) = rest[..end].split_once(':') else {
            // A token often stands in place of the user.
            let is_token = end >= 8
                && !rest[..end].contains('/')
                && text[..start].trim_end_matches(['s', ':', '/']).ends_with("http");
            return is_token.then_some(start..start + end);
        };
        let is_port = password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
        (!user.contains('/') && !is_port && !password.is_empty()).then_some(start + user.len() + 1..start + end)
    })
}

fn named_values(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(['=', ':']).filter_map(|(at, _)| {
        let before = text[..at].trim_end_matches(['"', '\'', ' ', '\\', ']']);
        let name = before.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-').next()?;
        let is_url_user = before[..before.len() - name.len()].ends_with("://");
        if is_url_user || !is_secret_name(name) {
            return None;
        }
        let mut rest = text[at + 1..].trim_start_matches([' ', '\\']);
        let quote = rest.chars().next().filter(|first| ['"', '\''].contains(first));
        rest = &rest[quote.map_or(0, char::len_utf8)..];
        if let Some((scheme, credential)) = rest.split_once(' ')
            && ["bearer", "basic", "token"].contains(&&*scheme.to_lowercase())
        {
            rest = credential;
        }
        let ends = |c: char| quote.map_or(c.is_whitespace() || "&;,\"'}".contains(c), |quote| c == quote);
        let value = rest.split(ends).next()?.trim_end_matches('\\');
        let start = text.len() - rest.len();
        (!is_plain_setting(value) && !value.starts_with(['{', '['])).then_some(start..start + value.len())
    })
}

/// `--api-key value` inside a longer command, as `sh -c` is given.
fn flag_values(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(" --").filter_map(|(at, _)| {
        let (flag, rest) =
            text[at + 1..].split_once(' ').filter(|(flag, _)| !flag.contains('=') && !flag.starts_with("--no-"))?;
        let rest = rest.trim_start_matches([' ', '"', '\'']);
        let word = rest.split([' ', '"', '\'']).next();
        let value =
            word.filter(|value| !value.starts_with(['-', '$']) && !is_plain_setting(value) && !is_script(value))?;
        let start = text.len() - rest.len();
        is_secret_name(flag).then_some(start..start + value.len())
    })
}

/// `Bearer value`, and curl's `-u name:password`.
fn logins(text: &str) -> impl Iterator<Item = Range<usize>> {
    let after = |mark: &'static str| text.match_indices(mark).map(move |(at, _)| at + mark.len());
    let word = |start: usize| text[start..].split([' ', '"', '\'']).next().unwrap_or_default();
    let passwords = after(" -u ").filter_map(move |start| Some(start + word(start).find(':')? + 1));
    let tokens = after("Bearer ").filter(move |start| word(*start).contains(|c: char| c.is_ascii_digit()));
    let ranges = tokens.chain(passwords).map(move |start| start..start + word(start).len());
    ranges.filter(|range| range.len() > 3 && !text[range.clone()].starts_with('$'))
}

/// Whether a file's text holds what can be nothing but a credential.
pub fn holds_key_or_token(text: &str) -> bool {
    let is_marked = |word: &str| word.len() >= 20 && token_prefix(word).is_some() && !is_host_or_identifier(word);
    text.contains("PRIVATE KEY-----")
        || text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c)).any(is_marked)
}

fn tokens(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    text.split_inclusive(|c: char| !c.is_ascii_alphanumeric() && !"_-+".contains(c)).filter_map(move |piece| {
        let token = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        let range = start..start + token.len();
        start += piece.len();
        let is_marked = token.len() >= 16 && token_prefix(token).is_some() && !is_host_or_identifier(token);
        (is_marked || looks_random(token)).then_some(range)
    })
}

/// Long, and changing between digits, capitals and small letters as no name does.
pub(super) fn looks_random(token: &str) -> bool {
    let signs = token.bytes().filter(u8::is_ascii_alphanumeric);
    let classes: Vec<u8> =
        signs.map(|byte| u8::from(byte.is_ascii_digit()) + 2 * u8::from(byte.is_ascii_uppercase())).collect();
    let changes = classes.windows(2).filter(|pair| pair[0] != pair[1]).count();
    classes.len() >= 20 && classes.contains(&1) && changes * 10 >= classes.len() * 3
}

/// `value`, with each secret part replaced by what `replace` gives for it.
pub fn replace_secrets(
    name: &str,
    value: &str,
    suspicion: Suspicion,
    mut replace: impl FnMut(&str) -> String,
) -> String {
    let mut result = String::new();
    let mut copied = 0;
    for range in secret_ranges(name, value, suspicion) {
        result.push_str(&value[copied..range.start]);
        result.push_str(&replace(&value[range.clone()]));
        copied = range.end;
    }
    result + &value[copied..]
}

/// `command`, with each secret replaced by what `replace` gives for its flag's name and its value.
pub fn replace_command_secrets(command: &[String], mut replace: impl FnMut(&str, &str) -> String) -> Vec<String> {
    let (mut flag, passwords) = ("", passwords_after_p(command));
    let proxy = command.iter().position(|word| word.replace('_', "-").contains("mcp-proxy"));
    let mut replaced = Vec::with_capacity(command.len());
    for (index, word) in command.iter().enumerate() {
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        // A config may have a flag and its value in one string.
        let password = passwords.iter().find(|(at, _)| *at == index).map(|(_, start)| ("-p", &word[*start..]));
        let (name, value) = match word
            .split_once(if word.starts_with('-') { &['=', ' '][..] } else { &['='] })
            .filter(|(name, _)| is_name(name))
        {
            _ if let Some(pair) = password => pair,
            Some(pair) => pair,
            None if word.contains(['=', ' ']) && index > 0 && word.starts_with('-') => ("", word.as_str()),
            None if word.starts_with('-') && !word.starts_with("--") && word.len() > 6 && is_secret_name(flag) => {
                (flag, word.as_str())
            }
            None if flag == "-p" && command[0].ends_with("sshpass") && index == 2 => ("password", word.as_str()),
            None if (index == 0 && !word.contains("://")) || word.starts_with('-') => ("", ""),
            None => (flag, word.as_str()),
        };
        let head = &word[..word.len() - value.len()];
        let value = if password.is_some() {
            replace(name, value)
        } else if is_script(value) && !value.contains(' ') {
            value.to_owned()
        } else {
            replace_secrets(name, value, Suspicion::Ordinary, |secret| replace(name, secret))
        };
        replaced.push(format!("{head}{value}"));
        let is_a_flag = word.starts_with('-') && !word.contains(['=', ' ']) && !word.starts_with("--no-");
        // `mcp-proxy --headers NAME VALUE`
        let takes_a_pair = ["--headers", "-H", "--env", "-e"].contains(&flag) && proxy.is_some_and(|at| at < index);
        let names_the_next = takes_a_pair && is_name(word);
        flag = if is_a_flag || names_the_next { word } else { "" };
    }
    replaced
}

pub fn redact_command(command: &[String]) -> Vec<String> {
    replace_command_secrets(command, |_, _| REDACTED.to_owned())
}

/// The value of a variable that was set for the server, where secrets are put.
pub fn redact_variable(name: &str, value: &str) -> String {
    // Flags, as in `NODE_OPTIONS`, are no secret as a whole, and a lock file must see them change.
    let suspicion = if value.starts_with("--") { Suspicion::Ordinary } else { Suspicion::High };
    replace_secrets(name, value, suspicion, |_| REDACTED.to_owned())
}

pub fn redact_url(url: &str) -> String {
    replace_secrets("", url, Suspicion::Ordinary, |_| REDACTED.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redacted(name: &str, value: &str) -> String {
        replace_secrets(name, value, Suspicion::Ordinary, |_| "*".to_owned())
    }

    #[test]
    fn secrets_are_found_by_name_shape_or_position() {
        for (name, value, expected) in [
            ("GITHUB_TOKEN", "dummy", "*"),
            ("PGPASSWORD", "two words", "*"),
            ("AWS_SECRET_ACCESS_KEY", "/k3Jd9Xq2LmZ8vB1nT5yW7cR4pH6sF0aGeUiOx+Q", "*"),
            ("INNOCENT", "ghp_abcdefghijklmnopqrstuvwxyzABCDEFGHIJ", "*"),
            ("INNOCENT", "9f8a7b6c5d4e3f2a1b0c9d8e7f6a5b4c", "*"),
            ("DATABASE_URL", "postgres://app:p@ss/w0rd@db.test:5432/x", "postgres://app:*@db.test:5432/x"),
            ("DATABASE_URL", "postgres://app:pa/ss@db.test/x", "postgres://app:*@db.test/x"),
            ("URL", "https://api.test/v1?api_key=abc&page=2", "https://api.test/v1?api_key=*&page=2"),
            ("HEADERS", r#"{"Authorization": "Bearer abc", "A": "b"}"#, r#"{"Authorization": "Bearer *", "A": "b"}"#),
            ("DBPASS", "abc", "*"),
            ("DB_PASSWORD", "/starts-with-a-slash", "*"),
            ("SENTRY_DSN", "https://plainletters@o.test/1", "https://*@o.test/1"),
            ("SLACK_WEBHOOK_URL", "https://h.test/services/T0/B0/abc", "https://h.test/services/T0/B0/*"),
            ("--user", "admin:abc", "admin:*"),
            ("", "app:abc@tcp(db.test:3306)/x", "app:*@tcp(db.test:3306)/x"),
            ("-c", "python s.py --api-key abc --password 'def' --v x", "python s.py --api-key * --password '*' --v x"),
            ("-c", "curl -u me:abcd -H 'Bearer Winter24'", "curl -u me:* -H 'Bearer *'"),
            ("-c", "os.environ['API_KEY']='abc'", "os.environ['API_KEY']='*'"),
            ("--config", r#""{\"apiKey\":\"abc\"}""#, r#""{\"apiKey\":\"*\"}""#),
            ("CONNECTION", "Server=db;Password=abc;Port=1", "Server=db;Password=*;Port=1"),
        ] {
            assert_eq!(redacted(name, value), expected, "{name}={value}");
        }
    }

    #[test]
    fn settings_are_left_alone() {
        for (name, value) in [
            ("PATH", "/usr/local/bin:/nix/store/9f8a7b6c5d4e3f2a1b0c9d8e7f6a5b4c-node/bin"),
            ("PWD", "/home/a"),
            ("DESKTOP_SESSION", "ubuntu"),
            ("REMOTE", "ssh://developer@git.test/a"),
            ("AUTH_MODE", "oauth"),
            ("TOKEN_FILE", "token.txt"),
            ("MAX_TOKENS", "4096"),
            ("REQUIRE_AUTH", "true"),
            ("API_URL", "https://api.example.test:8443/@scope/name"),
            ("PACKAGE", "@modelcontextprotocol/server-filesystem@2026.8.31"),
        ] {
            assert_eq!(redacted(name, value), value, "{name}");
        }
    }

    #[test]
    fn high_suspicion_spares_only_what_is_plainly_a_setting() {
        let is_secret = |value| !secret_ranges("X", value, Suspicion::High).is_empty();
        assert!(is_secret("correct horse battery") && is_secret("Tr0ub4dor&3xyz"));
        assert!(!is_secret("ap-southeast-2") && !is_secret("db.example.test") && !is_secret("production"));
    }

    #[test]
    fn a_password_after_p_is_told_from_a_port_and_a_launchers_own_flag() {
        let redacted = |line: &str| redact_command(&shlex::split(line).unwrap()).join(" ").replace(REDACTED, "*");
        for (line, expected) in [
            ("srv -u root -p letmein", "srv -u root -p *"),
            ("srv -p letmein --username=app", "srv -p * --username=app"),
            ("srv -p Tr0ub4dor&3", "srv -p *"),
            ("srv -p=hunter22", "srv -p=*"),
            ("srv -uroot -pS3cret!x", "srv -uroot -p*"),
            ("srv -u root -P 3306 -p 1234", "srv -u root -P 3306 -p *"),
            ("npx -y -p pkg2go7 srv -u root -p letmein", "npx -y -p pkg2go7 srv -u root -p *"),
            ("uvx --from pkg -p cpython3.12 srv -u a -p b", "uvx --from pkg -p cpython3.12 srv -u a -p *"),
            ("sh -c 'srv -u root -p letmein -v'", "sh -c srv -u root -p * -v"),
        ] {
            assert_eq!(redacted(line), expected);
        }
        for line in [
            "srv -p 8080",
            "srv -u root -p 5432",
            "srv -p production",
            "srv -p my-project-2",
            "srv -u root -p ./data",
            "srv -u root -port 80",
            "python3 -u server.py -p staging",
            "npx -p @scope/pkg@1.2.3 srv",
            "uv run -p 3.12 srv -u root",
            "docker run -u app -p 127.0.0.1:8080:80 image",
        ] {
            assert_eq!(redacted(line), line);
        }
    }

    #[test]
    fn a_command_keeps_everything_but_its_secrets() {
        let joined = ["srv", "--token abc", "--//r.test/:_authToken=def"].map(String::from);
        assert_eq!(redact_command(&joined), ["srv", "--token [redacted]", "--//r.test/:_authToken=[redacted]"]);
        let command =
            "srv --api-key abc --token=def --no-auth data --header X-Api-Key:ghi DB_PASSWORD=x -v redis://:pw@h";
        let words: Vec<String> = command.split(' ').map(String::from).collect();
        assert_eq!(
            replace_command_secrets(&words, |_, _| "*".to_owned()).join(" "),
            "srv --api-key * --token=* --no-auth data --header X-Api-Key:* DB_PASSWORD=* -v redis://:*@h"
        );
    }
}
