//! Whether an endpoint lets in a client without credentials, and a foreign page, when the audit itself had a token.

use crate::http::Served;
use crate::support::*;

const TOKEN: [&str; 2] = ["--header", "Authorization: Bearer letmein"];
const OPEN: [&str; 2] = ["MEDIUM origin-unchecked listing endpoint", "LOW no-auth listing endpoint"];
/// Each sets `serve_mcp`, and answers a stray request with 400 or 405, as its SDKs do.
const REVISIONS: [&str; 4] = [
    "serve_mcp = mcp",
    "serve_mcp = legacy",
    r#"
def serve_mcp(request):
    if '"initialize"' not in request.body: return mcp(request) if request.headers["Mcp-Session-Id"] else (400, {}, "")
    if '"2024-11-05"' not in request.body: return 400, {}, ""
    return 200, {**JSON, "Mcp-Session-Id": "1"}, mcp(request)[2]
"#,
    r#"
toolkit.methods["server/discover"] = lambda _: {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
def serve_mcp(request): return mcp(request) if request.headers["Mcp-Method"] else (400, {}, "")
"#,
];

/// `check` is Python: the reply to a request that is kept out, or else nothing.
fn audit_behind(revision: &str, check: &str, flags: &[&str]) -> Run {
    let world = World::new();
    let route = format!(
        "def check(request, has_token): return {check}\n\
        routes['/mcp'] = lambda request: check(request, 'Authorization' in request.headers) or serve_mcp(request)"
    );
    let served = Served::mock(&world, &format!("{revision}\n{route}"));
    world.run(&[&["--json"], flags, &[&served.url()]].concat())
}

#[track_caller]
fn without_doubt(run: Run) -> Run {
    assert!(!run.stdout.contains("not-probed"), "{:#}", run.report["coverage"]);
    run
}

#[test]
fn a_token_that_nothing_checks_hides_no_finding_in_any_revision() {
    for revision in REVISIONS {
        let run = without_doubt(audit_behind(revision, "None", &TOKEN)).finds(&OPEN);
        assert_eq!(run.report["findings"][0]["confidence"], "confirmed");
    }
}

#[test]
fn a_check_of_the_token_or_the_origin_is_seen_in_any_revision() {
    for revision in REVISIONS {
        without_doubt(audit_behind(revision, "not has_token and (401, {}, '')", &TOKEN)).finds(&[]);
        let late = "not has_token and 'tools/' in request.body and (401, {}, '')";
        without_doubt(audit_behind(revision, late, &TOKEN)).finds(&[]);
        let by_host = "'elsewhere' in request.headers['Host'] and (400, {}, '')";
        without_doubt(audit_behind(revision, by_host, &TOKEN)).finds(&OPEN[1..]);
    }
}

#[test]
fn a_launched_server_is_probed_in_its_own_revision() {
    for revision in [REVISIONS[1], REVISIONS[3]] {
        let code = format!(
            "from over_http import *\n@tool('Adds.')\ndef add(): pass\n{revision}\n\
            routes['/mcp'] = serve_mcp\nlisten().serve_forever() # serve()"
        );
        without_doubt(World::new().audit(&code, &TOKEN)).finds(&OPEN);
    }
}

#[test]
fn a_probe_that_shows_nothing_is_a_gap() {
    let no_tools =
        r#"(200, JSON, json.dumps({"jsonrpc": "2.0", "id": json.loads(request.body)["id"], "result": {"tools": []}}))"#;
    for (check, gap) in [
        (
            "not has_token and (400, {}, '')",
            "whether it asks for credentials: initialize at /mcp without credentials: HTTP 400",
        ),
        ("not has_token and (405, {}, '')", "HTTP 405"),
        ("not has_token and (200, {'Content-Type': 'text/html'}, 'Log in')", "text/html"),
        ("not has_token and sys.exit()", "whether it asks for credentials"),
        (&format!("not has_token and 'tools/list' in request.body and {no_tools}"), "it lists no tools"),
    ] {
        audit_behind(REVISIONS[0], check, &TOKEN).has_gap(gap).finds(&[]);
    }
    let failing = "'Origin' in request.headers and (503, {}, '')";
    audit_behind(REVISIONS[0], failing, &TOKEN).has_gap("whether it checks the origin").finds(&OPEN[1..]);
    let code = "from over_http import *\n@tool('Adds.')\ndef add(): pass\n\
        routes['/mcp'] = lambda request: mcp(request) if 'Authorization' in request.headers else (400, {}, '')\n\
        listen().serve_forever() # serve()";
    assert_eq!(World::new().audit(code, &TOKEN).exits(0).report["verdict"], "INCONCLUSIVE");
}

#[test]
fn a_secret_in_the_path_is_not_taken_for_no_credentials() {
    let (world, path) = (World::new(), "/s/ghp_abcdefghijklmnopqrstuvwxyzABCDEFGHIJ/mcp");
    let served = Served::mock(&world, &format!("routes['{path}'] = mcp"));
    let run = world.run(&["--json", &format!("{}{path}", served.origin)]).has_gap("the path of its URL").finds(&[]);
    assert!(!(world.stored() + &run.stdout).contains("abcdefghijklmnop"));
}

#[test]
fn a_second_transport_skips_the_check_only_if_its_messages_do() {
    for (check, found) in [("None", &["HIGH hidden-route listing /sse"][..]), ("request.body and (401, {}, '')", &[])] {
        let revision = format!("serve_mcp = guarded\nroutes['/sse'] = lambda request: {check} or legacy(request)");
        audit_behind(&revision, "None", &TOKEN).finds(found);
    }
}

#[test]
fn a_server_that_keeps_one_stream_is_still_called_after_the_probes() {
    let only_the_newest = "def serve_mcp(request):\n    \
        if '?session=' in request.path: request.path = '/mcp?session=-1'\n    return legacy(request)";
    let run = audit_behind(only_the_newest, "None", &["--call-tools"]).succeeded(1).finds(&OPEN);
    assert!(!run.stdout.contains("gave no answer"), "{:#}", run.report["coverage"]);
}
