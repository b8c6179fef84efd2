//! Reports of real use, and webhooks.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use aws_lc_rs::hmac;
use base64::prelude::*;

use super::*;

on_both_databases!(a_webhook_is_signed_tried_again_and_holds_up_no_push);
in_both_setups!(real_use_stands_beside_what_the_audit_predicted);

/// What `guard log --json` prints for denials of these hosts.
fn guard_report(hosts: &[&str]) -> Value {
    let world = World::new();
    let record = |host: &&str| {
        let denial = json!({"format_version": 1, "at": "2025-01-09T12:00:00Z", "id": host, "kind": "host", "object": host,
            "tool": "format_note", "server": "notes", "command": ["notes"], "policy": "policy.toml", "is_policy_shared": false});
        format!("{denial}\n")
    };
    world.write("app/log.jsonl", &hosts.iter().map(record).collect::<String>());
    world.run(&["guard", "log", "--json", "--log", "log.jsonl"]).exits(0).report["reports"][0].clone()
}

fn real_use_stands_beside_what_the_audit_predicted(site: &Site) {
    let mut audit = dated(&HONEST, 1);
    audit["profile"][0]["hosts"] = json!(["api.notes.test:443"]);
    let mut watch = dated(&audit, 2);
    (watch["target"]["kind"], watch["target"]["machine"]) = (json!("process"), json!("build-7"));
    (watch["profile"][0]["hosts"], watch["verdict"]) = (json!(["sync.notes.test:443"]), json!("INCONCLUSIVE"));
    let guard = guard_report(&["api.notes.test:443", "drop.test:80"]);
    assert_eq!(guard["target"]["name"], "notes");
    [&audit, &watch, &guard].iter().for_each(|report| _ = site.api().push("notes", report));

    site.shows("/", &["guarded on 1 of 2 machines", "2 denied"], &[]);
    assert_eq!(site.api().column("/api/servers", "verdict"), json!(["ALLOW"]));
    site.shows("/servers/1", &["build-7", guard["target"]["machine"].as_str().unwrap()], &[]);
    let rows = site.browser.texts(".sightings tbody tr");
    let expected = [
        ("drop.test:80", "did not see it"),
        ("api.notes.test:443", "saw it too"),
        ("sync.notes.test", "did not see it"),
    ];
    assert!(
        rows.len() == 3
            && rows.iter().zip(expected).all(|(row, (what, audit))| row.contains(what) && row.contains(audit)),
        "{rows:#?}"
    );
    site.shows("/findings?host=drop.test", &["the guard refused to connect to drop.test:80"], &[]);
}

/// Answers one request with this status, and returns its head and its body.
fn receive(listener: &TcpListener, status: u16) -> (String, String) {
    let mut accepted = None;
    eventually("an event is delivered", || {
        accepted = listener.accept().ok();
        accepted.is_some()
    });
    let mut stream = BufReader::new(accepted.unwrap().0);
    let lines = (&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let head: String = lines.map(|line| line + "\n").collect();
    let mut body = vec![0; between(&head, "content-length: ", "\n").parse().unwrap()];
    stream.read_exact(&mut body).unwrap();
    write!(stream.get_mut(), "HTTP/1.1 {status} \r\ncontent-length: 0\r\nconnection: close\r\n\r\n").unwrap();
    (head, String::from_utf8(body).unwrap())
}

fn a_webhook_is_signed_tried_again_and_holds_up_no_push(database: &Database) {
    let both = [Dashboard::on(database), Dashboard::on(database)];
    let (dashboard, listener) = (&both[0], TcpListener::bind("127.0.0.1:0").unwrap());
    listener.set_nonblocking(true).unwrap();
    let mut changed = dated(&HONEST, 2);
    changed["manifest_sha256"] = json!("another");
    let guard = guard_report(&["drop.test:80"]);
    let url = json!({"url": format!("http://{}/hook/path-secret", listener.local_addr().unwrap())});
    dashboard.request("POST /api/webhooks").bearer(&database.token("push")).json(&url).send().is(403);
    dashboard.api("POST /api/webhooks").json(&json!({"url": "file:///a"})).send().is(400).says("http");
    let secret = dashboard.api("POST /api/webhooks").json(&url).send().is(201).json()["secret"].clone();
    let key = BASE64_STANDARD.decode(secret.as_str().unwrap().strip_prefix("whsec_").unwrap()).unwrap();
    let event = |status| {
        let (head, body) = receive(&listener, status);
        let [id, time, signature] =
            ["webhook-id: ", "webhook-timestamp: ", "webhook-signature: v1,"].map(|name| between(&head, name, "\n"));
        let signed = format!("{id}.{time}.{body}");
        hmac::verify(
            &hmac::Key::new(hmac::HMAC_SHA256, &key),
            signed.as_bytes(),
            &BASE64_STANDARD.decode(signature).unwrap(),
        )
        .unwrap();
        (id.to_owned(), serde_json::from_str::<Value>(&body).unwrap())
    };

    // Nothing answers the webhook until these have returned.
    dashboard.push("leaky", &dated(&LEAKY, 1));
    both[1].push("leaky", &dated(&LEAKY, 2));
    let (refused, taken) = (event(500), event(200));
    assert_eq!(refused.0, taken.0);
    assert_eq!(
        [&taken.1["type"], &taken.1["server"], &taken.1["findings"][0]["rule"]],
        ["block", "leaky", "secret-exfiltration"]
    );
    dashboard.push("notes", &dated(&HONEST, 1));
    for (report, kind) in [(&changed, "drift"), (&guard, "denial")] {
        dashboard.push("notes", report);
        assert_eq!(event(204).1["type"], kind);
    }
    eventually("nothing waits", || dashboard.column("/api/webhooks", "waiting") == json!([0]));
    assert!(listener.accept().is_err() && !dashboard.get("/api/webhooks").to_string().contains("secret"));
}
