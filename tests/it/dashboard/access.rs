use super::*;

on_both_databases!(
    a_link_signs_in_once,
    a_role_limits_a_token_and_revoking_ends_its_sessions,
    instances_share_their_audits_and_a_token_s_limit,
);

fn a_link_signs_in_once(database: &Database) {
    let dashboard = Dashboard::without_a_token(database, &[]);
    assert_eq!(
        dashboard.request("GET /findings?q=a").send().is(303).header("location"),
        "/login?next=%2Ffindings%3Fq%3Da"
    );
    let link = format!("GET /login?next=//elsewhere.test&code={}", between(&dashboard.log(), "code=", "\n"));
    let reply = dashboard.request(&link).send().is(303);
    assert_eq!(reply.header("location"), "/");
    assert!(reply.header("set-cookie").contains("; HttpOnly; SameSite=Lax"));
    dashboard.request("GET /").header("cookie", reply.header("set-cookie")).send().is(200).says("mcp-behave push");
    dashboard.request(&link).send().is(403).says("used already");

    assert!(!Dashboard::without_a_token(database, &[]).log().contains("code="));
    let link = database.run(&["link"]).exits(0).stdout;
    dashboard.request(&format!("GET /login?code={}", between(&link, "code=", "\n"))).send().is(303);
}

fn a_role_limits_a_token_and_revoking_ends_its_sessions(database: &Database) {
    let (dashboard, token) = (Dashboard::on(database), database.token("push"));
    let with_token = |route| dashboard.request(route).bearer(&token).json(&payload("notes", &LEAKY)).send();
    with_token("POST /api/audits").is(201);
    for route in [
        "GET /api/tokens",
        "POST /api/tokens",
        "DELETE /api/tokens/1",
        "DELETE /api/servers/1",
        "PUT /api/servers/1/accepted/a",
    ] {
        with_token(route).is(403).says("admin");
    }
    let cookie = dashboard.sign_in(&token);
    let page = |route| dashboard.request(route).header("cookie", &cookie);
    let audit = page("GET /audits/1").send().is(200).text;
    assert!(!audit.contains("/accept"));
    page("GET /settings").send().is(403);
    let form =
        format!("csrf={}&name=n&role=admin&fingerprint=a&reason=r", between(&audit, "name=\"csrf\" value=\"", "\""));
    for route in [
        "POST /settings",
        "POST /settings/tokens/1/revoke",
        "POST /servers/1/delete",
        "POST /audits/1/accept",
        "POST /audits/1/reopen",
    ] {
        page(route).body(&form).send().is(403).says("admin");
    }

    assert!(database.run(&["token", "list"]).exits(0).stdout.contains("push"));
    database.run(&["token", "revoke", "push"]).exits(0);
    with_token("GET /api/servers").is(401);
    page("GET /").send().is(303);
}

fn instances_share_their_audits_and_a_token_s_limit(database: &Database) {
    let both = [Dashboard::with(database, &[]), Dashboard::with(database, &[])];
    let push = |number: usize, token: &str| {
        both[number % 2].request("POST /api/audits").bearer(token).json(&payload(&number.to_string(), &HONEST)).send()
    };
    (0..20).for_each(|number| _ = push(number, &both[0].token).is(201));
    let refused = push(20, &both[0].token).is(429);
    assert!((1..=60).contains(&refused.header("retry-after").parse().unwrap()));
    push(20, &both[1].token).is(201);
    assert!(both.iter().all(|dashboard| dashboard.get("/api/servers")["total"] == 21));
}

#[test]
fn another_site_can_neither_read_nor_act() {
    let database = Database::sqlite();
    let dashboard = Dashboard::with(&database, &["--public-url", "https://audits.example.test"]);
    let with = |name, value| dashboard.api("GET /api/servers").header(name, value).send();
    for host in ["rebound.test", "localhost.rebound.test:80", "a@127.0.0.1", "audits.example.test.rebound.test"] {
        with("host", host).is(403).says("--public-url");
    }
    for origin in ["https://elsewhere.test", "null", "http://127.0.0.1:1", "http://audits.example.test"] {
        with("origin", origin).is(403).says("Origin");
    }
    with("host", "audits.example.test").is(200);
    with("origin", "https://audits.example.test").is(200);
    with("origin", &dashboard.origin).is(200);

    let cookie = dashboard.sign_in(&dashboard.token);
    let page = |route| dashboard.request(route).header("cookie", &cookie);
    page("POST /settings").body("name=n").send().is(403);
    page("POST /settings").body("name=n&csrf=guess").send().is(403);
    page("POST /api/tokens").json(&json!({"name": "n"})).send().is(401);
    assert_eq!(page("GET /api/tokens").send().is(200).json()["total"], 1);
    assert!(page("GET /nowhere").send().is(404).header("content-security-policy").starts_with("default-src 'none';"));
}

#[test]
fn the_default_database_is_private_and_holds_no_token() {
    let world = World::new();
    let token = world.run(&["dashboard", "token", "create", "ci"]).exits(0).stdout;
    assert!(token.starts_with("mcpb_") && token.lines().count() == 1);
    let file = world.path("home/.local/share/mcp-behave/dashboard.db");
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o77, 0);
    let stored = String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
    assert!(stored.contains("cipush") && !stored.contains(&token.trim()[5..]));
}
