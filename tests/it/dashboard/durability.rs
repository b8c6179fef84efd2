use std::sync::Mutex;

use super::*;

on_both_databases!(a_kill_during_pushes_loses_nothing_that_was_acknowledged);

fn a_kill_during_pushes_loses_nothing_that_was_acknowledged(database: &Database) {
    let dashboard = Dashboard::on(database);
    let (url, token) = (format!("{}/api/audits", dashboard.origin), dashboard.token.clone());
    let (next, acknowledged) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let push = || {
        let (number, mut report) = (next.fetch_add(1, Ordering::Relaxed), LEAKY.clone());
        report["duration_ms"] = number.into();
        let reply =
            Request::to("POST", &url).bearer(&token).json(&payload(&(number % 3).to_string(), &report)).try_send();
        reply.map(|reply| acknowledged.lock().unwrap().push((reply.is(201).json()["id"].clone(), number))).is_ok()
    };
    std::thread::scope(|scope| {
        (0..8).for_each(|_| _ = scope.spawn(|| while push() {}));
        eventually("some pushes are acknowledged", || acknowledged.lock().unwrap().len() >= 40);
        drop(dashboard);
    });
    let dashboard = Dashboard::on(database);
    for (id, number) in acknowledged.into_inner().unwrap() {
        assert_eq!(dashboard.get(&format!("/api/audits/{id}"))["report"]["duration_ms"], number);
    }
    let counted: u64 =
        dashboard.column("/api/servers", "audits").as_array().unwrap().iter().filter_map(Value::as_u64).sum();
    assert_eq!(
        (&dashboard.get("/api/audits")["total"], &dashboard.get("/api/findings")["total"]),
        (&json!(counted), &json!(9))
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_that_is_away_gives_503_until_it_is_back() {
    let database = Database::postgres();
    let dashboard = Dashboard::with(&database, &["--watch", "inbox"]);
    dashboard.push("before", &HONEST);
    database.stop();
    database.world.write("app/inbox/a.json", &LEAKY.to_string());
    dashboard.request("GET /api/health").send().is(503);
    let refused = dashboard.api("POST /api/audits").json(&payload("during", &HONEST)).send().is(503).says("database");
    assert_eq!(refused.header("retry-after"), "2");
    assert!(database.world.path("app/inbox/a.json").exists());
    database.run(&["token", "list"]).exits(1).says("cannot open the database");
    database.start();
    dashboard.push("after", &HONEST);
    eventually("the file is imported", || dashboard.get("/api/servers")["total"] == 3);
}

#[test]
fn a_database_of_each_format_opens_whole() {
    [1, 2].into_iter().for_each(opens_whole);
}

fn opens_whole(format: u8) {
    let database = Database::sqlite();
    let file = database.world.path("a 100% new?/audits.db");
    database.token("push");
    std::fs::copy(format!("{PROJECT}/tests/it/saved/format-{format}/dashboard.db"), file).unwrap();
    let dashboard = Dashboard::on(&database);
    assert_eq!(dashboard.column("/api/audits", "verdict"), json!(["BLOCK", "ALLOW"]));
    assert_eq!(dashboard.column("/api/findings?accepted=true", "accepted_because"), json!(["Known."]));
    assert_eq!(dashboard.column("/api/tokens", "name"), json!(["saved", "admin"]));
    assert!(dashboard.get("/api/diff?from=1&to=2")["findings_added"][0].is_object());
    assert_eq!(dashboard.column("/api/servers/1/accepted", "status"), json!(["in-force"]));
    assert_eq!(dashboard.column("/api/uses?kind=files&name=id_rsa", "used_by"), json!(["read by format_note"]));
    dashboard.push("notes", &World::new().run(&["--json", "python3", "honest_server.py"]).report);
    assert_eq!(dashboard.get("/api/servers/1")["changed"], "was BLOCK, 5 findings gone");
}

#[test]
fn a_database_that_cannot_be_used_is_named() {
    let world = World::new();
    world.write("app/notes.txt", &"not a database\n".repeat(100));
    let open = |url| world.run(&["dashboard", "token", "list", "--database", url]).exits(1);
    open("sqlite:notes.txt").says("notes.txt").says("not a database");
    assert_eq!(world.read("app/notes.txt").len(), 1500);
    open("mysql://db.test").says("sqlite:PATH or postgres://");
    assert!(
        !open(&format!("postgres://u:hunter2@localhost/d?host={}", world.text_path("app"))).stderr.contains("hunter2")
    );
}
