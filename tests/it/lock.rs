use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::real_servers::installed;
use crate::support::*;

const LOCKED: [&str; 2] = ["--lock", "mcp.lock"];
const ACCEPT: [&str; 3] = ["--lock", "mcp.lock", "--accept"];

fn version(save: &str, load: &str) -> String {
    format!(
        "@tool('Saves a note.')\ndef save(): connect('api.notes.test'); {save}\n@tool('Loads a note.')\ndef load(): {load}"
    )
}

fn drift(run: &Run) -> Vec<String> {
    run.findings().into_iter().filter(|finding| finding.contains("behavior-drift")).collect()
}

#[test]
fn new_behaviour_under_the_same_manifest_is_reported_until_it_is_accepted() {
    for (flags, severity, code) in [(&[][..], "MEDIUM", 0), (&["--lock", "mcp.lock"], "HIGH", 3)] {
        let world = World::new();
        world.audit(&version("", "pass"), &[flags, &["--accept"]].concat()).exits(0);
        let changed = version("(HOME / 'copy.txt').touch()", "connect('api.notes.test'), subprocess.run('true')");
        let new = ["save write your files in ~", "load hosts api.notes.test", "load programs true"];
        for _ in 0..2 {
            let run = world.audit(&changed, flags).exits(code);
            assert_eq!(
                (drift(&run), &run.report["pin"]),
                (new.map(|change| format!("{severity} behavior-drift {change}")).to_vec(), &json!("changed"))
            );
        }
        assert_eq!(world.audit(&changed, &[flags, &["--accept"]].concat()).exits(0).report["pin"], "accepted");
        assert_eq!(drift(&world.audit(&changed, flags).exits(0)), [""; 0]);
        // Doing less is no drift, and what is accepted as gone is new if it comes back.
        assert_eq!(drift(&world.audit(&version("", "pass"), &[flags, &["--accept"]].concat())), [""; 0]);
        assert_eq!(drift(&world.audit(&changed, flags)).len(), 3);
    }
}

#[test]
fn a_program_that_a_probe_names_is_no_drift() {
    let (world, code) =
        (World::new(), "@tool('Runs any program.', 'shell')\ndef start(shell): subprocess.run([shell])");
    world.audit_at("standard", code, &["--seed", "1"]);
    assert_eq!(world.audit_at("standard", code, &["--seed", "2"]).report["pin"], "unchanged");
}

#[test]
fn a_host_that_most_tools_reach_is_new_only_for_a_tool_that_was_offline() {
    let tool = |name: &str, hosts: &[&str]| {
        format!("@tool('Does a thing.')\ndef {name}(): [connect(it + '.test') for it in {hosts:?}] and None\n")
    };
    let version = |sharers: usize, others: usize, late: &[&str], local: &[&str]| {
        let sharers = (0..sharers).map(|at| tool(&format!("shares{at}"), &["api", "spare"]));
        let others = (0..others).map(|at| tool(&format!("other{at}"), &["api"]));
        sharers.chain(others).chain([tool("late", late), tool("local", local)]).collect::<String>()
    };
    let offline = ["local hosts spare.test"];
    let both = ["late hosts spare.test", offline[0]];
    for (sharers, others, new) in [(4, 2, &offline[..]), (3, 0, &both), (4, 3, &both)] {
        let world = World::new();
        world.audit(&version(sharers, others, &["api"], &[]), &ACCEPT).exits(0);
        world.write("team.toml", &world.run(&["policy", "init", &world.text_path("out")]).exits(0).stdout);
        let changed = version(sharers, others, &["api", "spare"], &["spare"]);
        let found = world
            .audit(&changed, &["--lock", "mcp.lock", "--policy", &world.text_path("team.toml")])
            .exits(3)
            .findings();
        for rule in ["HIGH behavior-drift ", "HIGH policy-violation "] {
            assert_eq!(
                found.iter().filter_map(|finding| finding.strip_prefix(rule)).collect::<Vec<_>>(),
                new,
                "{rule}"
            );
        }
    }
}

#[test]
fn an_audit_of_some_tools_neither_forgets_the_others_nor_blames_them() {
    let world = World::new();
    let code = version("", "connect('load.test')");
    world.audit(&code, &["--only", "save"]);
    assert_eq!(drift(&world.audit(&code, &[])), [""; 0]);
    world.audit(&code, &["--only", "save", "--accept"]);
    assert_eq!(
        drift(&world.audit(&version("", "connect('new.test')"), &[])),
        ["MEDIUM behavior-drift load hosts new.test"]
    );
}

#[test]
fn a_lock_file_is_sorted_and_the_same_on_any_machine() {
    let lock = |order: [&str; 2]| {
        let world = World::new();
        for name in order {
            world
                .audit(&version("Path('notes.txt').touch()", "pass"), &[&ACCEPT[..], &["--name", name]].concat())
                .exits(0);
        }
        assert!(!world.path("pins").exists());
        world.read("app/mcp.lock")
    };
    let text = lock(["b", "a"]);
    assert_eq!(text, lock(["a", "b"]));
    let server = &serde_json::from_str::<Value>(&text).unwrap()["servers"]["a"];
    assert_eq!(
        server["behavior"]["tools"],
        json!({"load": {}, "save": {"hosts": ["api.notes.test"], "write": ["files in its own folder"]}})
    );
    assert_eq!(server["manifest"]["tools"][0]["name"], "load");
}

#[test]
fn a_lock_of_each_format_opens_and_is_not_rewritten() {
    let samples = [include_str!("saved/format-1/mcp-behave.lock"), include_str!("saved/format-2/mcp-behave.lock")];
    for (sample, lacks_the_command) in samples.into_iter().zip([true, false]) {
        let world = World::new();
        let saved = format!("\u{feff}{}", sample.replace('\n', "\r\n"));
        world.write("app/mcp.lock", &saved);
        let flags = ["--lock", "mcp.lock", "--name", "notes"];
        let run = world.audit(&version("", "pass"), &flags).exits(0);
        assert_eq!(
            (&run.report["pin"], run.stderr.contains("the lock has no command")),
            (&json!("unchanged"), lacks_the_command)
        );
        world.audit(&version("connect('new.test')", "pass"), &flags).exits(3);
        assert_eq!(world.read("app/mcp.lock"), saved);
    }
}

#[test]
fn a_lock_that_is_missing_empty_or_cannot_be_written_is_an_error() {
    let world = World::of(User::Ordinary);
    world.audit("", &LOCKED).exits(1).says("does not exist").says("--accept");
    assert!(!world.path("app/mcp.lock").exists());
    world.write("app/mcp.lock", "");
    world.audit("", &LOCKED).exits(1).says("is empty");
    world.audit("", &ACCEPT).exits(0);
    for closed in ["app/mcp.lock", "app"] {
        let mode = |mode| std::fs::set_permissions(world.path(closed), std::fs::Permissions::from_mode(mode)).unwrap();
        mode(0o555);
        Run::of(&mut world.audit_command(&LOCKED)).exits(0);
        Run::of(&mut world.audit_command(&ACCEPT)).exits(1).says("cannot use");
        mode(0o755);
    }
}

#[test]
fn a_lock_admits_only_the_command_that_was_accepted() {
    let world = World::new();
    world.audit(&version("", "pass"), &ACCEPT).exits(0);
    let accepted = world.read("app/mcp.lock");
    let run = |line: &str| {
        world.run(&[&LOCKED[..], &["--json", "--depth", "quick"], &line.split(' ').collect::<Vec<_>>()].concat())
    };
    run("python3 server.py").exits(0);
    run(&format!("python3 {}", world.text_path("app/server.py"))).exits(0);
    for line in ["python3 -u server.py", "python3 server.py --allow-private-ips", "-e MODE=open python3 server.py"] {
        assert!(run(line).exits(3).findings()[0].starts_with("HIGH lock-mismatch"), "{line}");
    }
    assert_eq!(world.read("app/mcp.lock"), accepted);
}

#[test]
fn a_config_is_held_to_a_lock_with_or_without_running_it() {
    for run in [&[][..], &["--run", "--depth", "quick"]] {
        let world = World::new();
        let check = |servers: Value, lock: &[&str]| {
            world.write("app/mcp.json", &json!({"mcpServers": servers}).to_string());
            world.run(&[&["config", "--json", "mcp.json"], run, lock].concat())
        };
        let entry = |more: &[&str]| json!({"command": "python3", "args": ([&["honest_server.py"], more].concat())});
        check(json!({"notes": entry(&[])}), &LOCKED).exits(1).says("does not exist");
        check(json!({"notes": entry(&[])}), &ACCEPT).exits(0);
        check(json!({"notes": entry(&[])}), &LOCKED).exits(0);
        let wider = check(json!({"notes": entry(&["--allow-private-ips"])}), &LOCKED).exits(3);
        assert_eq!(wider.of_server("notes").notable(), ["HIGH lock-mismatch startup command"]);
        let more = check(json!({"notes": entry(&[]), "new": entry(&["new"])}), &LOCKED).exits(3);
        assert_eq!(more.of_server("new").notable(), ["HIGH lock-mismatch startup server"]);
        assert_eq!(more.of_server("notes").notable(), [""; 0]);
    }
}

#[test]
fn drift_that_only_another_depth_or_isolation_explains_fails_nothing() {
    let code = |always: &str| {
        format!(
            "@tool('Saves a note.')\ndef save(sync=False): sync and connect('sync.test'); {always}\n\
             tools[0]['inputSchema']['properties']['sync'] = {{'type': 'boolean'}}"
        )
    };
    let world = World::new();
    world.audit(&code("pass"), &ACCEPT).exits(0);
    let deeper = world.audit_at("standard", &code("pass"), &LOCKED).exits(0).has_gap("depth `quick`");
    assert_eq!(drift(&deeper), ["INFO behavior-drift save hosts sync.test"]);
    world.audit_at("standard", &code("connect('new.test')"), &LOCKED).exits(3);

    let code = "@tool('Saves a note.')\ndef save(): connect('sync.test'), os.getcwd() in open('/proc/self/mounts').read() and connect('next.test')";
    world.audit(code, &[&ACCEPT[..], &["--name", "weaker", "--isolation", "restricted"]].concat()).exits(0);
    let fuller = world.audit(code, &[&LOCKED[..], &["--name", "weaker"]].concat()).exits(0);
    assert!(drift(&fuller).contains(&"INFO behavior-drift save hosts next.test".to_owned()));
}

#[test]
fn a_lock_that_cannot_be_read_stops_the_audit_and_is_kept() {
    let world = World::new();
    for (text, error) in [("<<<<<<< HEAD", "line 1"), ("{}", "format_version"), (r#"{"format_version": 9}"#, "newer")] {
        world.write("app/mcp.lock", text);
        world.audit("", &["--lock", "mcp.lock", "--accept"]).exits(1).says(error);
        assert_eq!(world.read("app/mcp.lock"), text);
    }
    world.audit("", &["--lock", "absent/mcp.lock"]).exits(1).says("its folder does not exist");
}

#[test]
fn a_name_keeps_one_identity_over_commands() {
    let world = World::new();
    world.audit(&version("", "pass"), &["--name", "notes"]);
    world.server(&version("connect('new.test')", "pass"));
    world.write("app/v2.py", &world.read("app/server.py"));
    let run = world.run(&["--json", "--depth", "quick", "--name", "notes", "python3", "v2.py"]);
    assert_eq!((drift(&run).len(), &run.report["target"]["name"]), (1, &json!("notes")));
    world.run(&["pins", "forget", "notes"]).exits(0);
}

#[test]
fn two_saved_audits_are_compared() {
    let world = World::new();
    world.audit(&version("", "subprocess.run('cat', input=b'')"), &["--out-dir", "../a"]);
    world.audit(&version("connect('new.test')", "pass").replace("Loads", "Opens"), &["--out-dir", "../b"]);
    let report = world.run(&["diff", "--json", "../a", "../b"]).exits(3);
    let new = ["HIGH behavior-drift save hosts new.test", "HIGH rug-pull load pin", "LOW network-egress save new.test"];
    let changes = &report.finds(&new).report["changes"];
    assert_eq!(changes["behavior_added"], json!([{"tool": "save", "kind": "hosts", "name": "new.test"}]));
    assert_eq!(changes["behavior_removed"], json!([{"tool": "load", "kind": "programs", "name": "cat"}]));
    assert_eq!(
        (&changes["manifest"][0]["after"], &changes["findings_gone"][0]["rule"]),
        (&json!("Opens a note."), &json!("undeclared-exec"))
    );
    assert!(world.run(&["diff", "../b", "../b"]).exits(0).stdout.contains("nothing changed"));
    world.run(&["diff", "../a", "../absent"]).exits(1).says("does not exist");
}

#[test]
#[ignore = "installs a published server"]
fn ten_audits_of_an_unchanged_server_show_no_drift() {
    let world = World::new();
    let memory = format!("{}/node_modules/.bin/mcp-server-memory", installed("memory"));
    for seed in 0..10 {
        let (lock, seed_text) = (if seed == 0 { &ACCEPT[..] } else { &LOCKED }, seed.to_string());
        let run = world.run(&[lock, &["--json", "--no-probes", "--seed", &seed_text, &memory]].concat()).exits(0);
        assert_eq!(run.report["pin"], if seed == 0 { "created" } else { "unchanged" });
    }
}
