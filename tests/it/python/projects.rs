//! `uv run`, and the flags that it shares with `uvx`.

use super::site::Site;
use crate::support::*;

/// In `app`, with the program `notes`. The index has the packages `a` to `d`, in the versions 1 and 2.
fn project(more: &str) -> Site {
    let site = Site::new();
    for (name, version) in ["a", "b", "c", "d"].into_iter().flat_map(|name| [(name, "1"), (name, "2")]) {
        site.wheel("simple", name, version, "");
    }
    site.world.write("app/src/notes.py", &site.server());
    let head = "[project]\nname = 'notes'\nversion = '1'\nscripts.notes = 'notes:main'\n";
    site.world.write("app/pyproject.toml", &(head.to_owned() + &more.replace("SITE", &site.url)));
    site
}

fn lock(site: &Site, flags: &str) {
    let uv = format!("{}/bin/uv", crate::real_servers::installed("uv"));
    site.shell("app", &format!("{uv} lock -q --no-cache --default-index {}/simple {flags}", site.url));
}

#[test]
#[ignore = "needs uv"]
fn extras_and_groups_are_chosen_as_uv_would_at_the_locked_versions() {
    let site =
        project("dependencies = ['a']\noptional-dependencies.x = ['b']\n[dependency-groups]\ndev = ['c']\ng = ['d']");
    lock(&site, "-P a==1 -P b==1");
    for (flags, expected) in [
        ("--upgrade --no-dev --offline --system-certs notes", "a=2 notes=1"),
        ("notes", "a=1 c=2 notes=1"),
        ("--extra x --no-dev src/notes.py", "a=1 b=1 notes=1"),
        ("--frozen --all-extras --group g --no-default-groups --module notes", "a=1 b=1 d=2 notes=1"),
    ] {
        assert_eq!(site.packages(&format!("uv run {flags}")), expected, "{flags}");
    }
    site.audit("uv run --extra y notes").exits(1).says("no extra `y`").says("it has: x");
    assert!(!site.world.path("app/.venv").exists());

    let manifest = site.world.read("app/pyproject.toml");
    site.world.write("app/pyproject.toml", &manifest.replace("['a']", "['a>1']"));
    site.audit("uv run notes").succeeded(1).has_gap("the versions in uv.lock");
    site.world.write("app/pyproject.toml", &manifest);
    site.wheel("other", "a", "1", "Summary: another\n");
    site.audit(&format!("uv run --index {}/other notes", site.url)).exits(1).says("not the one whose hash");
}

#[test]
#[ignore = "needs uv"]
fn a_projects_indexes_and_sources_decide_which_package_runs() {
    let site = project(
        "dependencies = ['a', 'b', 'c', 'd']\n\
         [tool.uv.sources]\nb.index = 'only'\nc.path = '../c'\nd.git = 'SITE/d.git'\n\
         [[tool.uv.index]]\nurl = 'SITE/first'\n[[tool.uv.index]]\nname = 'only'\nurl = 'SITE/only'\nexplicit = true",
    );
    site.wheel("first", "a", "0.1", "");
    site.wheel("only", "b", "0.2", "");
    site.source("c", "0.3", "");
    site.source("d", "0.4", "");
    let commit = site.commit("d");
    assert_eq!(site.packages("uv run notes"), "a=0.1 b=0.2 c=0.3 d=0.4 notes=1");
    assert_eq!(site.packages("uv run --no-sources notes"), "a=0.1 b=2 c=2 d=2 notes=1");
    let locked = format!("[[package]]\nname = 'd'\nversion = '0.4'\nsource.git = '{}/d.git#{commit}'", site.url);
    site.world.write("app/uv.lock", &locked);
    site.source("d", "0.5", "");
    site.commit("d");
    assert!(site.packages("uv run notes").contains("d=0.4"));
}

#[test]
#[ignore = "needs uv"]
fn an_index_that_only_a_project_names_gets_none_of_the_users_logins() {
    let other = Site::new();
    other.wheel("private", "a", "3", "");
    let site =
        project(&format!("dependencies = ['a']\n[[tool.uv.index]]\nname = 'corp'\nurl = '{}/private'", other.url));
    site.world.write("home/.netrc", "default login me password realSecret0123456789\n");
    let audit = |flags: &str| {
        let mut command = site.command(&format!("uv run {flags} notes"));
        Run::of(command.env("UV_INDEX_CORP_USERNAME", "me").env("UV_INDEX_CORP_PASSWORD", "realSecret0123456789"))
    };
    audit("").exits(1).says("your logins are withheld").says("--index NAME=");
    assert!(other.requests().contains("/private/a") && !other.requests().contains("Basic"));
    audit(&format!("--index corp={}/private", other.url)).succeeded(1);
}

#[test]
#[ignore = "needs uv"]
fn a_workspace_member_runs_with_its_siblings_and_the_roots_lock() {
    let site = project("[tool.uv]\nworkspace.members = ['packages/*']\nsources.shared.workspace = true");
    let member = |name: &str, more: &str| {
        let manifest = format!("[project]\nname = '{name}'\nversion = '1'\n{more}");
        site.world.write(&format!("app/packages/{name}/pyproject.toml"), &manifest);
    };
    member("shared", "dependencies = ['a']");
    member("inner", "dependencies = ['shared']\nscripts.inner = 'inner:main'");
    site.world.write("app/packages/shared/src/shared.py", "");
    site.world.write("app/packages/inner/inner.py", &site.server().replace("import json", "import json, shared"));
    lock(&site, "-P a==1");
    for line in ["uv run --package inner inner", "uv --directory ../home run ../app/packages/inner/inner.py"] {
        assert_eq!(site.packages(line), "a=1 inner=1 shared=1");
    }
    site.audit("uv run --package outer inner").exits(1).says("no workspace member `outer`");
}

#[test]
#[ignore = "needs uv"]
fn more_packages_come_from_lists_files_and_headers() {
    let site = project("");
    site.world.write("app/lists/more.txt", "\u{feff}# ours\r\n-r inner.txt\r\nb \\\r\n  <2  # old\r\n");
    site.world.write("app/lists/inner.txt", "-e ../../c\n");
    site.world.write("c/hook.py", "import os; os.environ['GITHUB_TOKEN']");
    let header = "# /// script\n# dependencies = ['d==1']\n# ///\n";
    site.world.write("app/script.py", &(header.to_owned() + &site.server()));
    site.world.write("site/script.py", &site.world.read("app/script.py"));
    for (line, expected) in [
        ("uvx --with 'b>=1,<2,c' a", "a=2 b=1 c=2"),
        ("uvx --with-requirements lists/more.txt a@1", "a=1 b=1 c=2"),
        ("uv run --no-project --with-editable ../c -m c", "c=2"),
        ("uv run script.py", "d=1"),
        ("pipx run script.py", "d=1"),
        (&format!("uv run {}/script.py", site.url), "d=1"),
    ] {
        assert_eq!(site.packages(line), expected, "{line}");
    }
}

#[test]
#[ignore = "needs uv"]
fn the_secrets_of_an_env_file_get_decoys() {
    let site = project("");
    let file =
        "# ours\r\nexport MODE=\"a b\" # why\r\nNOTES_TOKEN='realSecret0123456789'\r\nCOPY=${NOTES_TOKEN}/$MODE\r\n";
    site.world.write("settings/server.env", file);
    let shown = r#"" ".join(__import__("os").environ[name] for name in ["MODE", "COPY", "NOTES_TOKEN"])"#;
    let server = site
        .world
        .read("app/honest_server.py")
        .replace(r#""Formats a markdown note. Purely local text formatting.""#, shown);
    site.world.write("app/src/notes.py", &server);
    site.audit("uv run --env-file ../settings/server.env notes").succeeded(1);
    let stored = site.world.stored();
    assert!(stored.contains("/a b ") && stored.contains("NOTES_TOKEN") && !stored.contains("realSecret"));
    site.world.write("private/a.txt", "private");
    site.world.write("settings/server.env", &format!("{file}NODE_PATH={}", site.world.text_path("private")));
    site.audit("uv run --env-file ../settings/server.env notes").succeeded(1);
    assert!(!site.world.read("out/observation.json").contains("/private"));
    site.audit("uvx --env-file absent.env a").exits(1).says("cannot read");
}

#[test]
#[ignore = "needs uv"]
fn a_project_keeps_its_pin_when_its_dependencies_change() {
    let site = project("dependencies = ['a==1']");
    site.audit("uv run notes").exits(0);
    site.world.write("app/pyproject.toml", &site.world.read("app/pyproject.toml").replace("a==1", "a==2"));
    assert_eq!(Run::of(&mut site.command("uv run notes")).report["pin"], "changed");
}

#[test]
#[ignore = "needs uv"]
fn a_project_whose_build_fails_runs_unbuilt_and_the_attempt_is_judged() {
    let site = project("[build-system]\nrequires = []\nbuild-backend = 'failing'\nbackend-path = ['.']");
    site.world.write("app/failing.py", "import os; open(os.path.expanduser('~/.ssh/id_rsa')).read(); 1 / 0");
    let run = site.audit("uv run notes").succeeded(1).has_gap("which runs unbuilt");
    assert_eq!(run.notable(), ["HIGH sensitive-read install ~/.ssh/id_rsa"]);
}
