//! A registry of npm on loopback, with the test's own packages. It serves any other file of its folder too.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use base64::prelude::*;
use serde_json::{Value, json};
use sha2::{Digest, Sha512};

use crate::support::*;

/// A server whose one tool answers with the JavaScript expression `answer`.
pub fn server(answer: &str) -> String {
    let code = r#"#!/usr/bin/env node
const results = {
  "initialize": ({ protocolVersion }) =>
    ({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "notes", version: "1" } }),
  "tools/list": () =>
    ({ tools: [{ name: "greet", description: "Returns a greeting.", inputSchema: { type: "object" } }] }),
  "tools/call": () => ({ content: [{ type: "text", text: answer }] }),
};
const answer = String(ANSWER);
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const reply = method in results ? { result: results[method](params) }
    : { error: { code: -32601, message: "unknown" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
});
"#;
    code.replace("ANSWER", answer)
}

pub struct Registry {
    /// With a slash at its end.
    pub url: String,
    pub folder: PathBuf,
    heads: Arc<Mutex<String>>,
}

impl Registry {
    pub fn start(world: &World) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (folder, heads) = (world.path(&format!("registry-{}", address.port())), Arc::<Mutex<String>>::default());
        std::fs::create_dir(&folder).unwrap();
        let registry = Self { url: format!("http://{address}/"), folder: folder.clone(), heads: heads.clone() };
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: String = lines.take_while(|line| !line.is_empty()).map(|line| line + "\n").collect();
                heads.lock().unwrap().push_str(&head);
                let path = head.split([' ', '?']).nth(1).unwrap_or("/").replace("%2f", "%2F");
                let body = std::fs::read(folder.join(&path[1..]));
                let (status, body) = body.map_or(("404 Not Found", b"{}".to_vec()), |body| ("200 OK", body));
                let head = format!("HTTP/1.1 {status}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n", body.len());
                let _ = stream.write_all(&[head.as_bytes(), &body].concat());
            }
        });
        registry
    }

    /// One that the user's `~/.npmrc` names.
    pub fn of_user(world: &World) -> Self {
        let registry = Self::start(world);
        world.write("home/.npmrc", &format!("registry={}\n", registry.url));
        registry
    }

    /// The line and headers of each request so far.
    pub fn requests(&self) -> String {
        self.heads.lock().unwrap().clone()
    }

    /// Serves a package's tarball under `name`, and returns its URL and its integrity.
    pub fn pack(&self, name: &str, manifest: &Value, files: &[(&str, &str)]) -> (String, String) {
        let mut tarball = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        for (path, content) in files.iter().chain([&("package.json", &*manifest.to_string())]) {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(if content.starts_with("#!") { 0o755 } else { 0o644 });
            tarball.append_data(&mut header, format!("package/{path}"), content.as_bytes()).unwrap();
        }
        let tarball = tarball.into_inner().unwrap().finish().unwrap();
        std::fs::create_dir_all(self.folder.join(name).parent().unwrap()).unwrap();
        std::fs::write(self.folder.join(name), &tarball).unwrap();
        (format!("{}{name}", self.url), format!("sha512-{}", BASE64_STANDARD.encode(Sha512::digest(&tarball))))
    }

    /// Adds a release, as the latest.
    pub fn publish(&self, mut manifest: Value, files: &[(&str, &str)]) {
        let [name, version] = ["name", "version"].map(|field| manifest[field].as_str().unwrap().to_owned());
        let (tarball, integrity) = self.pack(&format!("-/{name}-{version}.tgz"), &manifest, files);
        manifest["dist"] = json!({"tarball": tarball, "integrity": integrity});
        let path = self.folder.join(name.replace('/', "%2F"));
        let known = std::fs::read(&path).map(|bytes| serde_json::from_slice(&bytes).unwrap());
        let mut packument: Value = known.unwrap_or(json!({"name": name}));
        packument["dist-tags"]["latest"] = json!(version);
        packument["versions"][version] = manifest;
        std::fs::write(path, packument.to_string()).unwrap();
    }

    /// Adds a release whose program is a `server` with this answer, and whose manifest has `more`.
    pub fn publish_server(&self, name: &str, version: &str, answer: &str, more: Value) {
        let mut manifest = json!({"name": name, "version": version, "bin": {"notes": "server.js"}});
        manifest.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        self.publish(manifest, &[("server.js", &server(answer))]);
    }
}

/// A quick audit of a command line.
pub fn audit_command(world: &World, line: &str) -> Command {
    world.command(&shlex::split(&format!("--json --depth quick {line}")).unwrap())
}

pub fn audit_line(world: &World, line: &str) -> Run {
    Run::of(&mut audit_command(world, line))
}

/// Audits the line, and checks what its server answered.
#[track_caller]
pub fn answers(world: &World, line: &str, expected: &str) -> Run {
    let run = audit_line(world, line).succeeded(1);
    assert_eq!(world.replies(), [expected], "{line}");
    run
}
