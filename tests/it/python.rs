//! `uvx`, `uv run` and `pipx run`. The tests that need uv run under `scripts/test --all`.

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
#[ignore = "needs uv"]
fn uv_run_starts_a_project_without_building_it() {
    let world = World::new();
    let project =
        "[project]\nname = 'notes'\nversion = '1'\ndependencies = ['six']\nscripts.notes = 'notes.main:main'\n";
    world.write("project/pyproject.toml", project);
    world.write(
        "project/src/notes/main.py",
        &world.read("app/honest_server.py").replace("import json", "import json, six"),
    );
    for start in ["notes", "src/notes/main.py"] {
        online(&world, &["uv", "--directory", "../project", "run", start]).succeeded(1).finds(&[]);
    }
    assert!(!world.path("project/.venv").exists());
}
