use super::*;

pub const MARKUP: &str = "\"'><img src=x onerror=alert(1)></textarea></title><script>alert(1)</script>\u{202e}";
pub const PAGES: [&str; 9] = [
    "/",
    "/servers/1",
    "/audits/2",
    "/diff?from=1&to=2",
    "/diff?from=2&to=1",
    "/findings",
    "/uses",
    "/findings?host=203.0.113.7",
    "/settings",
];

/// Adds the markup to every text that is free to hold any.
fn marked(value: &Value, field: &str) -> Value {
    let fixed =
        ["kind", "severity", "confidence", "analyzer", "phase", "verdict", "isolation", "network", "pin", "outcome"];
    match value {
        Value::String(text) if !fixed.contains(&field) && field != "transport" && field != "depth" => {
            format!("{text}{MARKUP}").into()
        }
        Value::Array(items) => items.iter().map(|item| marked(item, field)).collect(),
        Value::Object(fields) => fields.iter().map(|(name, value)| (name.clone(), marked(value, name))).collect(),
        other => other.clone(),
    }
}

pub fn fill_with_markup(dashboard: &Dashboard) {
    let details =
        json!({"name": MARKUP, "description": MARKUP, "githubUrl": MARKUP, "author": MARKUP, "category": MARKUP});
    let mut report = marked(&LEAKY, "");
    report["profile"][0]["hosts"] = json!(["203.0.113.7"]);
    let token = dashboard.api("POST /api/tokens").json(&json!({"name": MARKUP, "role": "admin"})).send().is(201).json();
    let as_markup = |route: &str| dashboard.request(route).bearer(token["token"].as_str().unwrap());
    for report in [dated(&HONEST, 1), report] {
        as_markup("POST /api/audits").json(&json!({"server": details, "report": report})).send().is(201);
    }
    let fingerprint = dashboard.column("/api/findings", "fingerprint")[0].clone();
    let fingerprint =
        percent_encoding::utf8_percent_encode(fingerprint.as_str().unwrap(), percent_encoding::NON_ALPHANUMERIC);
    as_markup(&format!("PUT /api/servers/1/accepted/{fingerprint}")).json(&json!({"reason": MARKUP})).send().is(200);
}

on_both_databases!(markup_stays_text_on_every_page);

fn markup_stays_text_on_every_page(database: &Database) {
    let dashboard = Dashboard::on(database);
    fill_with_markup(&dashboard);
    let cookie = dashboard.sign_in(&dashboard.token);
    let asked: String = url::form_urlencoded::byte_serialize(MARKUP.as_bytes()).collect();
    let reflected = ["/?q=", "/findings?program=", "/uses?name=", "/?sort="].map(|start| format!("{start}{asked}"));
    for path in PAGES.into_iter().chain(reflected.iter().map(String::as_str)) {
        let page = dashboard.request(&format!("GET {path}")).header("cookie", &cookie).send().says("alert(1)").text;
        assert!(
            ["<script", "<img src=x", "\"'>", "\u{202e}", "src=\"http"].iter().all(|markup| !page.contains(markup)),
            "{path}:\n{page}"
        );
    }
}
