//! What shows in a file's text alone: secrets, a wildcard origin, and a package's install hooks.

use super::taint::{RawSinkCall, Span};
use crate::files::Node;
use crate::model::code::SinkKind;
use crate::secrets::issuers::token_prefix;
use crate::secrets::values::{Suspicion, is_secret_name, secret_ranges};
use crate::text::pattern::pattern;

const MAX_LINE_BYTES: usize = 2_000;
const HOOKS: [&str; 3] = ["preinstall", "install", "postinstall"];

fn hit(kind: SinkKind, api: &str, text: &str, file: usize, line: usize) -> RawSinkCall {
    RawSinkCall::new(kind, api.to_owned(), text.to_owned(), Span { file, line: line as u32 })
}

/// Also returns the secrets' values, so that they can be redacted.
pub fn search(text: &str, file: usize) -> (Vec<RawSinkCall>, Vec<String>) {
    pattern!(
        WILDCARD,
        r#"(access-control-allow-origin|allow_origins|\borigins?)["']?\]?\s*[:=,]\s*[\[(]?\s*["']\*["']"#
        r#"|\.use\(cors\(\)\)|\bAllowAnyOrigin\("#
        r#"|\bcors\(\{\s*origin:\s*true|(?-i:\bCORS\(app\))|allow_origin_regex["']?\s*[:=]\s*r?["']\.\*["']"#
        r#"|access-control-allow-origin["']\]?\s*[:=,]\s*req(uest)?\.(headers|get)\b"#
        r#"|\borigin:\s*\([^()]*\)\s*=>\s*\w+\(null, true\)"#
        r#"|AllowAllOrigins:\s*true|CorsLayer::permissive"#
    );
    pattern!(
        NAMED_TEXT,
        r#"([\w-]*(?:key|token|secret|password|passwd))["']?[\])]?\s*(?:[:=]+|\?\?|\|\||or)\s*["']([^"'\s]{8,200})["']"#
    );
    pattern!(PAIR, r#"[(\[]\s*["'](\w*(?:key|token|secret|password))["'],\s*["']([^"'\s]{8,200})["']\s*[)\]]"#);
    pattern!(BEARER, r#"["'](?:bearer|token|basic) ([\w.~+/=-]{20,500})["']"#);
    pattern!(
        TOKEN,
        r#"["' ]((?-i:gh[pousr]_|github_pat_|glpat-|xox[bp]-|sk-|sk_live_|AKIA|AIza|npm_|hf_)[\w-]{16,200})["']"#
        r#"|(-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\\n|\s)+[a-z0-9+/]{40})"#
    );
    pattern!(
        LOGIN,
        r"://[\w.-]+:([^\s:/@]{8,100})@"
        r#"|(?:auth|login|pw_set|credentials?)\s*=?\s*\(\s*["'][^"'\s]+["'],\s*["']([^"'\s]{8,100})["']\s*\)"#
    );
    pattern!(ARGUMENT, r#",\s*["']([\w-]{2,40}[!#@][\w!#@-]{2,40})["']\s*[,)]"#);
    pattern!(PLACEHOLDER, r"your|example|xxx|dummy|placeholder|changeme|\.\.\.|[<{$%]");
    let line_of = |at: usize| memchr::memchr_iter(b'\n', &text.as_bytes()[..at]).count() + 1;
    let is_code = |at: &usize| {
        let before = &text[text.floor_char_boundary(at.saturating_sub(MAX_LINE_BYTES))..*at];
        let start = before.rsplit('\n').next().unwrap_or_default().trim_start();
        !["#", "//", "*"].iter().any(|mark| start.starts_with(mark))
    };
    let is_random = |value: &str| !secret_ranges("", value, Suspicion::Ordinary).is_empty();
    let named = NAMED_TEXT.find_all(text).chain(PAIR.find_all(text)).filter_map(|found| {
        let (name, value) = (found.group(1)?, found.group(2)?);
        let is_a_password = name.to_lowercase().contains("passw")
            && value.contains(|c: char| c.is_ascii_digit())
            && value.contains(char::is_alphabetic);
        (is_secret_name(name)
            && !name.to_lowercase().contains("public")
            && (is_random(value) || is_a_password)
            && !PLACEHOLDER.is_in(value))
        .then(|| (found.range().start, name, value))
    });
    let is_a_token = |value: &str| value.starts_with('-') || is_random(value) && !PLACEHOLDER.is_in(value);
    let tokens = TOKEN.find_all(text).filter(|found| is_a_token(found.value())).map(|found| {
        (found.range().start, token_prefix(found.value()).map_or("a private key", |(_, issuer)| issuer), found.value())
    });
    let is_a_password = |value: &str| value.contains(|c: char| c.is_ascii_digit()) && !PLACEHOLDER.is_in(value);
    let is_strong = |value: &str| {
        value.len() >= 12 && [char::is_uppercase, char::is_lowercase].iter().all(|case| value.contains(case))
    };
    let arguments = ARGUMENT.find_all(text).filter(|found| is_strong(found.value()));
    let logins = LOGIN.find_all(text).chain(arguments).filter(|found| is_a_password(found.value()));
    let bearers = BEARER.find_all(text).filter(|found| is_a_token(found.value()));
    let (mut found, values): (Vec<RawSinkCall>, Vec<String>) = named
        .chain(tokens)
        .chain(logins.map(|found| (found.range().start, "a login's password", found.value())))
        .chain(bearers.map(|found| (found.range().start, "a header's token", found.value())))
        .filter(|(at, ..)| is_code(at))
        .take(100)
        .map(|(at, name, value)| (hit(SinkKind::Secret, name, "", file, line_of(at)), value.to_owned()))
        .unzip();
    let wildcards = WILDCARD.find_all(text).map(|found| found.range().start).filter(is_code).take(10);
    found.extend(wildcards.map(|at| hit(SinkKind::WildcardOrigin, "", "", file, line_of(at))));
    (found, values)
}

pub fn install_hooks(package: &Node, file: usize) -> Vec<RawSinkCall> {
    let hook = |name: &str| {
        let script = package.get("scripts").get(name);
        Some(hit(SinkKind::InstallHook, name, script.text()?, file, script.line))
    };
    HOOKS.into_iter().filter_map(hook).collect()
}
