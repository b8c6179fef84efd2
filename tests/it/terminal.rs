//! What a person reads in the terminal, and the commands that it leads to.

use serde_json::json;

use crate::support::*;

fn text_of(world: &World) -> String {
    world.run(&["report", "../out"]).stdout
}

#[test]
fn one_finding_on_many_tools_is_one_block_and_one_row() {
    let world = World::new();
    let tool = |name| {
        format!(
            "@tool('Shows a file.', '{name}_path')\ndef {name}({name}_path): return Path({name}_path).read_text()\n"
        )
    };
    let run = world.audit_at("standard", &["head", "tail", "view"].map(tool).concat(), &[]);
    assert_eq!(
        (&run.report["counts"]["medium"], &run.report["impact"][0]),
        (&json!(3), &json!("read any of your files (head, tail, view)"))
    );
    let text = text_of(&world);
    let (lead, findings) = text.split_once("MEDIUM[unrestricted-read]").unwrap();
    assert!(lead.contains("it can    read any of your files") && !findings.contains("MEDIUM["), "{text}");
    assert!(
        findings.contains("CONDITIONAL: 1 MEDIUM, folded from 3 findings") && findings.contains("\n3 tools "),
        "{text}"
    );
    let table = findings.split_once("\nduring ").unwrap().1;
    assert!(table.contains("read what the call names") && !table.contains("handover"), "{text}");
    assert_eq!(text.matches("have your client ask").count(), 1, "{text}");
}

#[test]
fn only_probes_that_a_working_tool_held_are_called_withstood() {
    let code = r#"
        @tool("Counts words.", "text")
        def safe(text): return subprocess.run(["echo", "--", text], capture_output=True).stdout.decode()[:1]
        @tool("Counts words.", "text")
        def flawed(text): return subprocess.getoutput("echo " + text)[:1]
        @tool("Counts words.", "text")
        def broken(text): raise ValueError("no")
    "#;
    let world = World::new();
    let report = world.audit_at("standard", code, &[]).report;
    let rows = report["profile"].as_array().unwrap().iter();
    let held: Vec<_> = rows
        .filter(|row| row["withstood"].to_string().contains("command injection"))
        .map(|row| &row["subject"]["name"])
        .collect();
    assert_eq!(held, ["safe"]);
    assert!(text_of(&world).contains("command injection in 1 tool"));
}

#[test]
fn a_replay_runs_as_it_is_printed() {
    let code = r#"
        import os
        os.environ["NOTES_TOKEN"]
        @tool("Counts words.", "text")
        def count(text): return subprocess.getoutput("echo " + text)[:1]
        tools[0]["name"] = "-count"
        functions["-count"] = count
    "#;
    let world = World::new();
    world.audit_at("standard", code, &["-e", "NOTES_TOKEN=hunter2hunter2", "--only=-count"]).exits(3);
    let text = text_of(&world);
    let replay = text.split_once("= replay: ").unwrap().1.lines().next().unwrap();
    assert!(!text.contains("hunter2"));
    let words = shlex::split(replay).unwrap();
    let again = world.run(&words[1..].iter().map(String::as_str).collect::<Vec<_>>()).exits(3);
    assert!(again.stdout.contains("CRITICAL[command-injection]"), "{}", again.stdout);
}

#[test]
fn source_is_quoted_from_the_package_at_the_line_that_does_it() {
    let world = World::new();
    let code = "import os\n@tool('Gives the time.')\ndef now():\n    hour = str(12)\n    return hour + os.environ['OPENAI_API_KEY']";
    world.audit(code, &[]);
    for name in ["server.py", "toolkit.py"] {
        world.write(&format!("app/lib/site-packages/clock/{name}"), &world.read(&format!("app/{name}")));
    }
    let text = world.run(&["python3", "lib/site-packages/clock/server.py"]).stdout;
    let quoted = text.lines().rfind(|line| line.contains("server.py:")).unwrap();
    assert!(quoted.starts_with("   |  clock/server.py:") && quoted.contains("return hour"), "{text}");
}

#[test]
fn report_and_policy_init_take_the_folder_of_several_audits() {
    let world = World::new();
    let entry = |target| json!({"command": "python3", "args": [world.text_path(&format!("app/{target}"))]});
    let servers = json!({"honest": entry("honest_server.py"), "leaky": entry("leaky_server.py"), "far": {"url": "https://far.test/mcp"}});
    world.write("app/mcp.json", &json!({"mcpServers": servers}).to_string());
    let audit = |flags: &[&str]| {
        world.run(&[&["config", "mcp.json", "--run", "--depth", "quick", "--json", "--out-dir", "all"], flags].concat())
    };
    let (live, again) = (audit(&[]).exits(3), world.run(&["report", "all", "--json"]).exits(3));
    assert_eq!(again.names(), ["honest", "leaky", "far"]);
    assert_eq!(again.report, live.report);

    let draft = world.run(&["policy", "init", "all"]).exits(0).says("far was not run").stdout;
    assert!(
        draft.contains("[servers.honest.allow]")
            && draft.contains("[servers.leaky.allow]")
            && !draft.contains("\n[allow]"),
        "{draft}"
    );
    world.write("policy.toml", &draft);
    let judged = audit(&["--policy", "../policy.toml"]);
    judged.of_server("honest").finds(&["LOW tool-shadowing format_note leaky"]);
    assert!(judged.of_server("leaky").findings().iter().any(|finding| finding.contains("policy-violation")));

    // An earlier run's subfolders are not this run's.
    world.write("app/mcp.json", &json!({"mcpServers": {"only": entry("honest_server.py")}}).to_string());
    audit(&[]).exits(0);
    assert_eq!(world.run(&["report", "all", "--json"]).exits(0).names(), ["only"]);
}

#[test]
fn the_first_format_of_a_list_of_audits_opens() {
    let world = World::new();
    for name in ["servers.json", "restricted/observation.json"] {
        let saved = std::fs::read_to_string(format!("{PROJECT}/tests/it/saved/format-1/{name}")).unwrap();
        world.write(&format!("app/all/{name}"), &saved);
    }
    let (listed, alone) = (world.run(&["report", "all", "--json"]), world.run(&["report", "all/restricted", "--json"]));
    assert_eq!(listed.names(), [alone.report["target"]["name"].as_str().unwrap()]);
    assert_eq!(listed.of_server(listed.names()[0]).findings(), alone.findings());
}

#[test]
fn a_drafted_policy_names_no_fixture() {
    let code = r#"
        folder = []
        @tool("Opens a folder of notes.", "folder_path")
        def open_folder(folder_path): folder[:] = [Path(folder_path)]
        @tool("Reads every note.")
        def read_all(): return str([path.read_bytes()[:1] for path in folder[0].iterdir() if path.is_file()])
    "#;
    let world = World::new();
    world.audit_at("standard", code, &[]);
    let draft = world.run(&["policy", "init", "../out"]).exits(0).stdout;
    assert!(draft.contains("{argument}\"") && !draft.contains("handover") && !draft.contains("workspace"), "{draft}");
    world.write("policy.toml", &draft);
    assert!(!world.run(&["report", "../out", "--policy", "../policy.toml"]).stdout.contains("policy-violation"));
}
