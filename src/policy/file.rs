//! The text of a policy to a [`Policy`]. Whatever is not understood is an error with its line.

use std::collections::BTreeMap;

use anyhow::{anyhow, bail};
use jiff::civil::Date;

use super::allow::{List, Pattern, Scope};
use super::ignore::Ignore;
use super::send::{Delivery, IN_THE_COMMAND, Send, USUAL_HEADER};
use super::{FORMAT_VERSION, Policy, WithLine};
use crate::files::{Node, Shape};
use crate::model::behavior::Kind;
use crate::model::finding::Severity;
use crate::model::gap::GapKind;

const TOP_KEYS: &[&str] =
    &["format_version", "allow", "tools", "send", "guard", "servers", "severity", "advice", "ignore"];
const LIST_KEYS: &[&str] = &["hosts", "read", "write", "paths", "programs", "secrets", "classes"];
const IGNORE_KEYS: &[&str] = &["rule", "fingerprint", "gap", "server", "tool", "object", "reason", "expires"];
const CLASSES: [Kind; 4] = [Kind::Read, Kind::Hosts, Kind::Write, Kind::Programs];

impl Policy {
    /// `rules` are the ids that it may name. Those of other scanners have a `/`.
    pub fn parse(text: &str, path: String, rules: &[&str], today: Date) -> anyhow::Result<Self> {
        let top = Node::parse(text, "toml")?;
        let version = top.get("format_version");
        match version.text().map(str::parse::<u32>) {
            None if version.is_null() => {}
            Some(Ok(1..=FORMAT_VERSION)) => {}
            Some(Ok(newer @ 1..)) => bail!("it has format {newer}, which needs a newer mcp-behave"),
            _ => return Err(at(version, format!("`format_version` must be {FORMAT_VERSION}"))),
        }
        only(&top, TOP_KEYS)?;
        let mut servers = BTreeMap::new();
        for (name, server) in table(top.get("servers"))? {
            only(server, &["allow", "tools", "send"])?;
            servers.insert(name.clone(), scope(server)?);
        }
        let severity = |node: &Node| {
            let name = string(node)?;
            Severity::named(name)
                .ok_or_else(|| unknown(node, "severity", name, &["info", "low", "medium", "high", "critical"]))
        };
        let ignores = match top.get("ignore") {
            node @ Node { shape: Shape::List(_) | Shape::Null, .. } => node.items(),
            node => return Err(at(node, "each ignore starts with `[[ignore]]`".to_owned())),
        };
        Ok(Self {
            path,
            common: scope(&top)?,
            servers,
            severities: by_rule(top.get("severity"), rules, severity)?,
            advice: by_rule(top.get("advice"), rules, |node| string(node).map(String::from))?,
            ignores: ignores.iter().map(|node| ignore(node, rules)).collect::<Result<_, _>>()?,
            withholds_injection: withholds_injection(top.get("guard"))?,
            today,
        })
    }
}

fn scope(node: &Node) -> anyhow::Result<Scope> {
    let whole = Some(node.get("allow")).filter(|node| !node.is_null()).map(list).transpose()?;
    let tools = table(node.get("tools"))?.iter().map(|(name, node)| Ok((name.clone(), list(node)?)));
    let sends = table(node.get("send"))?.iter().map(|(name, node)| send(name.trim(), node));
    Ok(Scope { whole, tools: tools.collect::<anyhow::Result<_>>()?, sends: sends.collect::<anyhow::Result<_>>()? })
}

/// A list of hosts, or a table that has one.
fn send(name: &str, node: &Node) -> anyhow::Result<Send> {
    let variable = name.trim_start_matches('$').trim_matches(['{', '}']);
    let secret = match name {
        _ if name == IN_THE_COMMAND || name.starts_with('-') => name.to_owned(),
        _ if !variable.is_empty() && !variable.contains(['/', '*', ' ', '=']) => format!("${variable}"),
        _ => {
            return Err(at(
                node,
                format!("`{name}` is no secret; write a variable as \"$API_TOKEN\", or a flag as \"--token\""),
            ));
        }
    };
    let is_a_table = matches!(node.shape, Shape::Map(_));
    if is_a_table {
        only(node, &["hosts", "header", "query", "as_is"])?;
    }
    let texts =
        |node| items(node).iter().map(|item| Ok(string(item)?.trim().to_owned())).collect::<anyhow::Result<Vec<_>>>();
    let host = |text: &String| match text.starts_with('{') {
        true => Err(at(node, format!("a secret goes only to hosts that are named, and `{text}` is none"))),
        false => Pattern::new(Kind::Hosts, text).map_err(|why| at(node, why)),
    };
    let hosts = texts(if is_a_table { node.get("hosts") } else { node })?.iter().map(host).collect::<Result<_, _>>()?;
    let mut delivery = Delivery {
        is_as_is: match node.get("as_is").shape {
            Shape::Bool(is_as_is) => is_as_is,
            Shape::Null => false,
            _ => return Err(at(node, "`as_is` must be true or false".to_owned())),
        },
        headers: texts(node.get("header"))?.iter().map(|name| name.to_lowercase()).collect(),
        query: texts(node.get("query"))?.into_iter().collect(),
    };
    if delivery == Delivery::default() {
        delivery.headers.insert(USUAL_HEADER.to_owned());
    }
    Ok(Send { secret, hosts, delivery, line: node.line })
}

fn withholds_injection(guard: &Node) -> anyhow::Result<bool> {
    only(guard, &["injection"])?;
    let node = guard.get("injection");
    match &*if node.is_null() { "notice" } else { string(node)? }.trim().to_lowercase() {
        "notice" => Ok(false),
        "withhold" => Ok(true),
        other => Err(unknown(node, "choice", other, &["notice", "withhold"])),
    }
}

/// A single value stands for a list of one.
fn items(node: &Node) -> &[Node] {
    match &node.shape {
        Shape::List(_) | Shape::Null => node.items(),
        _ => std::slice::from_ref(node),
    }
}

fn list(node: &Node) -> anyhow::Result<List> {
    only(node, LIST_KEYS)?;
    let mut list = List { line: node.line, ..List::default() };
    for (key, value) in node.fields() {
        for item in items(value) {
            let (text, line) = (string(item)?.trim(), item.line);
            if key == "classes" {
                let class = CLASSES.into_iter().find(|kind| kind.class().eq_ignore_ascii_case(text));
                let value = class.ok_or_else(|| unknown(item, "class", text, &CLASSES.map(Kind::class)))?;
                list.classes.push(WithLine { value, line });
            }
            let is_meant =
                |kind: &Kind| kind.to_string() == *key || (key == "paths" && matches!(kind, Kind::Read | Kind::Write));
            for kind in Kind::ALL.into_iter().filter(is_meant) {
                list.patterns.push(WithLine { value: Pattern::new(kind, text).map_err(|why| at(item, why))?, line });
            }
        }
    }
    Ok(list)
}

fn ignore(node: &Node, rules: &[&str]) -> anyhow::Result<Ignore> {
    only(node, IGNORE_KEYS)?;
    let given = |key| Some(node.get(key)).filter(|node| !node.is_null());
    let text = |key| given(key).map(|node| string(node).map(|text| text.trim().to_owned())).transpose();
    let day = |node: &Node| {
        string(node)?.trim().parse().map_err(|_| at(node, "`expires` must be a date, as in 2027-03-31".to_owned()))
    };
    let ignore = Ignore {
        line: node.line,
        rule: given("rule").map(|node| rule(string(node)?, node, rules)).transpose()?,
        fingerprint: text("fingerprint")?.map(|hex| hex.to_lowercase()),
        gap: given("gap").map(gap).transpose()?,
        server: text("server")?,
        tool: text("tool")?,
        object: text("object")?,
        reason: text("reason")?
            .filter(|reason| !reason.is_empty())
            .ok_or_else(|| at(node, "an ignore needs a `reason`".to_owned()))?,
        expires: given("expires").map(day).transpose()?,
    };
    let is_of_findings = ignore.rule.is_some() || ignore.fingerprint.is_some();
    match ignore.gap {
        None if !is_of_findings => Err(at(node, "an ignore needs a `rule` or a `fingerprint`, or a `gap`".to_owned())),
        Some(_) if is_of_findings || ignore.tool.is_some() || ignore.object.is_some() => {
            Err(at(node, "an ignore of a `gap` takes only `server`, `reason` and `expires`".to_owned()))
        }
        _ => Ok(ignore),
    }
}

fn gap(node: &Node) -> anyhow::Result<GapKind> {
    let (name, all) = (string(node)?.trim(), GapKind::all().map(|kind| kind.to_string()).collect::<Vec<_>>());
    let found = GapKind::all().find(|kind| kind.to_string().eq_ignore_ascii_case(name));
    found.ok_or_else(|| unknown(node, "gap", name, &all.iter().map(String::as_str).collect::<Vec<_>>()))
}

fn by_rule<T>(
    node: &Node,
    rules: &[&str],
    read: impl Fn(&Node) -> anyhow::Result<T>,
) -> anyhow::Result<BTreeMap<String, WithLine<T>>> {
    let entry =
        |(id, node): &(String, Node)| Ok((rule(id, node, rules)?, WithLine { value: read(node)?, line: node.line }));
    table(node)?.iter().map(entry).collect()
}

fn rule(id: &str, node: &Node, rules: &[&str]) -> anyhow::Result<String> {
    let own = rules.iter().copied().find(|known| known.eq_ignore_ascii_case(id.trim()));
    own.or(id.contains('/').then_some(id)).map(String::from).ok_or_else(|| unknown(node, "rule", id, rules))
}

fn table(node: &Node) -> anyhow::Result<&[(String, Node)]> {
    match node.shape {
        Shape::Map(_) | Shape::Null => Ok(node.fields()),
        _ => Err(at(node, "this must be a table".to_owned())),
    }
}

fn only(node: &Node, keys: &[&str]) -> anyhow::Result<()> {
    match table(node)?.iter().find(|(key, _)| !keys.contains(&key.as_str())) {
        Some((key, node)) => Err(unknown(node, "key", key, keys)),
        None => Ok(()),
    }
}

fn string(node: &Node) -> anyhow::Result<&str> {
    if let Shape::Text(text) = &node.shape { Ok(text) } else { Err(at(node, "this must be text in quotes".to_owned())) }
}

fn unknown(node: &Node, noun: &str, word: &str, known: &[&str]) -> anyhow::Error {
    let distance = |candidate: &&&str| strsim::damerau_levenshtein(&word.to_lowercase(), candidate);
    let hint = match known.iter().min_by_key(distance).filter(|candidate| distance(candidate) <= 2) {
        Some(closest) => format!("did you mean `{closest}`?"),
        None if noun == "rule" => "`mcp-behave rules` lists them".to_owned(),
        None => format!("it must be one of {}", known.join(", ")),
    };
    at(node, format!("unknown {noun} `{word}`; {hint}"))
}

fn at(node: &Node, message: String) -> anyhow::Error {
    anyhow!("line {}: {message}", node.line)
}
