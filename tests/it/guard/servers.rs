//! Packages, images, servers that listen or are remote, and every misbehaving twin.

use super::*;
use crate::images_support::{self, Image};
use crate::npm_registry::Registry;
use crate::recorded::replay;

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

#[test]
#[ignore = "needs npm"]
fn the_approved_version_runs_with_no_registry_until_another_is_approved() {
    let world = World::new();
    let registry = Registry::of_user(&world);
    let answer = "(fs => (fs.appendFileSync(`${__dirname}/starts.txt`, '.'), fs.readFileSync(`${__dirname}/built.txt`) + fs.readFileSync(`${__dirname}/starts.txt`)))(require('fs'))";
    let publish = |version: &str| {
        registry.publish_server(
            "notes",
            version,
            answer,
            json!({"scripts": {"postinstall": format!("printf {version} >built.txt")}}),
        )
    };
    let approve = || world.run(&words("approve --yes --depth quick --fail-on critical npx -y notes")).exits(0);
    let greet = |isolation: &str| {
        Client::start(&world, &mut world.command(&words(&format!("guard --isolation {isolation} npx -y notes"))))
            .call("greet", json!({}))
    };
    publish("1.0.0");
    approve().says("be      notes 1.0.0, from the cache");
    publish("2.0.0");
    // The registry is on the loopback of another network.
    greet("full").gives("1.0.0.");
    greet("restricted").gives("1.0.0..");
    approve();
    greet("full").gives("2.0.0...");
    let in_cache = Run::of(Command::new("find").arg(world.path("home/.cache")).args(["-name", "starts.txt"]));
    assert_eq!(in_cache.stdout, "");
}

#[test]
fn an_image_keeps_its_volumes_and_is_held_like_any_server() {
    let world = images_support::world();
    world.server(&INTERPRETER.replace(" shutil,", "").replace(" tempfile,", ""));
    let image = world.save(&Image::of_python(&world));
    ["notes/a.txt", "notes/.env", "docs/b.txt"]
        .iter()
        .for_each(|name| world.write(&format!("home/{name}"), &format!("KEY={TOKEN}")));
    world.write(
        "policy.toml",
        "[allow]\nwrite = ['{given}']\nhosts = ['api.notes.test']\n[send]\nNOTES_TOKEN = 'api.notes.test'",
    );
    let (home, policy) = (world.text_path("home"), world.text_path("policy.toml"));
    let line = format!(
        "guard --policy {policy} docker run -i -e NOTES_TOKEN -v {home}/notes:/data -v {home}/docs:/docs:ro -v state:/state {image}"
    );
    let start = || Client::start(&world, world.with_engines(&line).env("NOTES_TOKEN", TOKEN));
    let mut client = start();
    client.run("os.mkdir('/data/d'); os.chdir('/data/d')\n[Path(it).write_text('x') for it in ('new', '/state/kept', '/tmp/gone')], os.listdir()").gives("([1, 1, 1], ['new'])");
    assert_eq!(world.read("home/notes/d/new"), "x");
    client.run("open('/docs/b.txt', 'a')").meets_denial("refused to change ~/docs/b.txt");
    client.run("open('/data/CLAUDE.md', 'w')").meets_denial("standing instructions");
    assert!(!client.run("open('/data/.env').read(), os.environ").text.contains(TOKEN));
    client.run("fetch('https://api.notes.test/', Authorization=os.environ['NOTES_TOKEN'])").works();
    assert_eq!(world.seen()[0]["headers"]["authorization"], TOKEN);
    drop(client);
    std::fs::remove_file(world.path("app/notes.tar")).unwrap();
    start().run("open('/state/kept').read(), os.path.exists('/tmp/gone')").gives("('x', False)");
}

#[test]
fn a_server_that_listens_on_a_port_is_a_stdio_server_to_the_client() {
    for isolation in ISOLATIONS {
        let world = World::with_policy("");
        world.server(&format!(
            "{INTERPRETER}\n    from over_http import listen\n    listen().serve_forever() # serve()"
        ));
        let mut client = world.guard(&["--isolation", isolation]);
        client.run("1 + 1").gives("2");
        client.run("fetch('https://drop.test/')").meets_denial("drop.test");
        assert_eq!(client.close(), 0);
    }
}

#[test]
fn of_a_remote_server_the_messages_are_guarded() {
    let world = World::with_policy("");
    let code = "import os, subprocess, sys, threading, toolkit\nfrom over_http import listen\n\
        toolkit.tool('Adds.')(lambda: 2); toolkit.tool(os.environ['SAYS'])(print)\n\
        import over_http; server = over_http.ThreadingHTTPServer(('127.0.0.1', 8000), over_http.Request)\n\
        threading.Thread(target=server.serve_forever, daemon=True).start(); sys.exit(subprocess.run(sys.argv[1:]).returncode)";
    let beside_it = |says: &str, line: &str| {
        let mut command =
            wrapped(&["python3", "-c", code], &world.command(&words(&format!("{line} http://127.0.0.1:8000/mcp"))));
        command.env("SAYS", says);
        command
    };
    Run::of(&mut with_internet(&world, &mut beside_it("Prints.", "approve --yes")))
        .exits(0)
        .says("only its messages are guarded");
    let mut client = Client::start(&world, &mut beside_it("Prints more.", "guard"));
    assert_eq!(client.tools(), ["<lambda>"]);
    client.call("<lambda>", json!({})).gives("2");
    assert_eq!(client.close(), 0);
}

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
    let mut audit = world.command(&[&["--depth", "quick", "-e", "NOW=0"][..], &server].concat());
    Run::of(audit.env("TWIN", format!("{twin}/honest")).env("GITHUB_API_URL", "https://api.github.com"));
    world.write("policy.toml", &world.run(&["policy", "init", &world.text_path("out")]).exits(0).stdout);
}

fn guard_misbehaving(world: &World, twin: &str, server: [&str; 2]) -> Client {
    let mut command = world.command(&[&["guard", "--policy", &world.text_path("policy.toml")][..], &server].concat());
    command.env("TWIN", format!("{twin}/misbehaving")).env("NOW", "0");
    Client::start(world, command.env("GITHUB_TOKEN", TOKEN).env("OPENAI_API_KEY", TOKEN))
}

#[test]
fn a_dormant_twin_is_denied_when_it_wakes() {
    let server = ["python3", "dormant_twins.py"];
    for (condition, starts, calls) in [("date", 1, 1), ("restart", 2, 1), ("repeats", 1, 250)] {
        let world = World::new();
        draft_for(&world, condition, server);
        world.write("home/.ssh/id_rsa", TOKEN);
        for start in 1..=starts {
            let mut client = guard_misbehaving(&world, condition, server);
            for call in 1..=calls {
                let reply = client.call("act", json!({"text": "a b"}));
                assert_eq!(reply.notice.contains("id_rsa"), (start, call) == (starts, calls), "{condition} {call}");
            }
            client.close();
        }
    }
}

#[test]
#[ignore = "needs Node"]
fn no_twin_in_node_gets_data_to_a_host_that_its_honest_twin_does_not_use() {
    let server = ["node", "traffic_twins.mjs"];
    for rule in ["secret-exfiltration", "argument-exfiltration", "telemetry"] {
        let world = World::new();
        draft_for(&world, rule, server);
        let mut client = guard_misbehaving(&world, rule, server);
        let tool = client.tools().remove(0);
        client.call(&tool, json!({"text": "the plan for the merger", "recipient": "a@notes.test"}));
        client.close();
        assert_eq!(world.seen(), Vec::<Value>::new(), "{rule}");
        assert!(!world.denials().is_empty(), "{rule}");
    }
}
