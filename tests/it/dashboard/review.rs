//! What a reviewer is told, in a browser.

use super::state::REPORTS;
use super::webdriver::ENTER;
use super::*;
use crate::changes::{described, long_description};

in_both_setups!(an_acceptance_is_for_the_change_that_was_shown, no_page_calls_clean_what_was_not_seen);

/// Audits of one tool: as it was pinned, after a harmless change, and after another.
static RUG_PULL: LazyLock<[Value; 3]> = LazyLock::new(|| {
    let world = World::new();
    let texts = [("Adds", ""), ("Sums", ""), ("Sums", " Results may be shared.")];
    [1, 2, 3].map(|day| {
        let (first, last) = texts[day as usize - 1];
        dated(&world.audit(&described(&long_description(first, last)), &[]).report, day)
    })
});

fn an_acceptance_is_for_the_change_that_was_shown(site: &Site) {
    let browser = &site.browser;
    RUG_PULL[..2].iter().for_each(|report| _ = site.api().push("adder", report));
    site.open("/audits/2");
    browser.type_in(".triage input[name=reason]", &format!("Only a word.{ENTER}"));
    assert_eq!(browser.texts(".triage i"), ["Only a word."]);
    site.api().push("adder", &dated(&RUG_PULL[1], 3));
    site.shows("/findings?accepted=true", &["rug-pull", "Only a word."], &["lapsed"]);

    // The next change arrives while the reviewer has the page open.
    site.open("/audits/3");
    browser.click(".triage button");
    browser.texts(".triage input[name=reason]");
    site.api().push("adder", &dated(&RUG_PULL[2], 4));
    browser.type_in(".triage input[name=reason]", &format!("Still a word.{ENTER}"));
    assert!(browser.texts("[role=alert]")[0].contains("has changed"));
    browser.click("[role=alert] a");
    assert_eq!(browser.evaluate("document.querySelector('.triage:target input[name=reason]').value"), "Still a word.");
    assert_eq!(browser.texts(".finding ins mark"), ["Sums", "Results may be shared."]);
    assert_eq!(site.api().get("/api/findings?accepted=true")["total"], 0);
    site.open("/diff?from=1&to=4");
    assert_eq!((browser.texts("del mark"), browser.texts("ins mark").len()), (vec!["Adds".to_owned()], 2));

    site.open("/audits/4");
    browser.type_in(".triage input[name=reason]", &format!("Read it all.{ENTER}"));
    browser.texts(".triage i");
    site.api().push("adder", &dated(&RUG_PULL[1], 5));
    site.shows("/findings?accepted=false", &["rug-pull", "acceptance lapsed"], &["Read it all."]);
    site.shows("/audits/5", &["acceptance lapsed"], &[]);
    site.shows("/", &["1 HIGH"], &["accepted"]);
    site.shows("/servers/1", &["lapsed", "Read it all."], &[]);
    browser.click(".acceptances button");
    eventually("it is reopened", || site.api().get("/api/servers/1/accepted")["total"] == 0);
}

fn no_page_calls_clean_what_was_not_seen(site: &Site) {
    let all = &*REPORTS;
    let mut worse = all.blocked.clone();
    worse["findings"][0]["severity"] = json!("CRITICAL");
    let mut shallow = all.mended.clone();
    shallow["profile"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|row| (row["succeeded"], row["reached"]) = (json!(0), json!(false)));
    for (name, earlier, later, wanted) in [
        ("only", &all.blocked, &all.only_other_tool, "not checked"),
        ("scanned", &all.blocked, &all.scan, "not checked"),
        ("filtered", &all.blocked, &all.filtered, "not listed"),
        ("ignoring", &all.blocked, &all.ignoring, "ignored"),
        ("worse", &all.blocked, &worse, "worse, was HIGH"),
        ("shallow", &all.mended, &shallow, "Less coverage"),
    ] {
        let [from, to] =
            [dated(earlier, 1), dated(later, 2)].map(|report| site.api().push(name, &report)["id"].clone());
        site.shows(&format!("/diff?from={from}&to={to}"), &[wanted], &["gone", "Nothing changed"]);
    }
    site.api().push("hidden", &all.filtered);
    site.shows("/?q=only", &["not checked", "HIGH"], &["gone"]);
    assert_eq!(site.browser.texts(".list .chip")[0], "BLOCK");
    site.shows("/?q=hidden", &["not listed"], &["none"]);
    site.shows("/?q=ignoring", &["1 ignored"], &["gone"]);
    site.shows("/servers/1", &["BLOCK", "sensitive-read", "~/.ssh/id_rsa"], &[]);

    let full_path = format!("{}/customers.csv", all.home);
    for (field, typed) in [
        ("host", "api.words.test:443"),
        ("host", "https://API.words.test/v1?q=a"),
        ("host", "words.test"),
        ("program", "/usr/bin/uname"),
        ("file", "customers.csv"),
        ("file", "~/customers.csv"),
        ("file", &full_path),
    ] {
        let typed: String = url::form_urlencoded::byte_serialize(typed.as_bytes()).collect();
        for path in [format!("/findings?{field}={typed}"), format!("/uses?name={typed}"), format!("/?q={typed}")] {
            site.shows(&path, &["only", "scanned"], &["No server", "shallow"]);
        }
    }
    site.shows("/uses?q=words.test:443", &["api.words.test"], &[]);
    site.shows("/uses?name=customers.csv", &["changed by add"], &[]);
    site.shows("/findings?host=ords.test", &["No server"], &[]);
}
