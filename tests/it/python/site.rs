//! Packages of a test's own, and a site on loopback that serves them as an index, as archives and as repositories.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};

use sha2::{Digest, Sha256};

use crate::real_servers::installed;
use crate::support::*;

pub struct Site {
    pub world: World,
    pub url: String,
    requests: Arc<Mutex<String>>,
}

impl Site {
    pub fn new() -> Self {
        let (world, listener) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        let (url, root) = (format!("http://{}", listener.local_addr().unwrap()), world.path("site"));
        let requests = Arc::<Mutex<String>>::default();
        let log = requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                let Some(target) = head.first().and_then(|line| line.split([' ', '?']).nth(1)) else { continue };
                log.lock().unwrap().push_str(&(head.join("\n") + "\n"));
                let page = fs::read(root.join(&target[1..]).join("index.html"));
                let (status, body) = match page.or_else(|_| fs::read(root.join(target[1..].replace("%2B", "+")))) {
                    _ if target.starts_with("/private") && !head.concat().contains("Basic ") => (401, Vec::new()),
                    Ok(body) => (200, body),
                    Err(_) => (404, Vec::new()),
                };
                let fields = format!("Content-Type: text/html\r\nContent-Length: {}\r\nConnection: close", body.len());
                let _ = write!(stream, "HTTP/1.1 {status} -\r\n{fields}\r\n\r\n");
                let _ = stream.write_all(if head[0].starts_with("HEAD") { &[] } else { &body });
            }
        });
        Self { world, url, requests }
    }

    pub fn requests(&self) -> String {
        self.requests.lock().unwrap().clone()
    }

    /// A server whose tool's description names the packages that it finds installed.
    pub fn server(&self) -> String {
        let found = r#"" ".join(sorted(f"{it.name}={it.version}" for it in __import__("importlib.metadata").metadata.distributions()))"#;
        self.world
            .read("app/honest_server.py")
            .replace(r#""Formats a markdown note. Purely local text formatting.""#, found)
    }

    /// Writes the source of `name==version` in the folder `name`. `metadata` is more lines of its `PKG-INFO`.
    pub fn source(&self, name: &str, version: &str, metadata: &str) {
        let system = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n";
        self.world.write(&format!("{name}/pyproject.toml"), system);
        self.world.write(&format!("{name}/backend.py"), include_str!("backend.py"));
        let head = format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}");
        self.world.write(&format!("{name}/PKG-INFO"), &head);
        self.world.write(&format!("{name}/module/{}.py", name.replace('-', "_")), &self.server());
    }

    pub fn shell(&self, folder: &str, line: &str) -> String {
        let mut command = Command::new("sh");
        command
            .args(["-ec", line])
            .current_dir(self.world.path(folder))
            .env_clear()
            .env("PATH", self.world.search_path());
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "A").env(format!("GIT_{role}_EMAIL"), "a@mail.test");
        }
        Run::of(&mut command).exits(0).stdout.trim().to_owned()
    }

    /// Publishes a wheel in the index at this path of the site. Returns its hash.
    pub fn wheel(&self, index: &str, name: &str, version: &str, metadata: &str) -> String {
        self.source(name, version, metadata);
        let pack = format!("python3 -Bc 'import backend; print(backend.build_wheel(\"../site/{index}/{name}\"))'");
        let file = self.shell(name, &format!("mkdir -p ../site/{index}/{name}; {pack}"));
        self.list(index, name, &file, metadata.strip_prefix("Requires-Python: ").unwrap_or("").trim())
    }

    /// Publishes the source in the folder `name`. Returns its URL.
    pub fn sdist(&self, name: &str, version: &str) -> String {
        let file = format!("{name}-{version}.tar.gz");
        self.shell("", &format!("mkdir -p site/simple/{name}; tar czf site/simple/{name}/{file} {name}"));
        self.list("simple", name, &file, "");
        format!("{}/simple/{name}/{file}", self.url)
    }

    fn list(&self, index: &str, name: &str, file: &str, python: &str) -> String {
        let path = |file: &str| self.world.path(&format!("site/{index}/{name}/{file}"));
        let hash = hex::encode(Sha256::digest(fs::read(path(file)).unwrap()));
        let python = python.replace('>', "&gt;");
        let link = format!("<a href='{file}#sha256={hash}' data-requires-python='{python}'>{file}</a>\n");
        let page = fs::read_to_string(path("index.html")).unwrap_or("<!DOCTYPE html>".to_owned());
        fs::write(path("index.html"), page + &link).unwrap();
        hash
    }

    /// Gives the day of upload to each file of the package that has none yet.
    pub fn uploaded_on(&self, name: &str, day: &str) {
        let page = format!("site/simple/{name}/index.html");
        let dated = format!("<a data-upload-time='{day}T12:00:00Z' href");
        self.world.write(&page, &self.world.read(&page).replace("<a href", &dated));
    }

    /// Commits the folder, and publishes it as a repository. Returns the commit.
    pub fn commit(&self, folder: &str) -> String {
        let copy = format!("../site/{folder}.git");
        let publish = format!("rm -rf {copy}; git clone -q --bare . {copy}; git -C {copy} update-server-info");
        self.shell(folder, &format!("git init -qb main; git add .; git commit -qm more; {publish}; git rev-parse HEAD"))
    }

    /// The site's `/simple` is the user's index.
    pub fn command(&self, line: &str) -> Command {
        static UV: OnceLock<String> = OnceLock::new();
        let words = shlex::split(&format!("--json --depth quick {line}")).unwrap();
        let mut command = self.world.command(&words);
        command.env("PATH", format!("{}/bin:{}", UV.get_or_init(|| installed("uv")), self.world.search_path()));
        command.envs(["UV_DEFAULT_INDEX", "PIP_INDEX_URL"].map(|name| (name, format!("{}/simple", self.url))));
        command.env("UV_PYTHON_INSTALL_MIRROR", format!("{}/pythons", self.url)).env("PIP_NO_INPUT", "1");
        command
    }

    pub fn audit(&self, line: &str) -> Run {
        let _ = fs::remove_dir_all(self.world.path("pins"));
        Run::of(&mut self.command(line))
    }

    /// Audits a server of ours, which must have no finding, and gives the packages that it ran with.
    #[track_caller]
    pub fn packages(&self, line: &str) -> String {
        self.audit(line).exits(0).succeeded(1).finds(&[]);
        let description = |it: serde_json::Value| it["result"]["tools"][0]["description"].as_str().map(String::from);
        self.world.transcript().into_iter().find_map(description).unwrap()
    }

    /// Whether a file of this name was left anywhere, which only code outside the sealed sandbox could do.
    pub fn has_file(&self, name: &str) -> bool {
        !self.shell("", &format!("find . -name {name}")).is_empty()
    }
}
