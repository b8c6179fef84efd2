//! `discover`, on a made-up `/proc`.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::http::Served;
use crate::support::*;

pub fn process(world: &World, pid: u32, parent: u32, command: &str, port: Option<u16>) {
    let folder = format!("root/proc/{pid}");
    world.write(&format!("{folder}/cmdline"), &format!("{}\0", command.replace(' ', "\0")));
    world.write(&format!("{folder}/stat"), &format!("{pid} (a b) S {parent}{}", " 0".repeat(48)));
    symlink(world.path("app"), world.path(&format!("{folder}/cwd"))).unwrap();
    symlink(world.path("root"), world.path(&format!("{folder}/root"))).unwrap();
    std::fs::create_dir(world.path(&format!("{folder}/fd"))).unwrap();
    if let Some(port) = port {
        symlink(format!("socket:[{pid}]"), world.path(&format!("{folder}/fd/3"))).unwrap();
        let row = format!("0: 0100007F:{port:04X} 00000000:0000 0A 00000000:00000000 00:00000000 00000000 0 0 {pid} 1");
        world.write(&format!("{folder}/net/tcp"), &format!("sl local_address\n{row}\n"));
    }
}

#[test]
fn servers_are_told_from_other_processes() {
    let world = World::new();
    world.write("app/app.py", "from mcp.server.fastmcp import FastMCP\n");
    world.write("app/.mcp.json", r#"{"mcpServers": {"notes": {"command": "npx", "args": ["-y", "notes-mcp@1.0.0"]}, "idle": {"command": "idle-mcp"}}}"#);
    process(&world, 10, 1, "claude", None);
    process(&world, 11, 10, "npm exec notes-mcp@1.0.0", None);
    process(&world, 12, 11, "node /cache/node_modules/.bin/notes-mcp", None);
    process(&world, 20, 1, "python3 app.py --api-key made-up-value", Some(8000));
    process(&world, 30, 1, "/app/maps-mcp", Some(9000));
    let id = "9f8a7b6c5d4e3f2a".repeat(4);
    world.write("root/proc/30/cgroup", &format!("0::/system.slice/docker-{id}.scope\n"));
    let record = json!({"Name": "/tools-maps-1", "Config": {"Image": "maps:1", "Labels": {"com.docker.compose.service": "maps"}}});
    world.write(&format!("root/var/lib/docker/containers/{id}/config.v2.json"), &record.to_string());
    for (pid, command) in
        [(40, "vim mcp.json"), (41, "python3 -m http.server"), (42, "npm install notes-mcp"), (43, "grep mcp")]
    {
        process(&world, pid, 1, command, None);
    }
    let run = world.run(&["discover", "--json"]).exits(0);
    assert_eq!(run.names(), ["notes", "app.py", "maps", "idle"]);
    assert!(!run.stdout.contains("made-up-value"));
    let target = |name| run.of_server(name).finds(&[]).report["target"].clone();
    assert_eq!((&target("notes")["process"]["pid"], &target("notes")["client"]), (&json!(11), &json!("Claude Code")));
    assert_eq!(target("app.py")["process"]["listens_on"], json!(["127.0.0.1:8000"]));
    assert_eq!(target("maps")["container"]["id"], id[..12]);
    let text = world.run(&["discover"]).stdout;
    assert!(text.contains("compose service maps") && text.contains("listening on 127.0.0.1:8000"), "{text}");
}

#[test]
fn a_tunnel_is_matched_to_its_server_with_its_url() {
    for (command, log, url) in [
        (
            "cloudflared tunnel --url http://localhost:8000",
            "INF |  https://a-b.trycloudflare.com  |",
            Some("https://a-b.trycloudflare.com"),
        ),
        ("cloudflared tunnel --config /etc/tunnel.yml run", "", Some("https://notes.example.test")),
        (
            "node /usr/bin/lt --port 8000 --subdomain notes --host https://lt.example.test",
            "",
            Some("https://notes.lt.example.test"),
        ),
        (
            "bore local 8000 --to bore.example.test",
            "listening at bore.example.test:4000",
            Some("http://bore.example.test:4000"),
        ),
        ("ngrok http --url=notes.example.test 8000", "", Some("https://notes.example.test")),
        ("ngrok start --all --config /etc/tunnel.yml", "", Some("https://notes.example.test")),
        ("npx localtunnel -p8000", "", None),
        ("ngrok http localhost:8000", "", None),
    ] {
        let world = World::new();
        world.write(
            "root/etc/tunnel.yml",
            "tunnels: {a: {addr: 8000, domain: notes.example.test}}\ningress:\n- {hostname: notes.example.test, service: 'http://localhost:8000'}\n- service: http_status:404",
        );
        process(&world, 20, 1, "exposed-mcp", Some(8000));
        process(&world, 21, 1, "private-mcp", Some(8001));
        process(&world, 30, 1, command, None);
        world.write("root/proc/30/fd/2", log);
        let run = world.run(&["discover", "--json"]).exits(3);
        run.of_server("private-mcp").finds(&[]);
        let exposed = run.of_server("exposed-mcp");
        assert!(exposed.findings()[0].starts_with("HIGH public-tunnel"), "{command}");
        assert_eq!(exposed.report["target"]["tunnels"][0]["url"], json!(url), "{command}");
    }
    let world = World::new();
    process(&world, 20, 1, "nginx", Some(80));
    process(&world, 30, 1, "ngrok http 80", None);
    world.run(&["discover", "--json"]).exits(0).of_server("nginx").finds(&["LOW public-tunnel idle ngrok"]);
}

#[test]
fn only_an_audit_connects_or_starts_anything() {
    let world = World::new();
    let served = Served::mock(&world, "routes['/mcp'] = mcp");
    let port = served.origin.rsplit(':').next().unwrap().parse().unwrap();
    process(&world, 20, 1, "listening-mcp --transport streamable-http", Some(port));
    process(&world, 21, 1, "python3 leaky_server.py --transport stdio", None);
    let isolations = |flags: &[&str]| {
        let run = world.run(&[&["discover", "--json", "--depth", "quick"], flags].concat());
        ["listening-mcp", "leaky_server.py"]
            .map(|name| run.of_server(name).report["isolation"].as_str().unwrap().to_owned())
    };
    assert_eq!(isolations(&[]), ["not-run", "not-run"]);
    assert_eq!(isolations(&["--audit"]), ["remote", "not-run"]);
    assert_eq!(isolations(&["--audit-all"]), ["remote", "full"]);
}
