//! Reports that come as files: watched, imported or pushed.

use std::io::Write;

use super::*;
use crate::real_servers::installed;

#[test]
fn a_watched_folder_takes_whole_files_and_keeps_bad_ones() {
    let database = Database::sqlite();
    let (dashboard, world) = (Dashboard::with(&database, &["--watch", "inbox"]), &database.world);
    let arrives = |path: &str| eventually(path, || world.path(&format!("app/inbox/{path}")).exists());
    let mut open = File::create(world.path("app/inbox/open.jsonl")).unwrap();
    writeln!(open, "{}", dated(&HONEST, 1)).unwrap();
    let text = dated(&HONEST, 3).to_string();
    world.write("app/inbox/half.json", &text[..100]);
    world.write("app/inbox/notes.txt", "not a report");
    world.write("app/inbox/z-bad.jsonl", &format!("{}\n{{broken\n", dated(&LEAKY, 1)));
    arrives("rejected/z-bad.jsonl.reason");
    let reason = || world.read("app/inbox/rejected/z-bad.jsonl.reason");
    eventually("the reason is written", || reason().starts_with("line 2 is not JSON"));
    assert_eq!(dashboard.column("/api/audits", "pushed_by"), json!(["z-bad.jsonl"]));

    writeln!(open, "{}", dated(&HONEST, 2)).unwrap();
    drop(open);
    world.write("app/inbox/half.json", &text);
    arrives("imported/open.jsonl");
    arrives("imported/half.json");
    world.write("app/inbox/half.json", &text);
    arrives("imported/2-half.json");
    assert_eq!(dashboard.get("/api/audits")["total"], 4);
    assert!(world.path("app/inbox/notes.txt").exists());
}

#[test]
fn an_imported_file_can_be_deleted() {
    let database = Database::sqlite();
    database.world.write("app/inbox/a.json", &LEAKY.to_string());
    let dashboard = Dashboard::with(&database, &["--watch", "inbox", "--delete-after-import"]);
    eventually("the folder is empty", || database.world.path("app/inbox").read_dir().unwrap().count() == 0);
    assert_eq!(dashboard.column("/api/servers", "name"), json!(["python3 leaky_server.py"]));
}

#[test]
fn import_and_push_take_several_reports_and_agree_on_what_is_the_same() {
    let database = Database::sqlite();
    let (dashboard, world) = (Dashboard::on(&database), &database.world);
    world.write("app/several.json", &format!("{:#}", json!({"schema_version": 1, "reports": [*HONEST, *LEAKY]})));
    world.write("app/lines.jsonl", &format!("{}\r\n{{\"cut\n\n{}\n", *HONEST, dated(&HONEST, 1)));
    database.run(&["import", "several.json", "absent.json"]).exits(1).says("imported 2 audits").says("absent.json");
    let pushed = Run::of(dashboard.given_to(&mut world.command(&["push", "lines.jsonl"]))).exits(2).says("line 2");
    let is_known = |line| serde_json::from_str::<Value>(line).unwrap()["duplicate"] == true;
    assert_eq!(pushed.stdout.lines().map(is_known).collect::<Vec<_>>(), [true, false]);
    assert_eq!(dashboard.column("/api/servers", "audits"), json!([1, 2]));
}

#[test]
#[ignore = "installs the Python tool"]
fn the_python_tool_s_own_push_is_accepted() {
    let database = Database::sqlite();
    let dashboard = Dashboard::on(&database);
    database.world.write("app/report.json", crate::push::PYTHON_REPORT);
    let mut push = Command::new(format!("{}/bin/mcp-behave", installed("python-tool")));
    push.args(["push", "report.json", "--server-name", "old"]).env_clear().current_dir(database.world.path("app"));
    Run::of(dashboard.given_to(&mut push)).exits(0);
    assert_eq!(dashboard.column("/api/servers?q=old", "verdict"), json!(["BLOCK"]));
    assert_eq!(dashboard.column("/api/uses", "name"), json!(["192.0.2.1"]));
}
