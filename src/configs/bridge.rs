//! Reads the arguments of `mcp-remote`, `mcp-proxy` and `supergateway`, to find the server behind them.

use super::launch::among;
use crate::model::endpoint::Transport;

const REMOTE_VALUE_FLAGS: &str = "--header --header-file --header-command --transport --host --resource --ignore-tool \
    --static-oauth-client-metadata --static-oauth-client-info --client-metadata-url --token-endpoint --authorize-param \
    --authorization-server --auth-success-url";
const PROXY_SWITCHES: &str = "--debug --stateless --shell --pass-environment --digest --eventStore --modern --tunnel";
const PROXY_PAIR_FLAGS: &str = "-H --headers -e --env --named-server";
/// PyPI's `mcp-proxy` takes these even after the server's command.
const PROXY_LATE_FLAGS: &str = "-- --port --host --sse-port --sse-host --cwd --log-level --allow-origin --transport -e --env \
    --pass-environment --no-pass-environment --named-server";
const GATEWAY_VALUE_FLAGS: &str = "--stdio --sse --streamableHttp --streamable-http --oauth2Bearer --oauth2-bearer";

#[derive(Clone, Debug)]
pub struct Bridge {
    pub name: &'static str,
    /// `None` if it wraps a local command.
    pub remote: Option<Remote>,
    /// False if it only has the name, or if the entry runs other code too.
    pub is_known: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Remote {
    pub url: String,
    /// Each as `Name: value`, with its references.
    pub headers: Vec<String>,
    pub header_files: Vec<String>,
    /// A command that prints headers.
    pub helper: Option<String>,
    /// The variable from which the bridge takes a bearer token.
    pub token_variable: Option<&'static str>,
    /// To be tried in turn. `None` detects it.
    pub transports: Vec<Option<Transport>>,
}

pub enum Behind {
    Remote(Remote),
    Local { commands: Vec<Vec<String>>, variables: Vec<(String, String)>, folder: Option<String> },
}

#[derive(Default)]
struct Arguments {
    flags: Vec<(String, Vec<String>)>,
    operands: Vec<String>,
}

impl Behind {
    /// npm and PyPI each have an `mcp-proxy`, by other makers.
    pub fn read(bridge: &str, words: &[String], is_from_npm: bool) -> Self {
        match bridge {
            "mcp-remote" => mcp_remote(words),
            "mcp-proxy" => mcp_proxy(words, is_from_npm),
            _ => supergateway(words),
        }
    }

    fn local(commands: Vec<Vec<String>>) -> Self {
        Self::Local { commands, variables: Vec::new(), folder: None }
    }
}

fn mcp_remote(words: &[String]) -> Behind {
    let arguments = Arguments::read(words, |flag, _| Some(usize::from(among(REMOTE_VALUE_FLAGS)(flag))));
    let Some(url) = arguments.operands.iter().find(|word| may_be_a_url(word)) else { return Behind::local(Vec::new()) };
    let transports = match arguments.value("--transport") {
        Some("sse-only") => vec![Some(Transport::Sse)],
        Some("http-only") => vec![Some(Transport::StreamableHttp)],
        Some("sse-first") => vec![Some(Transport::Sse), None],
        _ => vec![None],
    };
    Behind::Remote(Remote {
        url: url.clone(),
        headers: arguments.values("--header").map(String::from).collect(),
        header_files: arguments.values("--header-file").map(String::from).collect(),
        helper: arguments.value("--header-command").map(String::from),
        token_variable: None,
        transports,
    })
}

fn mcp_proxy(words: &[String], is_from_npm: bool) -> Behind {
    let arguments = Arguments::read(words, |flag, operands| match operands.first() {
        Some(first) if !is_a_url(first) && (is_from_npm || !among(PROXY_LATE_FLAGS)(flag)) => None,
        _ if among(PROXY_PAIR_FLAGS)(flag) => Some(2),
        _ => Some(usize::from(!among(PROXY_SWITCHES)(flag) && !flag.starts_with("--no-"))),
    });
    let pairs = |names| arguments.all(names).filter_map(|pair| Some((pair.first()?.clone(), pair.get(1)?.clone())));
    if let Some(url) = arguments.operands.first().filter(|word| is_a_url(word)) {
        return Behind::Remote(Remote {
            url: url.clone(),
            headers: pairs("-H --headers").map(|(name, value)| format!("{name}: {value}")).collect(),
            token_variable: Some("API_ACCESS_TOKEN"),
            transports: match arguments.value("--transport") {
                Some("sse") => vec![Some(Transport::Sse), None],
                _ => vec![None],
            },
            ..Remote::default()
        });
    }
    let own = match arguments.all("--shell").next() {
        Some(_) => shell_line(&arguments.operands.join(" ")),
        None => arguments.operands.clone(),
    };
    let named = pairs("--named-server").map(|(_, line)| shell_line(&line));
    let commands = (!arguments.operands.is_empty()).then_some(own).into_iter().chain(named).collect();
    let folder = arguments.value("--cwd").map(String::from);
    Behind::Local { commands, variables: pairs("-e --env").collect(), folder }
}

fn supergateway(words: &[String]) -> Behind {
    let arity =
        |flag: &str| if flag == "--header" { usize::MAX } else { usize::from(among(GATEWAY_VALUE_FLAGS)(flag)) };
    let arguments = Arguments::read(words, |flag, _| Some(arity(flag)));
    let (url, transports) = match (arguments.value("--sse"), arguments.value("--streamableHttp --streamable-http")) {
        (Some(url), _) => (url, vec![Some(Transport::Sse), None]),
        (_, Some(url)) => (url, vec![None]),
        _ => return Behind::local(arguments.values("--stdio").map(shell_line).collect()),
    };
    let bearer =
        arguments.value("--oauth2Bearer --oauth2-bearer").map(|token| format!("Authorization: Bearer {token}"));
    let headers = arguments.values("--header").map(String::from).chain(bearer).collect();
    Behind::Remote(Remote { url: url.to_owned(), headers, transports, ..Remote::default() })
}

impl Arguments {
    /// `arity` is given a flag and the operands so far. It says how many values the flag takes at most, or `None` if
    /// the word is an operand.
    fn read(words: &[String], arity: impl Fn(&str, &[String]) -> Option<usize>) -> Self {
        let (mut arguments, mut words) = (Self::default(), words.iter().peekable());
        while let Some(word) = words.next() {
            let (flag, attached) = word.split_once('=').map_or((word.as_str(), None), |(flag, at)| (flag, Some(at)));
            match arity(flag, &arguments.operands).filter(|_| word.starts_with('-')) {
                Some(_) if word == "--" => arguments.operands.extend(words.by_ref().cloned()),
                Some(count) => {
                    let mut values = Vec::from_iter(attached.map(String::from));
                    while values.len() < count
                        && let Some(value) = words.next_if(|next| !next.starts_with("--"))
                    {
                        values.push(value.clone());
                    }
                    arguments.flags.push((flag.to_owned(), values));
                }
                None => arguments.operands.push(word.clone()),
            }
        }
        arguments
    }

    fn all(&self, names: &'static str) -> impl Iterator<Item = &[String]> {
        self.flags.iter().filter(move |(flag, _)| among(names)(flag)).map(|(_, values)| &values[..])
    }

    fn values(&self, names: &'static str) -> impl Iterator<Item = &str> {
        self.all(names).flatten().map(String::as_str)
    }

    fn value(&self, names: &'static str) -> Option<&str> {
        self.values(names).next()
    }
}

/// A reference counts only by its name, since it may as well stand for a program.
fn is_a_url(word: &str) -> bool {
    word.contains("://") && !word.contains(' ') || may_be_a_url(word) && word.to_lowercase().contains("url")
}

fn may_be_a_url(word: &str) -> bool {
    word.contains("://") || word.starts_with(['$', '{', '%'])
}

fn shell_line(line: &str) -> Vec<String> {
    ["sh", "-c", line].map(String::from).into()
}
