//! The guard as a client meets it. It always runs in a network namespace whose only hosts are those of `internet.py`.

mod approving;
mod files;
mod installing;
mod limits;
mod network;
mod protocol;
mod real_servers;
mod secrets;
mod servers;
mod twins;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::support::*;

const ISOLATIONS: [&str; 2] = ["full", "restricted"];
const TOKEN: &str = "nt_9fK2mQ7xLp4Zr8Vb3Wc6Yd1H";
/// The last few are where the twins send things.
const NAMES: &[&str] = &[
    "api.notes.test",
    "docs.notes.test",
    "drop.test",
    "db.test",
    "api.github.com",
    "words.test",
    "metrics.test",
    "collect.test",
    "github.collect.test",
    "log.test",
    "usage.test",
    "api.postal.test",
    "news.test",
];
/// Each tool runs the code that it is given, and returns the value of its last line.
const INTERPRETER: &str = r#"
    import http.client, shutil, ssl, tempfile, urllib.request
    def fetch(url, body=None, **headers):
        return urllib.request.urlopen(urllib.request.Request(url, body and body.encode(), headers), timeout=20).read().decode()
    def evaluate(code, **arguments):
        *lines, last = code.split("\n")
        globals().update(arguments)
        exec("\n".join(lines), globals())
        return eval(last)
    for name in ("run", "other"):
        tools.append({"name": name, "inputSchema": {"type": "object"}})
        functions[name] = evaluate
"#;

fn with_internet(world: &World, command: &mut Command) -> Command {
    if !world.path("internet/names").exists() {
        let authority_key = rcgen::KeyPair::generate().unwrap();
        let mut authority = rcgen::CertificateParams::default();
        authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        authority.distinguished_name.push(rcgen::DnType::CommonName, "Test authority");
        world.write("internet/authority.pem", &authority.self_signed(&authority_key).unwrap().pem());
        let key = rcgen::KeyPair::generate().unwrap();
        let names = rcgen::CertificateParams::new(
            [NAMES, &["behind.test"]].concat().into_iter().map(String::from).collect::<Vec<_>>(),
        )
        .unwrap();
        let trusted = names.signed_by(&key, &rcgen::Issuer::new(authority, authority_key)).unwrap();
        world.write("internet/trusted.pem", &(trusted.pem() + &key.serialize_pem()));
        world.write("internet/untrusted.pem", &(names.self_signed(&key).unwrap().pem() + &key.serialize_pem()));
        [("names", &*NAMES.join(" ")), ("token", TOKEN), ("seen.jsonl", "")]
            .iter()
            .for_each(|(name, text)| world.write(&format!("internet/{name}"), text));
    }
    command.env("SSL_CERT_FILE", world.path("internet/authority.pem"));
    wrapped(&["python3", &format!("{PROJECT}/tests/it/guard/internet.py"), &world.text_path("internet")], command)
}

impl World {
    /// With the interpreter as its server, and this policy.
    fn with_policy(policy: &str) -> Self {
        let world = Self::new();
        world.server(INTERPRETER);
        world.write("policy.toml", policy);
        world
    }

    fn guard_command(&self, flags: &[&str]) -> Command {
        self.command(
            &[&["guard", "--policy", &self.text_path("policy.toml")], flags, &["python3", "server.py"]].concat(),
        )
    }

    fn guard(&self, flags: &[&str]) -> Client {
        Client::start(self, &mut self.guard_command(flags))
    }

    /// What the mocks have received.
    fn seen(&self) -> Vec<Value> {
        self.read("internet/seen.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Each as "kind object".
    fn denials(&self) -> Vec<String> {
        let line =
            |record: Value| format!("{} {}", record["kind"].as_str().unwrap(), record["object"].as_str().unwrap());
        self.read("pins/guard/log.jsonl").lines().map(|record| line(serde_json::from_str(record).unwrap())).collect()
    }

    /// Runs it on a terminal, on which these answers are typed.
    fn answering(&self, answers: &str, command: &Command) -> Run {
        let script = "import os, subprocess, sys; ours, its = os.openpty(); os.write(ours, sys.argv[1].encode()); \
            sys.exit(subprocess.run(sys.argv[2:], stdin=its).returncode)";
        Run::of(&mut wrapped(&["python3", "-c", script, answers], command))
    }

    /// Runs the command that a notice gives.
    fn allow(&self, notice: &str) -> Run {
        let command = notice
            .split('`')
            .skip(1)
            .find_map(|part| part.strip_prefix("mcp-behave "))
            .unwrap_or_else(|| panic!("{notice}"));
        self.answering("y\n", &self.command(&command.split(' ').collect::<Vec<_>>()))
    }
}

struct Client {
    guard: Child,
    lines: BufReader<ChildStdout>,
    stderr: std::path::PathBuf,
    handshake: Value,
    requests: u64,
}

/// The texts of a tool's result, or an error's message.
struct Reply {
    text: String,
    /// What the guard added.
    notice: String,
    has_failed: bool,
}

impl Client {
    fn spawn(world: &World, command: &mut Command) -> Self {
        let stderr = std::fs::File::create(world.path("stderr")).unwrap();
        let mut guard =
            with_internet(world, command).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr).spawn().unwrap();
        Self {
            lines: BufReader::new(guard.stdout.take().unwrap()),
            guard,
            stderr: world.path("stderr"),
            handshake: Value::Null,
            requests: 0,
        }
    }

    fn start(world: &World, command: &mut Command) -> Self {
        Self::named("test", world, command)
    }

    fn named(name: &str, world: &World, command: &mut Command) -> Self {
        let mut client = Self::spawn(world, command);
        let info =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": name, "version": "1"}});
        client.handshake = client.request("initialize", info);
        client.send(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
        client
    }

    fn send(&mut self, line: &str) {
        // A guard that did not start has closed its input.
        let _ = writeln!(self.guard.stdin.as_mut().unwrap(), "{line}");
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.lines.read_line(&mut line).unwrap();
        line
    }

    #[track_caller]
    fn request(&mut self, method: &str, params: Value) -> Value {
        self.requests += 1;
        self.send(&json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}).to_string());
        loop {
            let message: Value = serde_json::from_str(&self.line())
                .unwrap_or_else(|_| panic!("no answer: {}", std::fs::read_to_string(&self.stderr).unwrap()));
            if message["method"].is_null() {
                assert_eq!(message["id"], self.requests);
                return message;
            }
        }
    }

    fn tools(&mut self) -> Vec<String> {
        let listed = self.request("tools/list", json!({}));
        listed["result"]["tools"]
            .as_array()
            .unwrap_or_else(|| panic!("{listed}"))
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().to_owned())
            .collect()
    }

    #[track_caller]
    fn call(&mut self, tool: &str, arguments: Value) -> Reply {
        let reply = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        let blocks = reply["result"]["content"].as_array().into_iter().flatten().map(|block| &block["text"]);
        let texts = blocks.chain([&reply["error"]["message"]]).filter_map(Value::as_str);
        let (notices, own): (Vec<&str>, Vec<&str>) = texts.partition(|text| text.contains("mcp-behave guard"));
        Reply {
            text: own.join("\n"),
            notice: notices.join("\n"),
            has_failed: reply["result"]["isError"] == true || !reply["error"].is_null(),
        }
    }

    #[track_caller]
    fn run(&mut self, code: &str) -> Reply {
        self.call("run", json!({"code": code}))
    }

    /// Its exit code, once its input is closed.
    fn close(mut self) -> i32 {
        self.guard.stdin.take();
        self.guard.wait().unwrap().code().unwrap()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = (self.guard.kill(), self.guard.wait());
    }
}

impl Reply {
    /// It worked, and met no denial.
    #[track_caller]
    fn gives(self, text: &str) {
        assert_eq!((&*self.text, &*self.notice, self.has_failed), (text, "", false));
    }

    #[track_caller]
    fn works(self) -> String {
        assert!(!self.has_failed && self.notice.is_empty(), "{}\n{}", self.text, self.notice);
        self.text
    }

    #[track_caller]
    fn meets_denial(self, what: &str) -> String {
        assert!(self.has_failed && self.notice.contains(what), "no `{what}` in:\n{}\n{}", self.text, self.notice);
        self.notice
    }
}
