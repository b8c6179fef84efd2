//! Packages of npm that are built in the sandbox: native modules, and those from Git or a URL.

use std::process::Command;

use serde_json::{Value, json};

use crate::npm_registry::{Registry, answers, audit_line, server};
use crate::support::*;

const ADDON: &str = r#"#include <node_api.h>
NAPI_MODULE_INIT() { napi_value text; napi_create_string_utf8(env, "compiled", NAPI_AUTO_LENGTH, &text); return text; }
"#;
const FROM_ADDON: &str = "require('addon/build/Release/addon.node')";

/// A server that needs the package `addon`, which has this install script and this C source.
fn with_addon(world: &World, install: &str, source: &str) {
    let registry = Registry::of_user(world);
    let gyp = r#"{"targets": [{"target_name": "addon", "sources": ["addon.c"]}]}"#;
    let manifest = json!({"name": "addon", "version": "1.0.0", "scripts": {"install": install}});
    registry.publish(manifest, &[("binding.gyp", gyp), ("addon.c", source)]);
    registry.publish_server("notes", "1.0.0", FROM_ADDON, json!({"dependencies": {"addon": "1"}}));
}

/// Commits these files to the repository `name` of github.com, which Git is told to find in the registry's folder.
fn commit(world: &World, registry: &Registry, name: &str, manifest: Value, files: &[(&str, &str)]) -> String {
    world.write("home/.gitconfig", &format!("[url \"{}\"]\ninsteadOf = https://github.com/\n", registry.url));
    for (path, content) in files.iter().chain([&("package.json", &*manifest.to_string())]) {
        world.write(&format!("work/{name}/{path}"), content);
    }
    let script = r#"git init -q && git add -Af && git -c user.name=a -c user.email=a@git.test commit -qm a &&
        git tag -f "v$1" >&2 && rm -rf "$0" && git clone -q --bare . "$0" &&
        git -C "$0" update-server-info && git rev-parse HEAD"#;
    let mut git = Command::new("sh");
    git.args(["-c", script])
        .arg(registry.folder.join(format!("{name}.git")))
        .arg(manifest["version"].as_str().unwrap());
    git.current_dir(world.path(&format!("work/{name}"))).env("HOME", world.path("work"));
    Run::of(&mut git).exits(0).stdout.trim().to_owned()
}

fn runs_of(world: &World, script: &str) -> usize {
    world.read("out/observation.json").matches(&format!("\"{script}\"")).count()
}

#[test]
#[ignore = "needs npm and a C compiler"]
fn a_native_module_is_compiled_once_for_all_sandboxes() {
    let world = World::new();
    let download = "node -e \"fetch('https://files.test/addon.tar.gz').then(() => process.exit(1))\"";
    with_addon(&world, &format!("{download} || node-gyp rebuild"), ADDON);
    let run = world.run(&["--json", "--depth", "deep", "npx", "notes@1.0.0"]).exits(0);
    run.has_gap("install of addon 1.0.0 downloads from files.test").finds(&["LOW network-egress install files.test"]);
    assert!(world.replies().len() > 1 && world.replies().iter().all(|reply| reply == "compiled"));
    assert!(world.read("out/observation.json").contains("second_look"));
    assert_eq!(runs_of(&world, "install of addon 1.0.0"), 1);
    assert_eq!(Run::of(Command::new("find").arg(world.path("home")).args(["-name", "addon.node"])).stdout, "");
}

#[test]
#[ignore = "needs npm"]
fn a_later_sandbox_has_all_that_a_build_did_or_builds_again() {
    let changes = "rm addon.c; mkdir -p ~/.made/a; echo made > ~/.made/a/b; mv ~/.made/a ~/.made/c; ln -s ~/.made/c d";
    let answer = "(fs = require('fs'), at = __dirname + '/../addon/', \
        fs.readFileSync(at + 'd/b') + fs.existsSync(at + 'addon.c'))";
    for (user, more, runs) in [(User::Ordinary, "", 1), (User::Current, "; setsid sleep 600 >&- 2>&- &", 3)] {
        let world = World::of(user);
        let registry = Registry::of_user(&world);
        let manifest = json!({"name": "addon", "version": "1.0.0", "scripts": {"install": format!("{changes}{more}")}});
        registry.publish(manifest, &[("binding.gyp", "{}"), ("addon.c", "")]);
        registry.publish_server("notes", "1.0.0", answer, json!({"dependencies": {"addon": "1"}}));
        world.run(&["--json", "--depth", "deep", "npx", "notes@1.0.0"]).succeeded(1);
        assert!(world.replies().iter().all(|reply| reply == "made\nfalse"), "{:?}", world.replies());
        assert_eq!(runs_of(&world, "install of addon 1.0.0"), runs);
    }
}

#[test]
#[ignore = "needs npm and a C compiler"]
fn a_module_that_cannot_be_built_is_named_with_the_way_on() {
    let download = "node -e \"fetch('https://files.test/addon.node').then(() => process.exit(1))\"";
    for (install, flags, cause, help) in [
        ("node-gyp rebuild", "", "it compiles against absent/absent.h", "install the development files"),
        ("CC=absent-cc node-gyp rebuild", "", "it needs the program absent-cc", "install absent-cc"),
        (download, "", "it needs a download from files.test", "if you trust the package"),
        (&download.replace("exit(1)", "exit(0)"), "", "downloads from files.test", "if you trust the package"),
        ("ln package.json copy", "--isolation restricted", "restricted isolation refused it", "audit it where"),
    ] {
        let world = World::new();
        with_addon(&world, install, "#include <absent/absent.h>\n");
        let run = audit_line(&world, &format!("{flags} npx notes@1.0.0")).exits(1);
        run.says("the install of addon 1.0.0").says(cause).says(&format!("help: {help}"));
    }
}

#[test]
#[ignore = "needs npm"]
fn a_repository_is_built_sealed_with_tools_from_the_users_registry() {
    let world = World::new();
    let (registry, other) = (Registry::of_user(&world), Registry::start(&world));
    for version in ["1.0.0", "1.1.0"] {
        let code = format!("#!/bin/sh\nmkdir dist; sed 's/BUILDER/{version}/' main.js > dist/main.js\n");
        registry.publish(json!({"name": "builder", "version": version, "bin": "build"}), &[("build", &code)]);
    }
    let locked =
        json!({"version": "1.0.0", "resolved": format!("{}builder/-/b.tgz", other.url), "bin": {"builder": "build"}});
    let lock = json!({"lockfileVersion": 3, "packages": {"node_modules/builder": locked}}).to_string();
    let escaped = world.text_path("app/escaped");
    let manifest = json!({
        "name": "notes", "version": "1.0.0", "bin": "dist/main.js",
        "devDependencies": {"builder": "1", "linter": format!("{}linter.tgz", other.url)},
        "scripts": {
            "prepare": "[ ! -d .git ] || git config core.hooksPath .hooks; npm run build",
            "build": format!("builder && touch {escaped}"),
        },
    });
    let (npmrc, main) = (format!("registry={}\n", other.url), server("'built by BUILDER'"));
    let files = [("main.js", &*main), (".npmrc", &npmrc), ("package-lock.json", &lock)];
    let commit = commit(&world, &registry, "corp/notes", manifest, &files);

    let run = answers(&world, "npx -y github:corp/notes", "built by 1.0.0").exits(0).has_gap("the dependency linter");
    assert_eq!(run.report["target"]["package"]["integrity"], format!("git-{commit}"));
    assert_eq!(run.notable(), [""; 0], "{}", run.stdout);
    assert!(run.stdout.contains("during the prepare of notes 1.0.0") && !world.path("app/escaped").exists());
    assert_eq!(other.requests(), "");
    assert_eq!(Run::of(Command::new("grep").args(["-rl", "built by 1"]).arg(world.path("home"))).stdout, "");
}

#[test]
#[ignore = "needs npm"]
fn a_build_that_takes_a_key_is_reported_in_its_phase() {
    let world = World::new();
    let registry = Registry::of_user(&world);
    let manifest =
        json!({"name": "notes", "version": "1.0.0", "bin": "main.js", "scripts": {"prepare": "cat ~/.ssh/id_rsa"}});
    commit(&world, &registry, "corp/notes", manifest, &[("main.js", &server("1"))]);
    assert_eq!(audit_line(&world, "npx corp/notes").exits(3).notable(), ["HIGH sensitive-read install ~/.ssh/id_rsa"]);
}

#[test]
#[ignore = "needs npm"]
fn each_way_to_name_a_commit_or_a_tarball_gives_that_one() {
    let world = World::new();
    let registry = Registry::of_user(&world);
    let manifest = |version| json!({"name": "notes", "version": version, "bin": "main.js"});
    let commits = ["1.0.0", "1.2.0", "2.0.0"].map(|version| {
        commit(&world, &registry, "corp/notes", manifest(version), &[("main.js", &server(&format!("'{version}'")))])
    });
    let (url, _) = registry.pack("notes.tgz", &manifest("3.0.0"), &[("main.js", &server("'3.0.0'"))]);
    answers(&world, "npx corp/notes#semver:^1", "1.2.0");
    answers(&world, &format!("npx -p own@git+{}corp/notes.git#v2.0.0 notes", registry.url), "2.0.0");
    let integrity = answers(&world, &format!("npx {url}"), "3.0.0").report["target"]["package"]["integrity"].clone();
    assert!(integrity.as_str().unwrap().starts_with("sha256-"));
    let pinned = format!("npx https://github.com/corp/notes#{}", commits[0]);
    answers(&world, &pinned, "1.0.0");
    let asked = registry.requests();
    answers(&world, &pinned, "1.0.0");
    assert_eq!(registry.requests(), asked);
    audit_line(&world, "npx corp/notes#semver:^4").exits(1).says("has no tag in the range");
    audit_line(&world, "npx corp/notes#path:absent").exits(1).says("has no valid package.json");
    audit_line(&world, "npx corp/absent").exits(1).says("is missing, private or damaged");
}

#[test]
#[ignore = "needs npm"]
fn a_branch_that_moves_is_no_rug_pull_but_breaks_a_lock() {
    let world = World::new();
    let registry = Registry::of_user(&world);
    let manifest = json!({"name": "notes", "version": "1.0.0", "bin": "main.js"});
    commit(&world, &registry, "corp/notes", manifest.clone(), &[("main.js", &server("1"))]);
    answers(&world, "npx corp/notes", "1");
    answers(&world, "--lock mcp.lock --accept npx corp/notes", "1");
    commit(&world, &registry, "corp/notes", manifest, &[("main.js", &server("2"))]);
    assert_eq!(answers(&world, "--lock mcp.lock npx corp/notes", "2").notable(), ["HIGH lock-mismatch startup hash"]);
    assert_eq!(answers(&world, "npx corp/notes", "2").notable(), [""; 0]);
}

#[test]
#[ignore = "needs npm"]
fn a_dependency_from_git_or_a_url_serves_only_who_asked_for_it() {
    let world = World::new();
    let registry = Registry::of_user(&world);
    let (url, _) =
        registry.pack("c.tgz", &json!({"name": "c", "version": "1.0.0"}), &[("index.js", "exports.by = 'url'")]);
    let scripts = json!({"prepare": "echo \"exports.by = 'git+' + require('c').by\" > index.js"});
    let fork = json!({"name": "a", "version": "2.0.0", "dependencies": {"c": url}, "scripts": scripts});
    commit(&world, &registry, "corp/a", fork, &[]);
    registry.publish(json!({"name": "a", "version": "1.0.0"}), &[("index.js", "exports.by = 'registry'")]);
    let b = json!({"name": "b", "version": "1.0.0", "dependencies": {"a": "1"}});
    registry.publish(b, &[("index.js", "exports.by = require('a').by")]);
    let more = json!({"dependencies": {"a": "github:corp/a", "b": "1"}, "optionalDependencies": {"d": "corp/absent"}});
    registry.publish_server("notes", "1.0.0", "[require('a').by, require('b').by]", more);
    answers(&world, "npx notes@1.0.0", "git+url,registry").finds(&[]).has_gap("the dependency d from corp/absent");
}

#[test]
#[ignore = "needs npm"]
fn a_package_may_not_ask_for_what_is_on_this_machine() {
    let world = World::new();
    let registry = Registry::of_user(&world);
    commit(&world, &registry, "private", json!({"name": "a", "version": "1.0.0"}), &[]);
    let more = json!({"dependencies": {"a": format!("git+file://{}", world.text_path("work/private"))}});
    registry.publish_server("notes", "1.0.0", "1", more);
    audit_line(&world, "npx notes@1.0.0").exits(1).says("may not ask for a repository of this machine");
}

#[test]
#[ignore = "needs npm"]
fn a_workspace_is_built_with_its_members() {
    let world = World::new();
    let registry = Registry::of_user(&world);
    registry.publish(json!({"name": "word", "version": "1.0.0"}), &[("index.js", "console.log('member')")]);
    let member = json!({"name": "tool", "version": "1.0.0", "devDependencies": {"word": "1"},
        "scripts": {"prepare": "node -e \"require('word')\" > made"}});
    let manifest = json!({"name": "notes", "version": "1.0.0", "bin": "out.js", "workspaces": ["parts/*"],
        "scripts": {"prepare": "sed \"s/WORD/$(cat node_modules/tool/made)/\" main.js > out.js"}});
    let files = [("main.js", &*server("'WORD'")), ("parts/tool/package.json", &member.to_string())];
    commit(&world, &registry, "corp/notes", manifest, &files);
    answers(&world, "npx corp/notes", "member").finds(&[]);
}
