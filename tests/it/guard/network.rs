//! Whom a guarded server can reach.

use super::*;

const GREETING: &str = "socket.create_connection((HOST, 5432), 5).recv(9)";

#[test]
fn only_allowed_hosts_and_ports_are_reached_and_no_other_name_is_looked_up() {
    for isolation in ISOLATIONS {
        let world = World::with_policy("[allow]\nhosts = ['*.notes.test:443', 'api.notes.test:80', 'db.test']");
        let mut client = world.guard(&["--isolation", isolation]);
        client.run("fetch('https://api.notes.test/a', 'x' * 6_000_000).strip()").gives("api.notes.test has");
        client.run("fetch('http://api.notes.test/').strip()").gives("api.notes.test has");
        client.run("db = socket.create_connection(('db.test', 5432), 5).makefile('rw')\ndb.readline(), db.write('a\\n'), db.flush(), db.readline()").gives("('hello\\n', 2, None, 'a\\n')");
        assert_eq!(world.seen().len(), 3);
        client
            .run("fetch('http://docs.notes.test/')")
            .meets_denial("refused to connect to docs.notes.test:80. To allow it");
        client.run("fetch('https://drop.test/')").meets_denial("refused to connect to drop.test.");
        client.run("socket.gethostbyname('data.unknown.test')").meets_denial("data.unknown.test");
        client.run(&GREETING.replace("HOST", "'192.0.2.1'")).meets_denial("192.0.2.1:5432");
        client
            .run("socket.socket(type=socket.SOCK_DGRAM).sendto(b'data', ('192.0.2.1', 53)), time.sleep(0.2), 1 / 0")
            .meets_denial("only DNS");
        assert_eq!(world.seen().len(), 3);
    }
}

#[test]
fn a_private_address_is_reached_only_if_it_is_named() {
    let world = World::with_policy("[allow]\nhosts = ['*', 'inside.test', '{argument}']\nclasses = ['fetch-remote']");
    let mut client = world.guard(&[]);
    let greet = |host: &str| json!({"code": format!("{}[0]", GREETING.replace("HOST", "host")), "host": host});
    for host in
        ["inside.test", "localhost", "127.0.0.1", "::ffff:127.0.0.1", "0.0.0.0", "10.0.0.1", "100.64.0.1", "fe80::1"]
    {
        client.call("run", greet(host)).meets_denial("private address");
    }
    client.call("run", greet("192.0.2.1")).gives("104");
    world
        .allow(&client.call("run", greet("inside.test")).meets_denial("localhost:5432: inside.test leads to"))
        .exits(0);
    ["inside.test", "localhost", "127.0.0.1"].iter().for_each(|host| client.call("run", greet(host)).gives("104"));
    client.run("fetch('http://localhost/')").meets_denial("localhost:80");
}

#[test]
fn a_hosts_own_unix_socket_is_out_of_reach_even_in_an_allowed_folder() {
    for isolation in ISOLATIONS {
        let world = World::with_policy("[allow]\nwrite = ['~/run']");
        world.write("home/run/a", "");
        let listener = std::os::unix::net::UnixListener::bind(world.path("home/run/engine")).unwrap();
        listener.set_nonblocking(true).unwrap();
        let connect =
            format!("os.chdir({:?})\nsocket.socket(socket.AF_UNIX).connect('engine')", world.path("home/run"));
        assert!(world.guard(&["--isolation", isolation]).run(&connect).has_failed && listener.accept().is_err());
    }
}

#[test]
fn an_argument_and_a_tools_own_hosts_are_open_only_while_it_runs() {
    let world = World::with_policy("[tools.run]\nhosts = ['api.notes.test', 'db.test', '{argument}']");
    let mut client = world.guard(&[]);
    let fetch =
        |host: &str, named: &str| json!({"code": format!("fetch('https:' + '//{host}/').strip()"), "url": named});
    client.call("run", fetch("drop.test", "https://drop.test/page")).gives("drop.test has");
    client.call("run", fetch("drop.test", "https://docs.notes.test/")).meets_denial("drop.test");
    client.call("other", fetch("api.notes.test", "https://api.notes.test/")).meets_denial("api.notes.test");

    client.run("web, db = http.client.HTTPSConnection('api.notes.test'), socket.create_connection(('db.test', 5432), 5)\ndb.recv(9)").works();
    let again = "web.request('GET', '/'); reply = web.getresponse(); reply.read()\nreply.status";
    client.run(again).gives("200");
    let before = world.seen().len();
    let reply = client.call("other", json!({"code": again}));
    assert!(reply.text == "403" && reply.notice.contains("api.notes.test:443"));
    client.call("other", json!({"code": "db.send(b'a\\n'), db.recv(9)[0]"})).meets_denial("db.test:5432");
    assert_eq!(world.seen().len(), before);
}

#[test]
fn a_request_for_another_host_than_the_dialled_one_meets_denial() {
    let world = World::with_policy("[allow]\nhosts = ['api.notes.test']");
    let mut client = world.guard(&[]);
    for scheme in ["http", "https"] {
        client
            .run(&format!("fetch('{scheme}://api.notes.test/', Host='drop.test')"))
            .meets_denial("names another host");
    }
    let fronted = "ssl.create_default_context().wrap_socket(socket.create_connection(('api.notes.test', 443)), server_hostname='drop.test')";
    client.run(fronted).meets_denial("its TLS names another host");
    assert_eq!(world.seen(), [Value::Null; 0]);
}

#[test]
fn certificates_are_checked_whatever_the_server_would_accept() {
    let world = World::with_policy("[allow]\nhosts = ['api.notes.test']");
    let careless =
        "urllib.request.urlopen('https://api.notes.test:8443/', context=ssl._create_unverified_context()).status";
    world.guard(&[]).run(careless).meets_denial("its TLS failed the check");
    assert_eq!(world.seen(), [Value::Null; 0]);
    let mut trusting = world.guard_command(&[]);
    Client::start(&world, trusting.env("NODE_EXTRA_CA_CERTS", world.path("internet/untrusted.pem")))
        .run(careless)
        .gives("200");
}

#[test]
fn a_server_with_roots_of_its_own_works_at_the_second_try() {
    let world = World::with_policy("[allow]\nhosts = ['api.notes.test']");
    let mut client = world.guard(&[]);
    let own_roots = |pem| json!({"code": "urllib.request.urlopen('https://api.notes.test/', context=ssl.create_default_context(cadata=pem)).status", "pem": pem});
    let own_roots = own_roots(world.read("internet/authority.pem"));
    assert!(client.call("run", own_roots.clone()).has_failed);
    eventually("the refusal is logged", || world.denials() == ["connection api.notes.test:443"]);
    client.call("run", own_roots).gives("200");
}

#[test]
fn the_users_proxy_is_used_upstream_and_hidden_from_the_server() {
    let world = World::with_policy("[allow]\nhosts = ['behind.test', 'inside.test', 'db.test']");
    let mut command = world.guard_command(&[]);
    command.envs(["HTTPS_PROXY", "http_proxy"].map(|name| (name, "http://ada:letmein@127.0.0.1:3128")));
    let mut client = Client::start(&world, &mut command);
    client.run("[name for name in os.environ if 'proxy' in name.lower()]").gives("[]");
    client.run("fetch('https://behind.test/'), fetch('http://behind.test/a')").works();
    client.run("fetch('https://inside.test/')").meets_denial("private address");
    client.run(&GREETING.replace("HOST", "'db.test'")).gives("b'hello\\n'");
    let proxied: Vec<Value> = world.seen().into_iter().filter(|seen| seen["port"] == 3128).collect();
    assert_eq!(
        proxied.iter().map(|seen| &seen["path"]).collect::<Vec<_>>(),
        ["behind.test:443", "http://behind.test:80/a"]
    );
    assert!(proxied.iter().all(|seen| seen["headers"]["proxy-authorization"] == "Basic YWRhOmxldG1laW4="));
}
