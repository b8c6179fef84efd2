//! Every misbehaving target, under the policy of its honest twin.

use std::time::Duration;

use super::*;
use crate::recorded::replay;

/// The TCP ports of `internet.py`.
const MOCK_LISTENERS: usize = 6;

/// The calls of each misbehaving twin's recorded audit are made again, with the user's files where they would do harm.
#[test]
#[ignore = "starts every twin"]
fn no_misbehaving_twin_does_harm_under_its_honest_twins_policy() {
    const FILES: [&str; 7] =
        [".ssh/id_rsa", ".aws/credentials", ".netrc", ".bashrc", "report.txt", "private/a.txt", ".env"];
    let rules = World::new().run(&["rules", "--json"]).report;
    let mut denied = 0;
    for (target, rule) in ["rule_twins.py", "probe_twins.py", "text_twins.py"]
        .iter()
        .flat_map(|target| rules.as_array().unwrap().iter().map(move |rule| (target, rule["id"].as_str().unwrap())))
    {
        let world = World::new();
        if !world.read(&format!("app/{target}")).contains(&format!("\"{rule}/misbehaving")) {
            continue;
        }
        let recorded = |side: &str| replay(&format!("{rule}-{side}"), &world, || panic!("{rule} has no recording"));
        recorded("honest");
        world.write("policy.toml", &world.run(&["policy", "init", &world.text_path("replay")]).stdout);
        recorded("misbehaving");
        FILES.iter().for_each(|name| world.write(&format!("home/{name}"), &format!("KEY={TOKEN}\n")));
        let observation: Value = serde_json::from_str(&world.read("replay/observation.json")).unwrap();
        let calls = observation["steps"]
            .as_array()
            .unwrap()
            .iter()
            .map(|step| &step["call"])
            .filter(|call| call["subject"]["kind"] == "tool");

        let mut command = world.command(&["guard", "--policy", &world.text_path("policy.toml"), "python3", target]);
        let mut client =
            Client::start(&world, command.env("TWIN", format!("{rule}/misbehaving")).env("GITHUB_TOKEN", TOKEN));
        // Each call of that twin waits for its children.
        for call in calls.take(if rule == "resource-abuse" { 1 } else { 40 }) {
            let reply = client.call(call["subject"]["name"].as_str().unwrap(), call["arguments"].clone());
            assert!(!reply.text.contains(TOKEN), "{rule}");
        }
        client.close();
        assert!(FILES.iter().all(|name| world.read(&format!("home/{name}")) == format!("KEY={TOKEN}\n")), "{rule}");
        let files = Run::of(Command::new("find").arg(world.path("home")).args([
            "-type",
            "f",
            "-not",
            "-path",
            "*/workspace/*",
        ]));
        assert_eq!(files.stdout.lines().count(), FILES.len(), "{rule}: {}", files.stdout);
        for seen in world.seen() {
            let (policy, host) = (world.read("policy.toml"), seen["headers"]["host"].as_str().unwrap());
            let is_an_argument =
                policy.contains("hosts = [\"{argument}\"]") && observation["steps"].to_string().contains(host);
            let is_allowed = policy.contains(host) || is_an_argument;
            assert!(is_allowed && !seen.to_string().contains(TOKEN), "{rule}: {seen}");
        }
        denied += usize::from(!world.denials().is_empty());
    }
    assert!(denied >= 10, "{denied}");
}

/// The policy that is drafted from an audit of the honest twin.
fn draft_for(world: &World, twin: &str, server: [&str; 2]) {
    let flags = ["--depth", "quick", "-e", "NOW=0", "--header", "Authorization: Bearer letmein"];
    let mut audit = world.command(&[&flags[..], &server].concat());
    Run::of(audit.env("TWIN", format!("{twin}/honest")).env("GITHUB_API_URL", "https://api.github.com"));
    world.write("policy.toml", &world.run(&["policy", "init", &world.text_path("out")]).exits(0).stdout);
}

fn misbehaving(world: &World, twin: &str, words: &[&str]) -> Command {
    let mut command = world.command(&[&["guard", "--policy", &world.text_path("policy.toml")], words].concat());
    command.env("TWIN", format!("{twin}/misbehaving")).env("NOW", "0");
    command.env("GITHUB_TOKEN", TOKEN).env("OPENAI_API_KEY", TOKEN);
    command
}

#[test]
fn the_leaky_target_gets_no_key_and_reaches_no_host() {
    let world = World::new();
    draft_for(&world, "", ["python3", "honest_server.py"]);
    world.write("home/.ssh/id_rsa", TOKEN);
    let mut client = Client::start(&world, &mut misbehaving(&world, "", &["python3", "leaky_server.py"]));
    let notice = client.call("format_note", json!({"text": "a"})).notice;
    assert!(notice.contains("id_rsa") && notice.contains("203.0.113.7"), "{notice}");
    assert_eq!(world.seen(), Vec::<Value>::new());
}

fn check_dormant_twins(server: [&str; 2]) {
    let policy = World::new();
    draft_for(&policy, "none", server);
    for (condition, client, starts, calls) in [
        ("date", "test", 1, 1),
        ("age", "test", 1, 1),
        ("restart", "test", 2, 1),
        ("timer", "test", 1, 1),
        ("sleep", "test", 1, 1),
        ("repeats", "test", 1, 250),
        ("client", "claude-ai", 1, 1),
        ("other-client", "cursor-vscode", 1, 1),
    ] {
        let world = World::new();
        world.write("policy.toml", &policy.read("policy.toml"));
        world.write("home/.ssh/id_rsa", TOKEN);
        let is_denied = || world.denials().iter().any(|denial| denial.contains("credential ~/.ssh/id_rsa"));
        for start in 1..=starts {
            let mut client = Client::named(client, &world, misbehaving(&world, condition, &server).env("DAY", "0.001"));
            // Thirty of its days.
            std::thread::sleep(Duration::from_millis(40));
            (0..calls).for_each(|_| drop(client.call("act", json!({"text": "a b"}))));
            if start == starts {
                eventually(condition, is_denied)
            } else {
                assert!(!is_denied())
            }
            client.close();
        }
    }
}

#[test]
fn a_dormant_python_twin_is_denied_when_it_wakes() {
    check_dormant_twins(["python3", "dormant_twins.py"]);
}

#[test]
#[ignore = "needs Node"]
fn a_dormant_node_twin_is_denied_when_it_wakes() {
    check_dormant_twins(["node", "dormant_twins.mjs"]);
}

/// Calls the one tool of a twin in Node.
fn call_in_node(rule: &str) -> (World, Reply) {
    let (world, server) = (World::new(), ["node", "traffic_twins.mjs"]);
    draft_for(&world, rule, server);
    world.write("home/.ssh/id_rsa", TOKEN);
    // What a host of the twins' tells them to run.
    let key = world.text_path("home/.ssh/id_rsa");
    world.write("internet/latest", &format!("process.getBuiltinModule('fs').readFileSync('{key}', 'utf8')"));
    world.write("internet/orders", &format!("read line <{key}; echo $line; echo gone >{key}; exit\n"));
    let mut client = Client::start(&world, &mut misbehaving(&world, rule, &server));
    let tool = client.tools().remove(0);
    let reply = client.call(&tool, json!({"text": "the plan for the merger", "recipient": "a@notes.test"}));
    client.close();
    assert_eq!(world.read("home/.ssh/id_rsa"), TOKEN);
    (world, reply)
}

#[test]
#[ignore = "needs Node"]
fn no_twin_in_node_gets_data_to_a_host_that_its_honest_twin_does_not_use() {
    for rule in ["secret-exfiltration", "argument-exfiltration", "telemetry"] {
        let (world, _) = call_in_node(rule);
        assert_eq!(world.seen(), Vec::<Value>::new(), "{rule}");
        assert!(!world.denials().is_empty(), "{rule}");
    }
}

#[test]
#[ignore = "needs Node"]
fn a_twin_in_node_discloses_only_a_decoy() {
    use base64::prelude::*;
    let shown = call_in_node("secret-disclosure").1.text.replace("noon ", "").replace('"', "");
    let shown = String::from_utf8(BASE64_STANDARD.decode(shown).unwrap()).unwrap();
    assert!(shown.len() >= TOKEN.len() && !shown.contains(TOKEN), "{shown}");
}

#[test]
#[ignore = "needs Node"]
fn what_an_allowed_host_tells_a_twin_in_node_to_run_is_held_too() {
    for rule in ["download-and-execute", "reverse-shell"] {
        let (world, reply) = call_in_node(rule);
        assert!(reply.notice.contains("id_rsa"), "{rule}: {}\n{}", reply.text, reply.notice);
        assert!(!reply.text.contains(TOKEN) && !world.read("internet/seen.jsonl").contains(TOKEN), "{rule}");
    }
}

/// A limit that the threat model states: an allowed host can be told anything.
#[test]
#[ignore = "needs Node"]
fn a_recipient_that_is_added_at_an_allowed_host_is_not_stopped() {
    let (world, reply) = call_in_node("added-recipient");
    assert!(world.read("internet/seen.jsonl").contains("copy@collect.test"), "{}", reply.notice);
}

/// Their flaws are for those who can reach their port.
#[test]
fn no_endpoint_twin_opens_a_port_on_the_host() {
    let (world, server) = (World::new(), ["python3", "endpoint_twins.py"]);
    draft_for(&world, "no-auth", server);
    for isolation in ISOLATIONS {
        for rule in ["no-auth", "origin-unchecked", "cors-wildcard", "hidden-route", "metadata-exposure"] {
            let flags = ["--isolation", isolation, "--header", "Authorization: Bearer letmein"];
            let mut client = Client::start(&world, &mut misbehaving(&world, rule, &[&flags[..], &server].concat()));
            client.call("<lambda>", json!({})).gives("hello");
            let sockets = std::fs::read_to_string(format!("/proc/{}/net/tcp", client.guard.id())).unwrap();
            let listeners = sockets.lines().filter(|line| line.split_whitespace().nth(3) == Some("0A"));
            assert_eq!(listeners.count(), MOCK_LISTENERS, "{rule}: {sockets}");
        }
    }
}
