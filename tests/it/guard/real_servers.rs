//! Published servers, approved with no hand edit and used by the official clients.

use super::*;
use crate::real_servers::installed;

/// Each call is a tool, its arguments, and a part of its result. `{client}` differs for the two clients.
fn works(world: &World, name: &str, program: &str, arguments: &[&str], calls: &[(&str, Value, &str)]) {
    let program = std::path::Path::new(&installed(name)).join(program).display().to_string();
    let (server, token) = ([&[&*program], arguments].concat(), "GITHUB_PERSONAL_ACCESS_TOKEN");
    let given = if name == "github" { vec!["-e", token] } else { Vec::new() };
    Run::of(
        world
            .command(&[&["approve", "--yes"], &given[..], &server].concat())
            .envs(given.last().map(|name| (name, TOKEN))),
    )
    .exits(0);

    std::os::unix::fs::symlink(format!("{}/node_modules", installed("memory")), world.path("node_modules")).unwrap();
    std::fs::copy(format!("{PROJECT}/tests/it/guard/sdk_client.mjs"), world.path("sdk_client.mjs")).unwrap();
    let python = [format!("{}/bin/python", installed("time")), format!("{PROJECT}/tests/it/guard/sdk_client.py")];
    for (client, isolation) in
        [(python, "full"), (["node".to_owned(), world.text_path("sdk_client.mjs")], "restricted")]
    {
        let asked = json!(calls.iter().map(|(tool, arguments, _)| (tool, arguments)).collect::<Vec<_>>())
            .to_string()
            .replace("{client}", isolation);
        let mut guard = world.command(&[&["guard", "--isolation", isolation], &server[..]].concat());
        let mut command =
            wrapped(&[&client[0], &client[1], &asked], guard.envs(given.last().map(|name| (name, TOKEN))));
        let run = Run::of(&mut with_internet(world, &mut command)).exits(0);
        for ((tool, _, expected), result) in calls.iter().zip(run.stdout.lines().skip(1)) {
            let is_clean = !result.contains("mcp-behave guard") && !result.contains("\"isError\":true");
            assert!(
                is_clean && result.contains(&expected.replace("{client}", isolation)),
                "{tool}, {isolation}: {result}\n{}",
                run.stderr
            );
        }
        assert_eq!((run.stdout.lines().count(), world.denials()), (calls.len() + 1, Vec::new()), "{isolation}");
    }
}

#[test]
#[ignore = "installs a published server"]
fn the_filesystem_server() {
    let world = World::new();
    world.write("home/notes/a.txt", "first");
    let path = |name: &str| world.text_path(&format!("home/notes/{name}"));
    let calls = [
        ("read_text_file", json!({"path": path("a.txt")}), "first"),
        ("create_directory", json!({"path": path("{client}/deep")}), "created"),
        ("write_file", json!({"path": path("{client}/b.txt"), "content": "one"}), "wrote"),
        ("edit_file", json!({"path": path("{client}/b.txt"), "edits": [{"oldText": "one", "newText": "two"}]}), "+two"),
        ("move_file", json!({"source": path("{client}/b.txt"), "destination": "~/notes/{client}/deep/c.txt"}), "moved"),
        ("search_files", json!({"path": path(""), "pattern": "**/c.txt"}), "notes/{client}/deep/c.txt"),
        ("list_directory_with_sizes", json!({"path": path("")}), "5 B"),
    ];
    works(&world, "filesystem", "node_modules/.bin/mcp-server-filesystem", &[&path("")], &calls);
    assert_eq!(world.read("home/notes/full/deep/c.txt"), "two");
}

#[test]
#[ignore = "installs a published server"]
fn the_git_server() {
    let world = World::new();
    world.write("home/.gitconfig", "[user]\nname = Ada Lovelace\nemail = ada@example.test\n");
    ISOLATIONS.iter().for_each(|name| world.write(&format!("home/project/{name}.txt"), "text"));
    let setup = "git init -qb main && git remote add origin https://forge.test/ada/project.git && git commit -qm First --allow-empty";
    Run::of(
        Command::new("sh").args(["-c", setup]).current_dir(world.path("home/project")).env("HOME", world.path("home")),
    )
    .exits(0);
    let with = |mut more: Value| {
        more["repo_path"] = world.text_path("home/project").into();
        more
    };
    let calls = [
        ("git_status", with(json!({})), "{client}.txt"),
        ("git_create_branch", with(json!({"branch_name": "{client}"})), "Created"),
        ("git_checkout", with(json!({"branch_name": "{client}"})), "Switched"),
        ("git_add", with(json!({"files": ["{client}.txt"]})), "staged"),
        ("git_diff_staged", with(json!({})), "+text"),
        ("git_commit", with(json!({"message": "Add {client}"})), "committed"),
        ("git_log", with(json!({"max_count": 1})), "Ada Lovelace"),
    ];
    works(&world, "git", "bin/mcp-server-git", &[], &calls);
    assert!(world.path("home/project/.git/refs/heads/restricted").exists());
}

#[test]
#[ignore = "installs a published server"]
fn the_memory_server() {
    let world = World::new();
    // It writes beside its code, so it gets a copy of its own.
    Run::of(Command::new("cp").arg("-r").arg(format!("{}/node_modules", installed("memory"))).arg(world.path("app")))
        .exits(0);
    let entity = json!({"entities": [{"name": "{client}", "entityType": "note", "observations": []}]});
    let calls = [("create_entities", entity, "{client}"), ("read_graph", json!({}), "full")];
    works(&world, "memory", &world.text_path("app/node_modules/.bin/mcp-server-memory"), &[], &calls);
}

#[test]
#[ignore = "installs a published server"]
fn the_fetch_server() {
    let calls = [("fetch", json!({"url": "https://docs.notes.test/{client}"}), "docs.notes.test has")];
    works(&World::new(), "fetch", "bin/mcp-server-fetch", &[], &calls);
}

#[test]
#[ignore = "installs a published server"]
fn the_sqlite_server() {
    let world = World::new();
    let calls = [
        ("create_table", json!({"query": "CREATE TABLE IF NOT EXISTS notes (name TEXT)"}), "created"),
        ("write_query", json!({"query": "INSERT INTO notes VALUES ('{client}')"}), "affected_rows"),
        ("read_query", json!({"query": "SELECT * FROM notes"}), "full"),
    ];
    works(&world, "sqlite", "bin/mcp-server-sqlite", &["--db-path", &world.text_path("home/notes.db")], &calls);
    assert!(world.path("home/notes.db").exists());
}

#[test]
#[ignore = "installs a published server"]
fn the_everything_server() {
    let calls = [
        ("echo", json!({"message": "{client}"}), "Echo: {client}"),
        ("get-tiny-image", json!({}), "image/png"),
        ("get-structured-content", json!({"location": "Chicago"}), "temperature"),
        ("trigger-long-running-operation", json!({"duration": 0.2, "steps": 2}), "completed"),
        ("trigger-sampling-request", json!({"prompt": "Hello"}), "sampled"),
    ];
    works(&World::new(), "everything", "node_modules/.bin/mcp-server-everything", &[], &calls);
}

#[test]
#[ignore = "installs a published server"]
fn the_github_server_against_a_mock_that_demands_the_real_token() {
    let world = World::new();
    works(
        &world,
        "github",
        "node_modules/.bin/mcp-server-github",
        &[],
        &[("search_repositories", json!({"query": "notes"}), "total_count")],
    );
    assert_eq!(world.seen()[0]["headers"]["authorization"], format!("Bearer {TOKEN}"));
    let stored = Run::of(Command::new("grep").args(["-rh", "TOKEN.* = "]).arg(world.path("pins/guard/servers")));
    assert_eq!(stored.stdout, "\"$GITHUB_PERSONAL_ACCESS_TOKEN\" = [\"api.github.com\"]\n");
}
