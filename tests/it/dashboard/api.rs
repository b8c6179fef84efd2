use super::*;

on_both_databases!(
    an_audit_is_stored_once_and_read_back_whole,
    bad_input_is_named_and_stores_nothing,
    a_push_with_no_report_is_never_clean,
    the_latest_audit_is_the_newest_whatever_the_order_of_arrival,
    what_a_report_did_not_see_or_does_not_list_is_not_cleared,
    lists_are_filtered_and_paged,
    an_acceptance_is_carried_until_the_finding_gets_worse,
    a_cell_of_an_export_is_never_a_formula,
    every_documented_route_answers_as_its_schema_says,
);

fn an_audit_is_stored_once_and_read_back_whole(database: &Database) {
    let dashboard = Dashboard::on(database);
    let mut report = LEAKY.clone();
    report["of_a_later_release"] = json!("NUL \0 too");
    report["findings"][0]["message"] = json!("NUL \0 here");
    let first = dashboard.push("notes", &report);
    let again = dashboard.api("POST /api/audits").json(&payload("notes", &report)).send().is(200).json();
    assert_eq!((&again["id"], &again["duplicate"]), (&first["id"], &json!(true)));
    assert_eq!(dashboard.column("/api/servers", "audits"), json!([1]));
    let stored = dashboard.get(&format!("/api/audits/{}", first["id"]));
    assert_eq!(
        (&stored["report"], &stored["verdict"], &stored["pushed_by"]),
        (&report, &json!("BLOCK"), &json!("admin"))
    );
    let badge = format!("GET {}", dashboard.get("/api/servers/1")["badge"].as_str().unwrap());
    dashboard.request(&badge).send().is(200).says(">BLOCK<");
    dashboard.request("GET /badge/1.svg").send().is(404);

    dashboard.api("DELETE /api/servers/1").send().is(204);
    assert!(["audits", "findings", "uses"].iter().all(|list| dashboard.get(&format!("/api/{list}"))["total"] == 0));
}

fn bad_input_is_named_and_stores_nothing(database: &Database) {
    let dashboard = Dashboard::on(database);
    let with = |pointer: &str, value: Value| {
        let mut body = payload("notes", &LEAKY);
        *body.pointer_mut(pointer).unwrap() = value;
        body.to_string()
    };
    for (body, status, cause) in [
        ("{\"server\": ".to_owned(), 400, "not JSON"),
        ("[".repeat(10_000), 400, "recursion"),
        ("[]".to_owned(), 422, "must be an object"),
        ("{}".to_owned(), 422, "`server`"),
        (LEAKY.to_string(), 422, "mcp-behave push"),
        (json!({"server": {"name": "a"}}).to_string(), 422, "neither"),
        (with("/server/name", json!(" ")), 422, "`server.name`"),
        (with("/report/schema_version", json!(2)), 422, "schema_version 2"),
        (with("/report/findings", json!(null)), 422, "`report.findings`"),
        (with("/report/findings/1/severity", json!("FINE")), 422, "`report.findings[1].severity`"),
        (with("/report/findings/0", json!(7)), 422, "`report.findings[0]`"),
        (with("/report/verdict", json!("CLEAN")), 422, "`report.verdict`"),
        (with("/report/auditor_version", "x".repeat(33 << 20).into()), 413, "32 MiB"),
    ] {
        dashboard.api("POST /api/audits").body(body).send().is(status).says(cause);
    }
    assert_eq!(dashboard.get("/api/servers")["total"], 0);
    dashboard.api("GET /api/servers?verdict=fine").send().is(400).says("verdict");
    dashboard.api("GET /api/servers?verdikt=block").send().is(400).says("`verdikt`").says("q, verdict, category");
    dashboard.api("GET /api/servers?page=-1").send().is(400).says("page");
    dashboard.api("GET /api/audits/x").send().is(404);
    dashboard.api("GET /api/diff?from=1&to=2").send().is(404).says("audit");
    assert_eq!(dashboard.get("/api/servers?q=%00&page=4294967295&per_page=9999")["per_page"], 1000);
}

fn a_push_with_no_report_is_never_clean(database: &Database) {
    let dashboard = Dashboard::on(database);
    let push = |findings: Value| {
        let body = json!({"server": {"name": "old"}, "audit": {"status": "clean"}, "tools": [{"name": "t"}], "findings": findings});
        dashboard.api("POST /api/audits").json(&body).send();
        dashboard.get("/api/servers/1")["verdict"].clone()
    };
    let leak = json!([{"type": "network_egress", "severity": "high", "description": "out", "detail": "192.0.2.1:80"}]);
    assert_eq!([push(leak.clone()), push(json!([])), push(leak)], ["BLOCK", "INCONCLUSIVE", "BLOCK"]);
    assert_eq!(dashboard.get("/api/audits")["total"], 2);
    assert_eq!(dashboard.column("/api/findings?host=192.0.2.1", "rule"), json!(["undeclared-egress"]));

    let sparse =
        json!({"schema_version": 1, "verdict": "INCONCLUSIVE", "findings": [], "coverage": {"gaps": ["much"]}});
    assert_eq!(dashboard.push("sparse", &sparse)["verdict"], "INCONCLUSIVE");
}

fn the_latest_audit_is_the_newest_whatever_the_order_of_arrival(database: &Database) {
    let dashboard = Dashboard::on(database);
    for (report, day) in [(&LEAKY, 3), (&LEAKY, 1), (&HONEST, 2)] {
        dashboard.push("notes", &dated(report, day));
    }
    assert_eq!(dashboard.column("/api/audits?server=1", "id"), json!([1, 3, 2]));
    let changed = json!(["was ALLOW, 2 new behaviours, 3 new findings", "was BLOCK, 3 findings gone", ""]);
    assert_eq!(dashboard.column("/api/audits", "changed"), changed);
    assert_eq!(dashboard.get("/api/findings")["total"], 3);
    let diff = dashboard.get("/api/diff?from=3&to=1");
    assert!(diff["behavior_added"].to_string().contains("203.0.113.7") && diff["findings_added"][2].is_object());

    let mut ahead = HONEST.clone();
    ahead["started_at"] = json!("2999-01-01T00:00:00Z");
    dashboard.push("notes", &ahead);
    assert!(dashboard.get("/api/servers/1")["audited_at"].as_str().unwrap() < "2999");
}

fn what_a_report_did_not_see_or_does_not_list_is_not_cleared(database: &Database) {
    let dashboard = Dashboard::on(database);
    let (mut not_run, mut partial) = (dated(&HONEST, 2), dated(&LEAKY, 3));
    not_run["behavior"] = json!(null);
    (partial["findings"], partial["counts"]["hidden"]) = (json!([]), json!(3));
    for (name, reports) in [
        ("a", [&dated(&LEAKY, 1), &not_run]),
        ("b", [&not_run, &dated(&LEAKY, 1)]),
        ("c", [&dated(&LEAKY, 1), &partial]),
    ] {
        reports.into_iter().for_each(|report| _ = dashboard.push(name, report));
    }
    assert_eq!(dashboard.column("/api/servers", "verdict"), json!(["BLOCK", "BLOCK", "BLOCK"]));
    assert_eq!(dashboard.column("/api/servers?sort=name", "changed")[2], "3 findings not listed");
    assert_eq!(dashboard.get("/api/findings")["total"], 9);
}

fn lists_are_filtered_and_paged(database: &Database) {
    let dashboard = Dashboard::on(database);
    for (name, report) in [("b 100%", &HONEST), ("Äa", &HONEST), ("c", &LEAKY)] {
        dashboard.push(name, report);
    }
    let names = |query: &str| dashboard.column(&format!("/api/servers?{query}"), "name");
    assert_eq!(names("per_page=1"), json!(["c"]));
    assert_eq!(
        (names("q=%25"), names("q=äA"), names("verdict=block&q=FORMAT_note")),
        (json!(["b 100%"]), json!(["Äa"]), json!(["c"]))
    );
    assert_eq!((names("category=local"), names("changed=true")), (json!([]), json!([])));
    let pages = [1, 2].map(|page| dashboard.get(&format!("/api/servers?sort=name&per_page=2&page={page}")));
    assert_eq!(
        pages.map(|body| (body["items"].as_array().unwrap().len(), body["next_page"].clone())),
        [(2, json!(2)), (1, json!(null))]
    );

    let rules = |query: &str| dashboard.column(&format!("/api/findings?{query}"), "rule");
    assert_eq!(rules("host=203.0.113.7"), json!(["secret-exfiltration", "undeclared-egress"]));
    assert_eq!((rules("host=03.0.113.7"), rules("program=curl"), rules("server=1")), (json!([]), json!([]), json!([])));
    assert_eq!(
        (rules("severity=critical"), rules("rule=sensitive-read")),
        (json!(["secret-exfiltration"]), json!(["sensitive-read"]))
    );
    assert_eq!(dashboard.column("/api/uses?name=203.0.113.7", "used_by"), json!(["format_note"]));
}

fn an_acceptance_is_carried_until_the_finding_gets_worse(database: &Database) {
    let dashboard = Dashboard::on(database);
    dashboard.push("notes", &dated(&LEAKY, 1));
    dashboard.push("other", &dated(&LEAKY, 1));
    let path = format!("/api/servers/1/accepted/{}", LEAKY["findings"][1]["fingerprint"].as_str().unwrap());
    let accept =
        |path: &str, reason: &str| dashboard.api(&format!("PUT {path}")).json(&json!({"reason": reason})).send();
    let accepted = || dashboard.column("/api/findings?accepted=true", "accepted_because");
    accept(&path, " ").is(400).says("reason");
    accept("/api/servers/1/accepted/unknown", "Known.").is(404);
    accept(&path, "Known.").is(200);
    dashboard.push("notes", &dated(&LEAKY, 2));
    assert_eq!(accepted(), json!(["Known."]));
    let server = dashboard.get("/api/servers/1");
    assert_eq!((&server["accepted"], &server["verdict"]), (&json!(1), &json!("BLOCK")));

    let mut worse = dated(&LEAKY, 3);
    worse["findings"][1]["severity"] = json!("CRITICAL");
    dashboard.push("notes", &worse);
    assert_eq!(accepted(), json!([]));
    accept(&path, "Still known.").is(200);
    assert_eq!(accepted(), json!(["Still known."]));
    dashboard.api(&format!("DELETE {path}")).send().is(204);
    assert_eq!(accepted(), json!([]));
}

fn a_cell_of_an_export_is_never_a_formula(database: &Database) {
    let dashboard = Dashboard::on(database);
    dashboard.push("=1+1,\"x\"\n@y", &LEAKY);
    for list in ["servers", "findings"] {
        let sheet = dashboard.api(&format!("GET /api/{list}.csv")).send().is(200).text;
        let row = csv::Reader::from_reader(sheet.as_bytes()).into_records().next().unwrap().unwrap();
        assert_eq!(&row[1], "'=1+1,\"x\"\\n@y");
    }
}

fn every_documented_route_answers_as_its_schema_says(database: &Database) {
    let dashboard = Dashboard::on(database);
    dashboard.push("notes", &LEAKY);
    let document = dashboard.request("GET /api/openapi.json").send().is(200).json();
    let badge = dashboard.get("/api/servers/1")["badge"].as_str().unwrap().to_owned();
    let body = json!({"name": "n", "reason": "r", "url": "http://127.0.0.1:9/", "server": {"name": "other"}, "report": *HONEST});
    let paths = document["paths"].as_object().unwrap().iter();
    let mut routes: Vec<_> = paths
        .flat_map(|(path, methods)| methods.as_object().unwrap().iter().map(move |method| (path, method)))
        .collect();
    routes.sort_by_key(|(path, (method, _))| (*method == "delete", usize::MAX - path.len()));
    for (path, (method, operation)) in routes {
        let path = path.replace("tokens/{id}", "tokens/2").replace("{id}", "1").replace("/badge/{key}", &badge);
        let path = path.replace("{fingerprint}", LEAKY["findings"][0]["fingerprint"].as_str().unwrap());
        let route = format!("{} {}", method.to_uppercase(), path.replace("/diff", "/diff?from=1&to=1"));
        let is_public = operation["security"] == json!([]);
        dashboard.request(&route).send().is(if is_public { 200 } else { 401 });
        let reply = dashboard.api(&route).json(&body).send();
        let promised = &operation["responses"][reply.status.to_string()];
        assert!(promised.is_object(), "{route}: {}", reply.text);
        if let Some(schema) = promised.pointer("/content/application~1json/schema") {
            let schema = json!({"allOf": [schema], "components": document["components"]});
            jsonschema::validate(&schema, &reply.json()).unwrap_or_else(|error| panic!("{route}: {error}"));
        }
    }
}
