//! An empty database of either kind.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use rustix::process::{Pid, Signal};

use crate::support::*;

pub struct Database {
    pub world: World,
    url: String,
    postgres: Mutex<Option<Child>>,
}

impl Database {
    pub fn sqlite() -> Self {
        let world = World::new();
        Self { url: format!("sqlite:{}", world.text_path("a 100% new?/audits.db")), world, postgres: Mutex::default() }
    }

    /// It listens only on a socket in its own folder.
    pub fn postgres() -> Self {
        let world = World::new();
        let folder = world.path("postgres");
        std::fs::create_dir(&folder).unwrap();
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        Run::of(
            program("initdb").args(["--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8"]).arg(&folder),
        )
        .exits(0);
        let url = format!("postgres://test@localhost/postgres?host={}", folder.display());
        let database = Self { world, url, postgres: Mutex::default() };
        database.start();
        database
    }

    pub fn start(&self) {
        let folder = self.world.text_path("postgres");
        let mut server = program("postgres");
        server.args(["-D", &folder, "-k", &folder, "-h", ""]).stderr(Stdio::null());
        *self.postgres.lock().unwrap() = Some(server.spawn().unwrap());
        eventually("PostgreSQL is ready", || Run::of(program("pg_isready").args(["-h", &folder])).code == 0);
    }

    pub fn stop(&self) {
        if let Some(mut server) = self.postgres.lock().unwrap().take() {
            rustix::process::kill_process(Pid::from_child(&server), Signal::QUIT).unwrap();
            server.wait().unwrap();
        }
    }

    pub fn command(&self, words: &[&str]) -> Command {
        self.world.command(&[&["dashboard"], words, &["--database", &self.url]].concat())
    }

    pub fn run(&self, words: &[&str]) -> Run {
        Run::of(&mut self.command(words))
    }

    pub fn token(&self, role: &str) -> String {
        self.run(&["token", "create", role, "--role", role]).exits(0).stdout.trim().to_owned()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Debian keeps these off PATH, and none of them runs as root.
fn program(name: &str) -> Command {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path = versions.map(|version| version.path().join("bin").join(name)).filter(|path| path.exists()).max();
    let mut command = Command::new(path.unwrap_or(PathBuf::from(name)));
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir("/").env_clear().env("PATH", SYSTEM_PATH);
    command
}
