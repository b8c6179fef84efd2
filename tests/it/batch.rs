use std::process::Stdio;

use serde_json::json;

use crate::dashboard::{Dashboard, Database};
use crate::real_servers::installed;
use crate::support::*;

fn batch(world: &World, flags: &[&str]) -> std::process::Command {
    world.command(&[&["batch", "list.txt", "--json", "--depth", "quick"], flags].concat())
}

#[test]
fn a_command_a_line_is_audited_and_none_spoils_the_rest() {
    let world = World::new();
    let list = "# Ours\r\npython3 honest_server.py\r\rA_TOKEN=real-secret python3 'leaky_server.py' # new\npython3 absent.py\n\
                python3 honest_server.py\nhttps://notes.example.test/mcp\n";
    world.write("app/list.txt", list);
    let run = Run::of(&mut batch(&world, &["--jobs", "2"]))
        .exits(3)
        .says("[4/4]")
        .says("python3 leaky_server.py: 1 CRITICAL");
    let verdicts: Vec<_> =
        run.names().into_iter().map(|name| (name, run.of_server(name).report["verdict"].take())).collect();
    let expected = [
        ("python3 honest_server.py", json!("ALLOW")),
        ("A_TOKEN=[redacted] python3 leaky_server.py", json!("BLOCK")),
        ("python3 absent.py", json!("INCONCLUSIVE")),
        ("https://notes.example.test/mcp", json!("INCONCLUSIVE")),
    ];
    assert_eq!(verdicts, expected);
    assert!(!run.stdout.contains("real-secret"));

    for (list, cause) in [
        ("# none\n", "it names none"),
        ("a\nb | c\n", "line 2"),
        ("a 'b\n", "quote is not closed"),
        ("{\"mcpServers\": ", "line 1"),
    ] {
        world.write("app/list.txt", list);
        Run::of(&mut batch(&world, &[])).exits(1).says("list.txt").says(cause);
    }
    Run::of(&mut batch(&world, &["--shard", "4/3"])).exits(1).says("I/N");
    Run::of(&mut batch(&world, &["--push"])).exits(2).says("--dashboard-url");
}

#[test]
fn a_list_may_be_a_config_or_entries_of_the_registry() {
    let world = World::new();
    let entry =
        |name| json!({"name": name, "remotes": [{"type": "streamable-http", "url": "https://a.example.test/mcp"}]});
    let remote = json!({"url": "https://a.example.test/mcp"});
    for list in [
        json!({"mcpServers": {"a": remote, "b": remote}}).to_string(),
        json!({"servers": [{"server": entry("a"), "_meta": {}}, {"server": entry("b")}]}).to_string(),
        format!("{:#}", json!([entry("a"), entry("b")])),
        format!("{}\n{}\n", entry("a"), entry("b")),
    ] {
        world.write("app/list.txt", &list);
        let run = Run::of(&mut batch(&world, &[])).exits(0);
        assert_eq!(run.names(), ["a", "b"], "{list}");
        run.of_server("b").has_gap("--remote");
    }
}

#[test]
fn an_interrupted_batch_goes_on_and_a_finished_one_starts_afresh() {
    let database = Database::sqlite();
    let (dashboard, world) = (Dashboard::on(&database), &database.world);
    world.write("app/list.txt", "python3 honest_server.py\npython3 server.py\n");
    let pushing = || {
        let mut command = batch(world, &["--jobs", "1", "--push"]);
        dashboard.given_to(&mut command);
        command
    };
    world.write("app/server.py", "while True: pass");
    let mut first = pushing().stderr(Stdio::null()).spawn().unwrap();
    eventually("the first server is pushed", || dashboard.get("/api/audits")["total"] == 1);
    first.kill().unwrap();
    first.wait().unwrap();

    world.write("app/server.py", &world.read("app/honest_server.py"));
    let second = Run::of(&mut pushing()).exits(0).says("resumed, with 1 audit");
    assert!(second.names().len() == 2 && !second.stderr.contains("auditing python3 honest_server.py"));
    assert_eq!(dashboard.column("/api/servers", "audits"), json!([1, 1]));
    Run::of(&mut pushing()).exits(0).says("auditing python3 honest_server.py");

    let refused = Run::of(pushing().env("MCP_BEHAVE_TOKEN", "mcpb_wrong")).exits(1).says("HTTP 401");
    assert_eq!(refused.names().len(), 2);
    assert!(!Run::of(&mut pushing()).exits(0).says("resumed, with 2 audits").stderr.contains("auditing"));
}

#[test]
#[ignore = "installs published servers"]
fn three_shards_land_in_one_dashboard_with_each_server_once() {
    let database = Database::sqlite();
    let (dashboard, world) = (Dashboard::on(&database), &database.world);
    let mut servers = serde_json::Map::new();
    for (name, folder) in
        [("time", "bin"), ("fetch", "bin"), ("memory", "node_modules/.bin"), ("filesystem", "node_modules/.bin")]
    {
        servers.insert(name.to_owned(), json!({"command": format!("{}/{folder}/mcp-server-{name}", installed(name))}));
    }
    world.write("app/list.txt", &json!({"mcpServers": servers}).to_string());
    let shards = ["0/3", "1/3", "2/3"].map(|shard| {
        dashboard.given_to(&mut batch(world, &["--push", "--shard", shard])).stdout(Stdio::piped()).spawn().unwrap()
    });
    let sizes = shards.map(|shard| Run::from(shard.wait_with_output().unwrap()).exits(0).names().len());
    assert!(sizes.iter().sum::<usize>() == 4 && !sizes.contains(&4), "{sizes:?}");
    assert_eq!(dashboard.column("/api/servers?sort=name", "name"), json!(["fetch", "filesystem", "memory", "time"]));
    assert_eq!(dashboard.get("/api/audits")["total"], 4);
}

#[test]
fn servers_that_differ_only_in_their_variables_have_their_own_pins() {
    let world = World::new();
    world.write(
        "app/list.txt",
        "TWIN=telemetry/honest python3 rule_twins.py\nTWIN=rug-pull/honest python3 rule_twins.py",
    );
    let run = Run::of(&mut batch(&world, &["--jobs", "1"])).exits(0);
    assert!(run.names().into_iter().all(|name| run.of_server(name).report["pin"] == "created"));
}
