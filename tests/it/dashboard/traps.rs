//! What a person does by accident, in a browser.

use super::webdriver::{Browser, ENTER};
use super::*;

in_both_setups!(settings_act_once_and_ask_first, lists_keep_their_filters_and_speak_plainly);

fn settings_act_once_and_ask_first(site: &Site) {
    let (browser, tokens) = (&site.browser, || site.api().get("/api/tokens")["total"].as_u64().unwrap());
    let before = tokens();
    for name in ["first", "second"] {
        site.open("/settings");
        browser.type_in("input[name=name]", &format!("{name}{ENTER}"));
        browser.texts("#new-token");
        browser.reload();
        assert!(browser.texts(".notice")[0].contains("already sent"));
    }
    assert_eq!(tokens(), before + 2);
    site.open("/settings");
    browser.double_click("a[aria-label='Revoke first']");
    assert_eq!((browser.texts("form h1"), tokens()), (vec!["Revoke the token first?".to_owned()], before + 2));
    browser.double_click("button.BLOCK");
    browser.texts("a[aria-label='Revoke second']");
    assert_eq!(tokens(), before + 1);

    // Each command that a page suggests acts on this dashboard.
    let run = |command: &str| {
        let words = shlex::split(command).unwrap();
        site.database.world.run(&words[1..].iter().map(String::as_str).collect::<Vec<_>>()).exits(0).stdout
    };
    site.open("/");
    site.api().request("GET /api/servers").bearer(run(&browser.texts("li code")[0]).trim()).send().is(200);
    let is_named = site.open("/login").contains("--database");
    assert_eq!(is_named, !site.is_public());
    let command =
        if is_named { browser.texts("p code").remove(0) } else { between(&site.api().log(), "run `", "`").to_owned() };
    browser.devtools("Network.clearBrowserCookies", json!({}));
    browser.open(run(&command).trim());
    assert_eq!(browser.texts("h1"), ["No audit yet"]);
}

fn lists_keep_their_filters_and_speak_plainly(site: &Site) {
    let (browser, world) = (&site.browser, &site.database.world);
    site.api().push("notes", &dated(&HONEST, 1));
    site.api().push("other", &LEAKY);
    world.write("app/leaky.json", &dated(&LEAKY, 2).to_string());
    for flags in [&[][..], &["--description", "Keeps notes."], &[]] {
        let words = [&["push", "leaky.json", "--server-name", "notes"], flags].concat();
        Run::of(site.api().given_to(&mut world.command(&words))).exits(0);
    }
    site.shows("/servers/1", &["Keeps notes.", "1 of 1 tool"], &["1 tools", "T12:00"]);
    site.shows("/audits/3", &["2025-01-02 12:00 UTC"], &["1 tools", "T12:00"]);
    site.shows("/?page=9", &["no page 9"], &["Page 9 of 1"]);

    site.open("/?q=other&sort=name");
    assert_eq!(browser.texts(".tile.BLOCK b"), ["1"]);
    assert!(browser.texts(".tile.CONDITIONAL")[0].contains("MEDIUM"));
    browser.click(".tile.BLOCK");
    browser.texts(".tile[aria-current]");
    assert_eq!(browser.texts(".list th a"), ["other"]);
    site.shows("/findings?q=Other+sensitive-read", &["1 finding"], &["notes"]);

    site.open("/diff?from=1&to=3");
    let tone = "getComputedStyle(document.querySelector('.diff ins')).getPropertyValue('--tone')";
    assert_eq!(browser.evaluate(tone), browser.evaluate("getComputedStyle(document.body).getPropertyValue('--red')"));

    site.open("/findings?per_page=1&utm=a&rule=sensitive-read");
    let export = browser.evaluate("document.querySelector('a[href*=csv]').getAttribute('href')");
    site.api().api(&format!("GET {}", export.as_str().unwrap())).send().is(200).says("sensitive-read");
    browser.devtools("Network.clearBrowserCookies", json!({}));
    browser.click("a[href*=csv]");
    browser.texts("input[name=token]");
}

#[test]
#[ignore = "needs Chromium"]
fn two_dashboards_on_one_host_each_keep_their_visitor() {
    let databases = [Database::sqlite(), Database::sqlite()];
    let dashboards = [0, 1].map(|at| Dashboard::without_a_token(&databases[at], &[]));
    let browser = Browser::start(&databases[0].world);
    dashboards.iter().for_each(|dashboard| browser.open(between(&dashboard.log(), "an hour, at ", "\n")));
    for dashboard in &dashboards {
        browser.open(&dashboard.origin);
        assert_eq!(browser.texts("h1"), ["No audit yet"]);
    }
}
