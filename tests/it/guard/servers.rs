//! Packages, images, and servers that listen or are remote.

use super::*;
use crate::images_support::{self, Image};
use crate::npm_registry::Registry;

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
