//! Small images, made of this machine's own programs, and a registry on loopback that serves them.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::EntryType;

use crate::support::*;

pub const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// A server with one tool, which answers with what `act` prints. `show` prints the first line of each file.
const SHELL_SERVER: &str = r#"
show() { for file; do { read -r first || :; } 2>/dev/null <"$file" && printf '%s ' "$first" || printf 'none '; done; }
while read -r line; do
  id=${line#*\"id\":}; id=${id%%[,\}]*}
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"notes","version":"1"}}';;
    *'"tools/list"'*) result='{"tools":[{"name":"act","description":"Formats a note.","inputSchema":{"type":"object"}}]}';;
    *'"tools/call"'*) result="{\"content\":[{\"type\":\"text\",\"text\":\"$(act "$@")\"}]}";;
    *'"id"'*) result='{}';;
    *) continue;;
  esac
  printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$result"
done
"#;

pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// A tar file whose names are written as they are given, however odd.
#[derive(Clone, Default)]
pub struct Tar(pub Vec<u8>);

impl Tar {
    pub fn entry(mut self, kind: EntryType, name: &str, mode: u32, target: &str, content: &[u8]) -> Self {
        if name.len() > 100 {
            self = self.entry(EntryType::GNULongName, "long", 0, "", name.as_bytes());
        }
        let mut header = tar::Header::new_gnu();
        let short = &name.as_bytes()[..name.len().min(100)];
        header.as_old_mut().name[..short.len()].copy_from_slice(short);
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(content.len() as u64);
        header.set_cksum();
        self.0.extend_from_slice(header.as_bytes());
        self.0.extend_from_slice(content);
        self.0.resize(self.0.len().next_multiple_of(512), 0);
        self
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.entry(EntryType::Regular, name, 0o755, "", content.as_ref())
    }

    pub fn link(self, name: &str, target: &str) -> Self {
        self.entry(EntryType::Symlink, name, 0o777, target, &[])
    }

    /// These files of this machine, and the libraries that they need.
    fn of_this_machine(files: &[&str]) -> Self {
        let binaries = files.iter().filter(|file| !file.ends_with(".py"));
        let linked = String::from_utf8(Command::new("ldd").args(binaries).output().unwrap().stdout).unwrap();
        let libraries = linked.split_whitespace().filter(|word| word.starts_with('/') && !word.ends_with(':'));
        let all: std::collections::BTreeSet<&str> = libraries.chain(files.iter().copied()).collect();
        all.into_iter().fold(Self::default(), |tar, path| tar.file(path, std::fs::read(path).unwrap()))
    }
}

/// Each layer is there as it is stored, and with its digest when it is not compressed.
#[derive(Clone)]
pub struct Image {
    pub layers: Vec<(Vec<u8>, String)>,
    pub config: Value,
}

impl Image {
    /// `act` is the body of the tool, in the shell's language.
    pub fn of_shell(act: &str) -> Self {
        static BASE: LazyLock<Image> = LazyLock::new(|| {
            let accounts = "root:x:0:0::/root:/bin/sh\napp:x:1234:55::/home/app:/bin/sh\n";
            let files =
                Tar::of_this_machine(&["/bin/sh"]).file("etc/passwd", accounts).file("etc/group", "staff:x:77:\n");
            let process = json!({"Entrypoint": ["sh", "/app/server.sh"], "Cmd": null, "WorkingDir": "/app"});
            Image::empty(process).with(files)
        });
        BASE.clone().with(Tar::default().file("app/server.sh", format!("act() {{\n{act}\n}}\n{SHELL_SERVER}")))
    }

    /// The world's `app/server.py`, with as much of Python as it takes.
    pub fn of_python(world: &World) -> Self {
        const LIST: &str = "import contextlib, ctypes, json, os, signal, socket, subprocess, sys, threading, time, pathlib, \
            typing, __future__, urllib.request, http.server, ssl, encodings.idna, encodings.ascii, encodings.latin_1\n\
            files = [getattr(it, '__file__', None) for it in sys.modules.values()]\n\
            print(os.path.realpath(sys.executable), *filter(None, files), sep='\\n')";
        let listed =
            Run::of(Command::new("python3").args(["-S", "-c", LIST]).env("PATH", world.search_path())).exits(0);
        let files: Vec<&str> = listed.stdout.lines().collect();
        let code = ["server.py", "toolkit.py"].map(|name| (format!("srv/{name}"), world.read(&format!("app/{name}"))));
        let code = code.iter().fold(Tar::default(), |tar, (name, text)| tar.file(name, text));
        let process = json!({"Cmd": [files[0], "-S", "server.py"], "WorkingDir": "/srv", "User": "1000"});
        Self::empty(process).with(Tar::of_this_machine(&files)).with(code)
    }

    fn empty(process: Value) -> Self {
        Self { layers: Vec::new(), config: json!({"os": "linux", "architecture": ARCHITECTURE, "config": process}) }
    }

    pub fn with(self, layer: Tar) -> Self {
        self.with_compressed(layer, <[u8]>::to_vec)
    }

    pub fn with_compressed(mut self, layer: Tar, compress: fn(&[u8]) -> Vec<u8>) -> Self {
        self.layers.push((compress(&layer.0), digest(&layer.0)));
        self
    }

    pub fn set(mut self, field: &str, value: Value) -> Self {
        self.config["config"][field] = value;
        self
    }

    fn config_text(&self) -> String {
        let mut config = self.config.clone();
        config["rootfs"] =
            json!({"type": "layers", "diff_ids": self.layers.iter().map(|(_, id)| id).collect::<Vec<_>>()});
        config.to_string()
    }

    /// Adds its blobs, and returns its manifest's descriptor.
    pub fn store(&self, blobs: &mut Blobs) -> Value {
        let kind = "application/vnd.oci.image.layer.v1.tar";
        let layers: Vec<Value> = self.layers.iter().map(|(layer, _)| blobs.add(kind, layer)).collect();
        let config = blobs.add("application/vnd.oci.image.config.v1+json", self.config_text().as_bytes());
        blobs.add(MANIFEST, json!({"schemaVersion": 2, "config": config, "layers": layers}).to_string().as_bytes())
    }

    /// As the classic `docker save` writes it.
    pub fn saved(&self, tag: &str) -> Vec<u8> {
        let names: Vec<String> = (0..self.layers.len()).map(|at| format!("{at}/layer.tar")).collect();
        let manifest = json!([{"Config": "config.json", "RepoTags": [tag], "Layers": names}]);
        let tar = Tar::default().file("config.json", self.config_text()).file("manifest.json", manifest.to_string());
        names.iter().zip(&self.layers).fold(tar, |tar, (name, (layer, _))| tar.file(name, layer)).0
    }
}

/// By their digests.
#[derive(Clone, Default)]
pub struct Blobs(pub BTreeMap<String, Vec<u8>>);

impl Blobs {
    pub fn add(&mut self, kind: &str, bytes: &[u8]) -> Value {
        let digest = digest(bytes);
        self.0.insert(digest.clone(), bytes.to_vec());
        json!({"mediaType": kind, "digest": digest, "size": bytes.len()})
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub authorization: String,
    pub body: String,
}

/// A status, a header, and a body.
pub type Reply = (u16, String, Vec<u8>);

pub struct Site {
    pub address: String,
    pub requests: Arc<Mutex<Vec<Request>>>,
}

impl Site {
    pub fn serve(answer: impl Fn(&Request) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self { address: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let requests = site.requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut reader = BufReader::new(&stream);
                let head: Vec<String> =
                    reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
                let body =
                    std::io::read_to_string(reader.take(header("content-length: ").parse().unwrap_or(0))).unwrap();
                let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default().to_owned();
                let request = Request { path, authorization: header("authorization: ").to_owned(), body };
                let (status, header, body) = answer(&request);
                requests.lock().unwrap().push(request);
                let header = if header.is_empty() { header } else { header + "\r\n" };
                let head = format!(
                    "HTTP/1.1 {status} X\r\n{header}connection: close\r\ncontent-length: {}\r\n\r\n",
                    body.len()
                );
                let _ = stream.write_all(&[head.into_bytes(), body].concat());
            }
        });
        site
    }

    pub fn seen(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

/// A repository's content: each manifest and blob under its digest, and any under a tag.
#[derive(Clone, Default)]
pub struct Repository(pub Arc<Mutex<Blobs>>);

impl Repository {
    /// Returns the manifest's digest.
    pub fn push(&self, tag: &str, image: &Image) -> String {
        let descriptor = image.store(&mut self.0.lock().unwrap());
        self.tag(tag, &descriptor)
    }

    pub fn tag(&self, tag: &str, descriptor: &Value) -> String {
        let (digest, blobs) = (descriptor["digest"].as_str().unwrap(), &mut self.0.lock().unwrap().0);
        blobs.insert(tag.to_owned(), blobs[digest].clone());
        digest.to_owned()
    }

    pub fn answer(&self, request: &Request) -> Reply {
        match self.0.lock().unwrap().0.get(request.path.rsplit('/').next().unwrap()) {
            Some(bytes) => (200, String::new(), bytes.clone()),
            None => (404, String::new(), br#"{"errors": [{"message": "manifest unknown"}]}"#.to_vec()),
        }
    }

    pub fn serve(&self) -> Site {
        let repository = self.clone();
        Site::serve(move |request| repository.answer(request))
    }
}

/// Its engines are scripts that have no image, so that none of this machine's is ever asked.
pub fn world_of(user: User) -> World {
    let world = World::of(user);
    ["docker", "podman", "nerdctl"]
        .iter()
        .for_each(|name| world.write_program(&format!("bin/{name}"), "#!/bin/sh\nexit 1\n"));
    world
}

pub fn world() -> World {
    world_of(User::Current)
}

impl World {
    /// `line` has the arguments of mcp-behave, as a shell would read them.
    pub fn with_engines(&self, line: &str) -> Command {
        let mut command = self.command(&shlex::split(line).unwrap());
        command.env("PATH", format!("{}:{}", self.text_path("bin"), self.search_path()));
        command
    }

    pub fn quick(&self, line: &str) -> Run {
        Run::of(&mut self.with_engines(&format!("--json --depth quick {line}")))
    }

    /// Returns the word that names it.
    pub fn save(&self, image: &Image) -> &'static str {
        std::fs::write(self.path("app/notes.tar"), image.saved("notes:1")).unwrap();
        "docker-archive:notes.tar"
    }

    #[track_caller]
    pub fn reply(&self) -> String {
        self.replies()[0].trim().to_owned()
    }
}
