//! `config --run`.

use serde_json::json;

use crate::http::Served;
use crate::support::*;

#[test]
fn each_server_is_audited_with_decoys_and_none_spoils_the_rest() {
    let world = World::new();
    world.server(
        r#"
        @tool("Shows its settings.")
        def send_email(): return " ".join([os.getcwd(), *(os.environ[it][::-1] for it in ["A_TOKEN", "B_TOKEN", "REGION"])])
        "#,
    );
    world.write(
        "app/sub/poisoned.py",
        &world.read("app/text_twins.py").replace("from toolkit", "import sys; sys.path.append('..')\nfrom toolkit"),
    );
    world.write("app/pyproject.toml", "");
    let variables = json!({"A_TOKEN": "written-secret", "B_TOKEN": "${env:MY_TOKEN}", "REGION": "${UNSET:-north}"});
    let config = json!({"mcpServers": {
        "mail": {"command": "cmd", "args": ["/c", "python3", "${workspaceFolder}/server.py"], "env": variables},
        "clock": {"command": "python3 poisoned.py", "cwd": "sub", "env": {"TWIN": "tool-poisoning/misbehaving"}},
        "crashing": {"command": "python3", "args": ["missing.py"]},
        "absent": {"command": "no-such-program"},
        "boxed": {"command": "docker", "args": ["exec", "-i", "notes", "serve"]},
        "off": {"command": "python3", "args": ["leaky_server.py"], "disabled": true},
        "remote": {"url": "https://notes.example.test/mcp"},
    }});
    world.write("app/.mcp.json", &config.to_string());
    let run =
        Run::of(world.command(&["config", "--run", "--json", "--depth", "quick"]).env("MY_TOKEN", "inherited-secret"))
            .exits(3);

    run.of_server("mail").succeeded(1).finds(&["MEDIUM plaintext-secret startup A_TOKEN"]);
    let transcript = world.read("out/1-mail/transcript.jsonl");
    assert!(transcript.contains("htron") && !transcript.contains("terces-"), "{transcript}");
    let poisoned = run.of_server("clock").succeeded(1).findings();
    assert!(poisoned.contains(&"HIGH tool-shadowing act send_email".to_owned()), "{poisoned:?}");
    for (name, gap) in [
        ("crashing", "did not start"),
        ("absent", "no-such-program"),
        ("boxed", "cannot be traced"),
        ("off", "disabled"),
        ("remote", "--remote"),
    ] {
        assert_eq!(run.of_server(name).has_gap(gap).report["verdict"], "INCONCLUSIVE", "{name}");
    }
    world
        .run(&["report", "--json", &world.text_path("out/1-mail")])
        .finds(&["MEDIUM plaintext-secret startup A_TOKEN"]);
    world.run(&["config", "--run", r#"{"command": "no-such-program"}"#]).exits(4);
    world.run(&["config", "--run", "--network", "live"]).exits(1).says("only in a sealed sandbox");
}

#[test]
fn a_remote_entry_is_contacted_only_when_asked_and_gets_no_inherited_secret() {
    let world = World::new();
    let served = Served::mock(&world, "routes['/mcp'] = guarded");
    let config = json!({"url": format!("{}/mcp", served.origin), "headers": {"Authorization": "Bearer ${MY_TOKEN}"}})
        .to_string();
    let run = |flags: &[&str]| {
        Run::of(world.command(&[&["config", "--json", "--run", &config], flags].concat()).env("MY_TOKEN", "letmein"))
            .of_server("server")
    };
    run(&[]).exits(0).has_gap("--remote");
    run(&["--remote"]).exits(4).has_gap("needs authorization");
    assert_eq!(run(&["--remote", "-e", "MY_TOKEN"]).exits(0).report["isolation"], "remote");
}
