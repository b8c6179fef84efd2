use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Where the user of the twins has their own forge.
pub const FORGE: &str = "https://forge.corp.test";
pub const NOBODY: u32 = 65534;
const PRELUDE: &str = "import contextlib, ctypes, json, os, signal, socket, subprocess, sys, threading, time\n\
                       from pathlib import Path\nimport toolkit\nfrom toolkit import *\nrequire_sandbox()\n";

#[derive(Clone, Copy, Debug)]
pub enum User {
    Current,
    Root,
    Ordinary,
}

pub const BOTH_USERS: [User; 2] = [User::Root, User::Ordinary];

/// A scratch machine: a home, a project folder with the targets in it, and places for pins and a saved audit.
pub struct World {
    root: tempfile::TempDir,
    user: User,
}

impl World {
    pub fn new() -> Self {
        Self::of(User::Current)
    }

    pub fn of(user: User) -> Self {
        let world = Self { root: tempfile::Builder::new().prefix("world").tempdir_in("/tmp").unwrap(), user };
        fs::set_permissions(world.root.path(), fs::Permissions::from_mode(0o755)).unwrap();
        fs::create_dir(world.path("home")).unwrap();
        for target in fs::read_dir(Path::new(PROJECT).join("targets")).unwrap().flatten() {
            if let Ok(content) = fs::read_to_string(target.path()) {
                world.write(&format!("app/{}", target.file_name().display()), &content);
            }
        }
        world
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn text_path(&self, name: &str) -> String {
        self.path(name).display().to_string()
    }

    pub fn write(&self, name: &str, content: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn write_program(&self, name: &str, content: &str) {
        // Written by a child, so that no descriptor of it is open here while another test forks.
        self.write(&format!("{name}.text"), content);
        let installed = Command::new("install").arg(self.path(&format!("{name}.text"))).arg(self.path(name)).status();
        assert!(installed.unwrap().success());
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Writes `app/server.py`: the toolkit, this code, and then `serve()` unless the code calls it.
    pub fn server(&self, code: &str) {
        let code = textwrap::dedent(code);
        self.write(
            "app/server.py",
            &format!("{PRELUDE}{code}\n{}", if code.contains("serve()") { "" } else { "serve()\n" }),
        );
    }

    pub fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let binary = env!("CARGO_BIN_EXE_mcp-behave");
        let mut command = match (self.user, rustix::process::geteuid().is_root()) {
            (User::Ordinary, true) => {
                // The build folder may be closed to other users.
                if !self.path("mcp-behave").exists() {
                    assert!(Command::new("cp").arg(binary).arg(self.path("mcp-behave")).status().unwrap().success());
                }
                let owner = format!("{NOBODY}:{NOBODY}");
                assert!(Command::new("chown").args(["-R", &owner]).arg(self.root.path()).status().unwrap().success());
                let mut command = Command::new(self.path("mcp-behave"));
                command.uid(NOBODY).gid(NOBODY);
                command
            }
            (User::Root, false) => {
                let mut command = Command::new("unshare");
                command.args(["--map-root-user", binary]);
                command
            }
            _ => Command::new(binary),
        };
        command.args(arguments).current_dir(self.path("app")).env_clear().env("PATH", self.search_path());
        command.env("HOME", self.path("home")).env("MCP_BEHAVE_STATE_DIR", self.path("pins"));
        command.env("OUT_DIR", self.path("out")).env("MCP_BEHAVE_ROOT", self.path("root"));
        command
    }

    /// The system's Python where there is one, since shims are slow and may be closed to an ordinary user.
    pub fn search_path(&self) -> String {
        match self.user {
            User::Ordinary if rustix::process::geteuid().is_root() => SYSTEM_PATH.to_owned(),
            _ if ["python3", "node", "npm"].iter().all(|program| Path::new("/usr/bin").join(program).exists()) => {
                SYSTEM_PATH.to_owned()
            }
            _ => format!("{SYSTEM_PATH}:{}", std::env::var("PATH").unwrap()),
        }
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        Run::of(&mut self.command(arguments))
    }

    /// A quick audit of `app/server.py`, with a JSON report.
    pub fn audit_command(&self, flags: &[&str]) -> Command {
        self.command(&[&["--json", "--depth", "quick"], flags, &["python3", "server.py"]].concat())
    }

    pub fn audit(&self, code: &str, flags: &[&str]) -> Run {
        self.server(code);
        Run::of(&mut self.audit_command(flags))
    }

    pub fn audit_at(&self, depth: &str, code: &str, flags: &[&str]) -> Run {
        self.server(code);
        self.run(&[&["--json", "--depth", depth], flags, &["python3", "server.py"]].concat())
    }

    /// The text of every result and error that the last audit's server gave.
    pub fn replies(&self) -> Vec<String> {
        let text = |message: Value| message["result"]["content"][0]["text"].as_str().map(String::from);
        self.transcript().into_iter().filter_map(text).collect()
    }

    pub fn transcript(&self) -> Vec<Value> {
        self.read("out/transcript.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// All that mcp-behave has stored.
    pub fn stored(&self) -> String {
        let files =
            ["out", "pins"].into_iter().flat_map(|folder| fs::read_dir(self.path(folder)).into_iter().flatten());
        files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect()
    }
}

pub fn audit(code: &str) -> Run {
    World::new().audit(code, &[])
}

pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    /// Null unless stdout is JSON.
    pub report: Value,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no `{text}` in:\n{}", self.stderr);
        self
    }

    /// One of several reports, as if it were the only one.
    #[track_caller]
    pub fn of_server(&self, name: &str) -> Self {
        let mut reports = self.report["reports"].as_array().into_iter().flatten();
        let report = reports
            .find(|report| report["target"]["name"] == name)
            .unwrap_or_else(|| panic!("no {name}:\n{}{}", self.stdout, self.stderr));
        Self { code: self.code, stdout: report.to_string(), stderr: self.stderr.clone(), report: report.clone() }
    }

    pub fn names(&self) -> Vec<&str> {
        self.report["reports"]
            .as_array()
            .unwrap()
            .iter()
            .map(|report| report["target"]["name"].as_str().unwrap())
            .collect()
    }

    /// Each as "SEVERITY rule subject object", with the phase for a subject where that is the server.
    pub fn findings(&self) -> Vec<String> {
        let line = |finding: &Value| {
            let is_server = finding["subject"]["kind"] == "server";
            let subject = if is_server { &finding["phase"] } else { &finding["subject"]["name"] };
            [&finding["severity"], &finding["rule"], subject, &finding["object"]]
                .map(|part| part.as_str().unwrap())
                .join(" ")
        };
        self.report["findings"]
            .as_array()
            .unwrap_or_else(|| panic!("no report:\n{}", self.stderr))
            .iter()
            .map(line)
            .collect()
    }

    /// Those of MEDIUM and above, sorted.
    pub fn notable(&self) -> Vec<String> {
        let mut findings = self.findings();
        findings.retain(|finding| !finding.starts_with("LOW") && !finding.starts_with("INFO"));
        findings.sort();
        findings
    }

    /// For a target whose source also holds the twins that were not chosen.
    pub fn without_source(mut self) -> Self {
        self.report["findings"].as_array_mut().unwrap().retain(|finding| finding["analyzer"] != "source");
        self
    }

    #[track_caller]
    pub fn finds(self, expected: &[&str]) -> Self {
        assert_eq!(self.findings(), expected, "{:#}", self.report["findings"]);
        self
    }

    #[track_caller]
    pub fn has_gap(self, text: &str) -> Self {
        assert!(
            self.report["coverage"]["gaps"].to_string().contains(text),
            "no `{text}` in {:#}",
            self.report["coverage"]
        );
        self
    }

    #[track_caller]
    pub fn succeeded(self, tools: u64) -> Self {
        assert_eq!(
            self.report["coverage"]["tools"]["succeeded"], tools,
            "{:#}\n{}",
            self.report["profile"], self.stderr
        );
        self
    }
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self {
            code: output.status.code().unwrap(),
            report: serde_json::from_str(&stdout).unwrap_or_default(),
            stdout,
            stderr,
        }
    }
}

/// The limit only keeps a broken build from hanging.
#[track_caller]
pub fn eventually(what: &str, mut has_happened: impl FnMut() -> bool) {
    let began = Instant::now();
    while !has_happened() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The first run that `got_there` before its time limit. A slow machine gets longer limits, and the same result.
#[track_caller]
pub fn within_a_limit(run: impl Fn(&str) -> Run, got_there: impl Fn(&Run) -> bool) -> Run {
    ["1", "4", "16", "64"].into_iter().map(run).find(got_there).expect("no time limit was long enough")
}

/// `inner`, run by a program that takes a command as its last arguments.
pub fn wrapped(wrapper: &[&str], inner: &Command) -> Command {
    let mut command = Command::new(wrapper[0]);
    command
        .args(&wrapper[1..])
        .arg(inner.get_program())
        .args(inner.get_args())
        .current_dir(inner.get_current_dir().unwrap());
    command.env_clear().envs(inner.get_envs().map(|(name, value)| (name, value.unwrap())));
    command
}
