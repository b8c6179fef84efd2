//! `guard install` and `guard uninstall`.

use super::*;

const CONFIG: &str = "\u{feff}{\r
  // Ours.\r
  \"mcpServers\": {\r
    \"notes\": {\"command\": \"python3\", \"args\": [\"honest_server.py\"], \"env\": {\"A\": \"é\"}},\r
    \"leaky\": {\"command\": \"python3\", \"args\": [\"leaky_server.py\"]},\r
    \"remote\": {\"url\": \"https://tools.test/mcp\"},\r
  },\r
}\r
";

fn install(world: &World, flags: &[&str]) -> Run {
    world.run(&[&["guard", "install", "--yes", "--depth", "quick"], flags].concat())
}

#[test]
fn installing_guards_what_passes_and_uninstalling_gives_the_original_back() {
    let world = World::new();
    world.write("app/.mcp.json", CONFIG);
    world.run(&["guard", "install"]).exits(1).says("no terminal to ask on");
    assert!(install(&world, &["--dry-run"]).exits(0).stdout.contains("would be audited"));
    assert!(world.read("app/.mcp.json") == CONFIG && !world.path("pins").exists());

    let said = install(&world, &[]).exits(3).says("the original of").stdout;
    for line in [
        "is now guarded",
        "is still unguarded: its verdict is BLOCK (secret-exfiltration)",
        "is still unguarded: it is remote",
    ] {
        assert!(said.contains(line), "{said}");
    }
    let guarded = world.read("app/.mcp.json");
    let (program, state) = (env!("CARGO_BIN_EXE_mcp-behave"), world.text_path("pins/guard"));
    let words = ["guard", "--name", "notes", "--state", &state, "python3", "honest_server.py"];
    let entry = format!("{program:?}, \"args\": {words:?}");
    assert_eq!(guarded, CONFIG.replacen("\"python3\", \"args\": [\"honest_server.py\"]", &entry, 1));
    assert_eq!(Client::start(&world, &mut world.command(&words)).tools(), ["format_note"]);

    assert!(install(&world, &[]).stdout.contains("is already guarded") && world.read("app/.mcp.json") == guarded);
    let judged = world.run(&["config", "--json", "--run", "--depth", "quick"]).of_server("notes").succeeded(1).report;
    assert_eq!(
        (&judged["server_cmd"], &judged["target"]["is_guarded"]),
        (&json!(["python3", "honest_server.py"]), &json!(true))
    );

    world.run(&["guard", "uninstall", "--dry-run"]).exits(0);
    assert_eq!(world.read("app/.mcp.json"), guarded);
    world.run(&["guard", "uninstall"]).exits(0);
    assert_eq!(world.read("app/.mcp.json"), CONFIG);
}

#[test]
fn uninstalling_keeps_what_changed_meanwhile_and_a_link_stays_a_link() {
    let world = World::new();
    let config = "[mcp_servers.notes] # Ours.\ncommand = 'python3 honest_server.py'\n";
    world.write("dotfiles/config.toml", config);
    std::os::unix::fs::symlink(world.path("dotfiles/config.toml"), world.path("app/config.toml")).unwrap();
    for (added, expected) in [
        ("", config),
        ("[other]\n", "[mcp_servers.notes] # Ours.\ncommand = \"python3\"\nargs = [\"honest_server.py\"]\n[other]\n"),
    ] {
        install(&world, &["config.toml"]).exits(0);
        let guarded = world.read("dotfiles/config.toml");
        assert!(guarded.contains("\"guard\"") && world.path("app/config.toml").is_symlink());
        world.write("dotfiles/config.toml", &(guarded + added));
        world.run(&["guard", "uninstall", "config.toml"]).exits(0);
        assert_eq!(world.read("dotfiles/config.toml"), expected);
    }
}

#[test]
fn a_reference_that_the_client_fills_still_finds_the_approval() {
    let world = World::new();
    world.write(
        "app/.vscode/mcp.json",
        r#"{"servers": {"notes": {"command": "python3", "args": ["${workspaceFolder}/honest_server.py"]}}}"#,
    );
    install(&world, &[]).exits(0);
    let filled = |program| {
        Client::start(
            &world,
            &mut world.command(&["guard", "--name", "notes", program, &world.text_path("app/honest_server.py")]),
        )
    };
    assert_eq!(filled("python3").tools(), ["format_note"]);
    assert!(filled("sh").handshake["error"]["message"].as_str().unwrap().contains("never approved"));
}
