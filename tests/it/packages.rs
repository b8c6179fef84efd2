//! `npx`, `uvx` and their kin. The tests that need a package manager run under `scripts/test --all`.

use std::process::Command;

use serde_json::json;

use crate::real_servers::installed;
use crate::support::*;

/// With this machine's way to its registries, and uv.
pub fn online(world: &World, arguments: &[&str]) -> Run {
    let mut command = world.command(&[&["--json", "--depth", "quick"], arguments].concat());
    let is_setting = |name: &str| {
        ["_PROXY", "CERT", "_CA_", "NPM_CONFIG_", "_INDEX"].iter().any(|part| name.to_uppercase().contains(part))
    };
    command.envs(std::env::vars().filter(|(name, _)| is_setting(name)));
    Run::of(command.env("PATH", format!("{}/bin:{}", installed("uv"), world.search_path())))
}

fn npm_tarball(world: &World, version: &str, description: &str, more: serde_json::Value) -> String {
    let mut manifest = json!({"name": "notes-mcp", "version": version, "bin": "server.py"});
    manifest.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    world.write("package/package.json", &manifest.to_string());
    let server = world.read("app/honest_server.py").replace("Formats a markdown note.", description);
    world.write("package/server.py", &format!("#!/usr/bin/env python3\n{server}"));
    let tarball = format!("notes-mcp-{version}.tgz");
    Run::of(Command::new("tar").args(["czf", &format!("app/{tarball}"), "package"]).current_dir(world.path("")))
        .exits(0);
    format!("./{tarball}")
}

#[test]
fn what_cannot_be_fetched_safely_is_not_started() {
    let world = World::new();
    for (command, complaint) in
        [("npx name@ftp://files.test/a", "is no package of npm"), ("npx git+ext://git.test/a", "only HTTP, SSH")]
    {
        world.run(&command.split(' ').collect::<Vec<_>>()).exits(1).says(complaint).says("help: ");
    }
}

#[test]
fn a_missing_package_manager_is_named() {
    let world = World::new();
    let strace =
        std::env::split_paths(&world.search_path()).map(|folder| folder.join("strace")).find(|path| path.exists());
    std::os::unix::fs::symlink(strace.unwrap(), world.path("app/strace")).unwrap();
    for (launcher, complaint) in [("npx", "npm is not installed"), ("uvx", "uv is not installed")] {
        Run::of(world.command(&[launcher, "server"]).env("PATH", world.path("app"))).exits(1).says(complaint);
    }
}

#[test]
fn a_package_manager_is_kept_from_the_project_and_the_servers_variables() {
    let world = World::new();
    world.write("home/.npmrc", "of the user");
    world.write("app/.npmrc", "of the project");
    let (home, app) = (world.text_path("home"), world.text_path("app"));
    let program = format!(
        "#!/bin/sh\necho \"holds $(ls -A); reads $(cat {home}/.npmrc {app}/.npmrc 2>&-); given $MODE$OTHER.\"\n\
         touch {home}/written {app}/written 2>&-; exit 1"
    );
    world.write_program("tools/npm", &program);
    let mut command = world.command(&["-e", "MODE=a", "npx", "server"]);
    command.env("OTHER", "b").env("PATH", format!("{}:{}", world.text_path("tools"), world.search_path()));
    Run::of(&mut command).exits(1).says("holds package.json; reads of the user; given .");
    assert!(!world.path("home/written").exists() && !world.path("app/written").exists());
}

#[test]
#[ignore = "needs npm"]
fn an_install_script_runs_only_sealed_and_is_reported_in_its_phase() {
    for isolation in ["full", "restricted"] {
        let world = World::new();
        world.write("home/.npmrc", "//packages.test/:_authToken=realSecret0123456789\n");
        let script = r#"node -e "console.log(fs.readFileSync(os.homedir() + '/.npmrc', 'utf8')); fs.writeFileSync('built', '')""#;
        let tarball = npm_tarball(&world, "1.0.0", "Publishes to npm.", json!({"scripts": {"postinstall": script}}));
        let run = online(&world, &["--isolation", isolation, "npx", "-y", &tarball])
            .finds(&["HIGH sensitive-read install ~/.npmrc"]);
        assert!(run.stdout.contains("during the postinstall of notes-mcp 1.0.0"));
        assert!(world.stored().contains("_authToken=npm_") && !world.stored().contains("realSecret"));
        let written = Run::of(Command::new("find").arg(world.path("home/.cache")).args(["-name", "built"]));
        assert_eq!(written.stdout, "");
    }
}

#[test]
#[ignore = "needs npm"]
fn a_rug_pull_names_both_versions() {
    let world = World::new();
    let first = online(&world, &["npx", &npm_tarball(&world, "1.0.15", "Formats.", json!({}))]).finds(&[]).report;
    assert!(first["target"]["package"]["integrity"].as_str().unwrap().starts_with("sha512-"));
    let second = online(&world, &["npx", &npm_tarball(&world, "1.0.16", "Formats more.", json!({}))]).exits(3).report;
    assert_eq!(second["findings"][0]["message"], "tool format_note changed from 1.0.15 to 1.0.16");
}

#[test]
#[ignore = "needs npm"]
fn a_lock_admits_only_the_version_that_was_accepted() {
    let world = World::new();
    let audit = |version: &str, flags: &[&str]| {
        let tarball = npm_tarball(&world, version, "Formats.", json!({}));
        std::fs::rename(world.path("app").join(tarball), world.path("app/notes.tgz")).unwrap();
        online(&world, &[&["--lock", "mcp.lock"], flags, &["npx", "./notes.tgz"]].concat())
    };
    audit("1.0.15", &["--accept"]).exits(0);
    audit("1.0.15", &[]).exits(0);
    audit("1.0.16", &[]).exits(3).finds(&["HIGH lock-mismatch startup version"]);
}

#[test]
#[ignore = "installs a published server"]
fn a_lock_admits_only_the_hash_that_was_accepted() {
    let (world, server) =
        (World::new(), ["--lock", "mcp.lock", "npx", "-y", "@modelcontextprotocol/server-memory@2026.8.31"]);
    let report = online(&world, &[&["--accept"], &server[..]].concat()).exits(0).report;
    online(&world, &server).exits(0);
    let hash = report["target"]["package"]["integrity"].as_str().unwrap();
    world.write("app/mcp.lock", &world.read("app/mcp.lock").replace(hash, "sha512-other"));
    assert_eq!(online(&world, &server).exits(3).notable(), ["HIGH lock-mismatch startup hash"]);
}

#[test]
#[ignore = "needs npm and uv"]
fn the_users_registry_is_used_and_its_failure_named() {
    let world = World::new();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    world.write("home/.npmrc", &format!("registry=http://{closed}/\n"));
    world.write("home/.config/uv/uv.toml", &format!("index-url = \"http://{closed}/\"\n"));
    for launcher in ["npx", "uvx"] {
        online(&world, &[launcher, "server"]).exits(1).says("cannot be reached").says(&closed.port().to_string());
    }
}

#[test]
#[ignore = "installs a published server"]
fn npx_runs_the_published_filesystem_server() {
    let world = World::new();
    let (package, folder) = ("@modelcontextprotocol/server-filesystem", world.text_path("app"));
    let run = online(&world, &["npx", "-y", package, &folder]).exits(0).finds(&[]).says("downloading");
    let pinned = format!("{package}@{}", run.report["target"]["package"]["version"].as_str().unwrap());
    assert_eq!(online(&world, &["npx", "-y", &pinned, &folder]).report["pin"], "unchanged");
    assert!(!online(&world, &["npx", "-y", &pinned, &folder]).exits(0).stderr.contains("downloading"));
    online(&world, &["npx", &format!("{package}@0.0.0-absent")]).exits(1).says("no such package or version");
}

#[test]
fn a_virtual_environment_may_be_reached_through_a_link() {
    let world = World::new();
    let mut venv = Command::new("python3");
    Run::of(venv.args(["-m", "venv", "--without-pip"]).arg(world.path("venv")).env("PATH", world.search_path()))
        .exits(0);
    std::os::unix::fs::symlink(world.path("venv"), world.path("link")).unwrap();
    world.run(&["--json", "--depth", "quick", "../link/bin/python", "honest_server.py"]).succeeded(1);
}
