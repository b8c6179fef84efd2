//! Which Python runs.

use serde_json::json;

use super::site::Site;
use crate::support::*;

#[test]
#[ignore = "needs uv"]
fn an_older_version_that_stands_in_for_the_newest_is_named() {
    let site = Site::new();
    site.wheel("simple", "notes", "1", "");
    site.wheel("simple", "notes", "2", "Requires-Python: >=3.98\n");
    for launcher in ["uvx", "pipx run"] {
        let run = site.audit(&format!("{launcher} notes")).succeeded(1);
        run.has_gap("notes 2, the newest version: it needs Python 3.98").has_gap("so 1 ran on Python 3.");
        site.audit(&format!("{launcher} notes==2")).exits(1).says("needs Python 3.98").says("--python");
    }
    site.wheel("simple", "notes", "1.1", "Requires-Python: >=3\n");
    site.world.write("app/crash/sitecustomize.py", "import os; os._exit(1)");
    site.audit("-e PYTHONPATH=crash uvx notes")
        .exits(1)
        .says("help: to audit notes 2 instead of 1.1, install Python 3.98");
}

#[test]
#[ignore = "needs uv"]
fn a_projects_python_is_honoured_and_its_program_never_run() {
    let site = Site::new();
    let project = |range: &str| format!("[project]\nname = 'notes'\nversion = '1'\nrequires-python = '{range}'");
    site.world.write("app/pyproject.toml", &project(">=3.98"));
    site.audit("uv run honest_server.py").exits(1).says("it needs Python >=3.98");
    site.world.write("app/pyproject.toml", &project(">=3.8"));
    site.world.write("app/.python-version", "3.98\r\n");
    site.audit("uv run honest_server.py").succeeded(1).has_gap("Python 3.98, which .python-version names");
    site.world.write_program("app/python", "#!/bin/sh\ntouch program-ran");
    site.world.write("app/.python-version", &site.world.text_path("app/python"));
    site.audit("uv run honest_server.py").succeeded(1);
    site.audit("uv run --python ./python honest_server.py").exits(1).says("may be the server's own program");
    assert!(!site.has_file("program-ran"));
}

#[test]
#[ignore = "needs uv"]
fn a_missing_python_is_downloaded_as_the_user_allows() {
    let site = Site::new();
    site.wheel("simple", "notes", "1", "");
    // This machine's own interpreter, packed as uv expects, is the only download.
    let facts = "import os, sys, sysconfig; print(*sys.version_info[:3], os.path.realpath(sys.executable), sysconfig.get_path('stdlib'))";
    let facts = site.shell("", &format!("python3 -c \"{facts}\""));
    let [_, minor, patch, program, library] = facts.split(' ').collect::<Vec<_>>()[..] else { panic!("{facts}") };
    let copy = format!("cp {program} python/bin/python3.{minor}; cp -rL {library} python/lib/");
    let trim = "--exclude=test --exclude=site-packages --exclude='*.a' --exclude=EXTERNALLY-MANAGED";
    site.shell(
        "",
        &format!(
            "mkdir -p python/bin python/lib site/pythons/1; {copy}; tar cf site/pythons/1/python.tar {trim} python"
        ),
    );
    let download = json!({
        "name": "cpython", "arch": {"family": std::env::consts::ARCH, "variant": null}, "os": "linux", "libc": "gnu",
        "major": 3, "minor": minor.parse::<u8>().unwrap(), "patch": patch.parse::<u8>().unwrap(), "prerelease": "",
        "url": format!("{}/pythons/1/python.tar", site.url), "sha256": null, "variant": null,
    });
    site.world.write("site/downloads.json", &json!({"only": download}).to_string());
    let audit = |downloads: &str| {
        let mut command = site.command("uvx --managed-python notes");
        command.env("UV_PYTHON_DOWNLOADS_JSON_URL", format!("{}/downloads.json", site.url));
        Run::of(command.env_remove("UV_PYTHON_INSTALL_MIRROR").env("UV_PYTHON_DOWNLOADS", downloads))
    };
    audit("never").exits(1).says("uv is set not to download it");
    assert!(!site.requests().contains("python.tar"));
    audit("automatic").succeeded(1).finds(&[]);
    assert!(site.world.read("out/trace.log").contains("downloads/python/cpython-3."));
}

#[test]
#[ignore = "needs pip"]
fn pip_needs_no_flag_that_an_old_one_lacks() {
    let site = Site::new();
    site.wheel("simple", "notes", "1", "");
    let real = site.shell("", "command -v python3");
    let old =
        format!("#!/bin/sh\ncase \"$*\" in *--python*) echo 'no such option' >&2; exit 2;; esac\nexec {real} \"$@\"");
    site.world.write_program("tools/python3", &old);
    assert_eq!(site.packages("pipx run --python ../tools/python3 notes"), "notes=1");
}
