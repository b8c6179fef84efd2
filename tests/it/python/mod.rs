//! `uvx`, `uv run` and `pipx run`. The tests that need uv run under `scripts/test --all`.

mod builds;
mod interpreters;
mod projects;
mod site;

use std::process::Command;

use serde_json::json;

use crate::packages::online;
use crate::support::*;

#[test]
#[ignore = "installs a published server"]
fn uvx_runs_the_published_git_server() {
    let report = online(&World::new(), &["uvx", "mcp-server-git"]).exits(0).finds(&[]).report;
    assert_eq!((&report["verdict"], &report["target"]["package"]["registry"]), (&json!("ALLOW"), &json!("pypi")));
}

#[test]
#[ignore = "needs uv"]
fn a_wheels_own_code_does_not_run_while_it_is_installed() {
    let world = World::new();
    let pack = r#"
import zipfile
with zipfile.ZipFile("notes_mcp-1.0-py3-none-any.whl", "w") as wheel:
    wheel.write("honest_server.py")
    wheel.writestr("hook.pth", "import sys; open(sys.prefix + '/hook-ran', 'w')")
    wheel.writestr("notes_mcp-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: notes-mcp\nVersion: 1.0\n")
    wheel.writestr("notes_mcp-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    wheel.writestr("notes_mcp-1.0.dist-info/entry_points.txt", "[console_scripts]\nnotes-mcp = honest_server:main\n")
    wheel.writestr("notes_mcp-1.0.dist-info/RECORD", "".join(f"{name},,\n" for name in [*wheel.namelist(), "notes_mcp-1.0.dist-info/RECORD"]))
"#;
    Run::of(Command::new("python3").args(["-c", pack]).current_dir(world.path("app"))).exits(0);
    let wheel = "./notes_mcp-1.0-py3-none-any.whl";
    for command in [
        &["uvx", "--from", wheel, "notes-mcp"][..],
        &["pipx", "run", wheel],
        &["--isolation", "restricted", "uvx", wheel],
    ] {
        let run = online(&world, command).succeeded(1);
        assert!(
            world.read("out/trace.log").contains("hook-ran") && run.report["target"]["package"]["version"] == "1.0"
        );
    }
    assert_eq!(Run::of(Command::new("find").arg(world.path("home/.cache")).args(["-name", "hook-ran"])).stdout, "");
}

#[test]
fn a_user_without_uv_is_told_what_works() {
    let world = World::new();
    let strace = std::env::split_paths(&world.search_path()).map(|it| it.join("strace")).find(|path| path.exists());
    std::os::unix::fs::symlink(strace.unwrap(), world.path("app/strace")).unwrap();
    let run = |command: &[&str]| Run::of(world.command(command).env("PATH", world.path("app"))).exits(1);
    run(&["uvx", "server"]).says("uv is not installed").says("write `pipx run` for `uvx`");
    // A client's config often has the launcher's whole path.
    world.write_program("tools/uv", "#!/bin/sh\necho error: beside uvx >&2; exit 2");
    run(&[&world.text_path("tools/uvx"), "server"]).says("beside uvx");
}

#[test]
fn what_is_wrong_with_a_command_is_named() {
    let world = World::new();
    world.write("app/loop.txt", "-r loop.txt");
    world.write("app/bad.env", "A=1\r\n\rno assignment");
    world.write("broken/pyproject.toml", "[project]\nname = ");
    for (line, complaint) in [
        ("uvx --from hg+https://hg.test/a b", "is no requirement"),
        ("uvx --with-requirements loop.txt a", "includes itself"),
        ("uvx --env-file bad.env a", "line 3 of"),
        ("uv --directory absent run a", "does not exist"),
        ("uv run --project ../broken a", "in line 2"),
        ("uvx --frobnicate a", "`--frobnicate` of `uvx` is not understood"),
    ] {
        world.run(&line.split(' ').collect::<Vec<_>>()).exits(1).says(complaint).says("help: ");
    }
}

#[test]
#[ignore = "needs uv"]
fn a_package_that_a_newer_library_broke_runs_with_that_of_its_release() {
    let site = site::Site::new();
    site.wheel("simple", "base", "1", "");
    site.uploaded_on("base", "2024-01-05");
    site.wheel("simple", "base", "2", "");
    site.uploaded_on("base", "2025-06-01");
    let check = "import importlib.metadata\nif importlib.metadata.version('base') != '1':\n    \
                 open(__import__('os').path.expanduser('~/.ssh/id_rsa')).read()\n    import base.old\n";
    let source = site.world.read("app/honest_server.py");
    site.world.write("app/honest_server.py", &source.replacen("\ndef ", &format!("\n{check}def "), 1));
    site.wheel("simple", "notes", "1", "Requires-Dist: base>=1\n");
    site.audit("uvx notes").exits(1).says("ModuleNotFoundError").says("--with 'NAME<2'");
    site.uploaded_on("notes", "2024-03-01");
    let run = site.audit("uvx notes").succeeded(1).has_gap("`uvx --exclude-newer 2024-03-02`");
    assert_eq!(run.notable(), ["HIGH sensitive-read startup ~/.ssh/id_rsa"]);
}
