use super::pages::{PAGES, fill_with_markup};
use super::webdriver::{Browser, ENTER, TAB};
use super::*;

#[test]
#[ignore = "needs Chromium"]
fn a_person_signs_in_pushes_filters_compares_and_accepts() {
    let database = Database::sqlite();
    let (mut dashboard, world) = (Dashboard::without_a_token(&database, &[]), &database.world);
    let browser = Browser::start(world);
    browser.open(between(&dashboard.log(), "an hour, at ", "\n"));
    assert_eq!(browser.texts("h1"), ["No audit yet"]);
    browser.click("main a[href='/settings']");
    browser.type_in("input[name=name]", &format!("laptop{ENTER}"));
    dashboard.token = browser.texts("#new-token").remove(0);

    let audit_and_push = |name, target| {
        world.run(&["--json", "--depth", "quick", "--name", name, "--output", "report.json", "python3", target]);
        Run::of(dashboard.given_to(&mut world.command(&["push", "report.json"]))).exits(0);
    };
    audit_and_push("notes", "honest_server.py");
    audit_and_push("notes", "leaky_server.py");
    audit_and_push("honest", "honest_server.py");
    browser.click("nav a[href='/']");
    assert_eq!(browser.texts(".list th a"), ["notes", "honest"]);
    browser.type_in("input[name=q]", &format!("hon{ENTER}"));
    browser.texts("input[value=hon]");
    assert_eq!(browser.texts(".list th a"), ["honest"]);
    browser.click("nav a[href='/']");
    browser.texts("input[value='']");
    browser.click(".tile.BLOCK");
    browser.texts(".tile[aria-current]");
    assert_eq!(browser.texts(".list th a"), ["notes"]);

    browser.click(".list th a");
    browser.click("form[action='/diff'] button");
    assert!(browser.texts(".diff ins").contains(&"format_note reaches 203.0.113.7".to_owned()));
    browser.click("li a[href^='/audits/2#']");
    browser.type_in(".triage:target input[name=reason]", &format!("Our own key.{TAB}{ENTER}"));
    assert_eq!(browser.texts(".triage i"), ["Our own key."]);
    audit_and_push("notes", "leaky_server.py");
    browser.open(&format!("{}/findings?accepted=true", dashboard.origin));
    assert_eq!(browser.texts(".list i"), ["Our own key."]);

    browser.click("form[action='/logout'] button");
    browser.type_in("input[name=token]", &format!("{}{ENTER}", dashboard.token));
    assert_eq!(browser.texts(".bar form span"), ["laptop"]);
    assert_eq!(browser.complaints(), json!([]));
}

#[test]
#[ignore = "needs Chromium"]
fn every_page_fits_a_phone_goes_dark_and_runs_no_markup() {
    let database = Database::sqlite();
    let (dashboard, browser) = (Dashboard::on(&database), Browser::start(&database.world));
    fill_with_markup(&dashboard);
    browser.open(&format!(
        "{}/login?code={}",
        dashboard.origin,
        between(&database.run(&["link"]).stdout, "code=", "\n")
    ));
    browser.devtools(
        "Emulation.setDeviceMetricsOverride",
        json!({"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": false}),
    );
    browser.devtools(
        "Emulation.setEmulatedMedia",
        json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]}),
    );
    for path in PAGES {
        browser.open(&format!("{}{path}", dashboard.origin));
        let facts =
            "[document.body.innerText.includes('<script>'), document.querySelectorAll('script, [onerror]').length,
            document.documentElement.scrollWidth <= innerWidth, getComputedStyle(document.body).backgroundColor]";
        assert_eq!(browser.evaluate(facts), json!([true, 0, true, "rgb(17, 21, 28)"]), "{path}");
    }
    assert_eq!(browser.complaints(), json!([]));
}
