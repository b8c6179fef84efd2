//! `--login`, against an authorization server and a browser of the test's own.

use serde_json::{Value, json};

use crate::http::Served;
use crate::support::*;

/// A token is `letmein` and its scopes. `needs` gives the scope that a message needs, or `None` if it is public.
const OAUTH: &str = r#"
import base64
from urllib.parse import parse_qsl, urlsplit
page, registration, secret, answer = f"{here}/authorize", {"registration_endpoint": f"{here}/register"}, None, "code=granted"
logins, expired, withheld = [], [], None
def needs(body): return "read"
def as_json(**fields): return 200, JSON, json.dumps(fields)
def authorize(request):
    query = dict(parse_qsl(urlsplit(request.path).query))
    assert query["code_challenge_method"] == "S256"
    logins.append(query)
    with open("logins", "w") as file: json.dump(logins, file)
    return 302, {"Location": f"{query['redirect_uri']}?{answer}&state={query['state']}"}, ""
def token(request):
    given = base64.b64decode(request.headers.get("Authorization", "Basic ")[6:]).decode()
    if secret and given != f"mine:{secret}": return 401, JSON, json.dumps({"error": "invalid_client", "error_description": given})
    scopes = [scope for scope in logins[-1]["scope"].split() if scope != withheld]
    return as_json(access_token=".".join(["letmein", *scopes, str(len(expired))]), token_type="Bearer", refresh_token="again")
def protected(request):
    bearer, scope = request.headers.get("Authorization", ""), needs(request.body)
    if scope and (not bearer or bearer in expired): return 401, {"WWW-Authenticate": f'Bearer scope="{scope}"'}, ""
    if scope and scope not in bearer.split("."):
        return 403, {"WWW-Authenticate": f'Bearer error="insufficient_scope", scope="{scope}"'}, ""
    toolkit.functions["looks"] = lambda: f"seen by {bearer}"
    return serve_mcp(request)
serve_mcp = mcp
routes.update({
    "/mcp": protected,
    "/.well-known/oauth-protected-resource/mcp": lambda _: as_json(resource=f"{here}/mcp", authorization_servers=[here]),
    "/.well-known/oauth-authorization-server": lambda _: as_json(
        issuer=here, authorization_endpoint=page, token_endpoint=f"{here}/token", **registration,
        response_types_supported=["code"], code_challenge_methods_supported=["S256"]),
    "/register": lambda request: (201, JSON, json.dumps({**json.loads(request.body), "client_id": "registered"})),
    "/authorize": authorize,
    "/token": token,
})
"#;
const BROWSER: &str =
    "#!/usr/bin/env python3\nimport sys, urllib.request\nopen('opened', 'w')\nurllib.request.urlopen(sys.argv[1])\n";
const SECRET: &str = "realClientSecret";
const CALL_BOTH: [&str; 4] = ["--login", "--call-tools", "--only", "looks,deletes"];

/// Also checks that no token or secret is shown or stored.
fn audit_with(settings: &str, flags: &[&str]) -> (Run, World) {
    let world = World::new();
    let served = Served::mock(&world, &format!("{OAUTH}{settings}"));
    world.write_program("browser", BROWSER);
    let mut command = world.command(&[&["--json"], flags, &[&served.url()]].concat());
    let run = Run::of(command.env("BROWSER", world.path("browser")).env("MCP_BEHAVE_CLIENT_SECRET", SECRET));
    let everything = world.stored() + &run.stdout + &run.stderr;
    assert!(!everything.contains("letmein") && !everything.contains(SECRET), "{everything}");
    (run, world)
}

/// This field of each request that the login page got.
fn asked(world: &World, field: &str) -> Vec<Value> {
    let logins: Vec<Value> = serde_json::from_str(&world.read("app/logins")).unwrap();
    logins.iter().map(|login| login[field].clone()).collect()
}

#[test]
fn login_goes_through_the_browser_and_opens_only_web_pages() {
    let (run, world) = audit_with("", &CALL_BOTH);
    run.exits(0).succeeded(2).finds(&[]);
    assert_eq!(asked(&world, "client_id"), ["registered"]);
    let (run, world) = audit_with("page = 'file:///bin/true'", &["--login"]);
    run.exits(1).says("was not opened");
    assert!(!world.path("app/opened").exists());
    audit_with("answer = 'error=access_denied'", &["--login"]).0.exits(1).says("answered `access_denied`");
}

#[test]
fn a_registered_client_logs_in_with_its_secret_and_its_redirect_uri() {
    let settings = format!("registration, secret = {{}}, '{SECRET}'");
    audit_with(&settings, &["--login"]).0.exits(1).says("no dynamic registration").says("--client-id");
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let uri = format!("http://localhost:{port}/back");
    let (run, world) =
        audit_with(&settings, &["--login", "--client-id", "mine", "--redirect-uri", &uri, "--scope", "read,more"]);
    run.exits(0).finds(&[]);
    assert_eq!(
        ["client_id", "redirect_uri", "scope"].map(|field| asked(&world, field)),
        [["mine"], [&uri], ["more read"]]
    );
    let other = "registration, secret = {}, 'another'";
    audit_with(other, &["--login", "--client-id", "mine"]).0.exits(1).says("invalid_client");
    audit_with(other, &["--login", "--client-id", "mine", "--client-secret", "another"]).0.exits(0);
}

#[test]
fn a_secret_goes_only_to_the_issuer_that_was_named() {
    let (run, world) = audit_with("", &["--login", "--client-id", "mine", "--issuer", "https://login.test"]);
    run.exits(1).says("issuer mismatch");
    assert!(!world.path("app/opened").exists() && !world.read("app/stderr").contains("/token"));
}

#[test]
fn a_metadata_document_is_the_client_id_where_the_server_takes_one() {
    let flags = ["--login", "--client-metadata-url", "https://client.test/mcp.json"];
    let takes_one = "registration = {'client_id_metadata_document_supported': True}";
    for (settings, id) in [(takes_one, flags[2]), ("", "registered")] {
        let (run, world) = audit_with(settings, &flags);
        run.exits(0);
        assert_eq!(asked(&world, "client_id"), [id]);
    }
    audit_with(takes_one, &["--login"]).0.exits(1).says("--client-metadata-url");
    audit_with("registration = {}", &flags).0.exits(1).says("takes no metadata document");
}

#[test]
fn a_challenge_after_the_handshake_is_answered() {
    for transport in ["mcp", "legacy"] {
        let settings = format!("serve_mcp = {transport}\ndef needs(body): return 'tools/' in body and 'read'");
        let run = audit_with(&settings, &CALL_BOTH).0.exits(0).succeeded(2).finds(&[]);
        assert_eq!(run.report["declared"]["tools"], json!(["looks", "deletes"]));
        audit_with(&settings, &[]).0.exits(4).has_gap("use `--login`").finds(&[]);
    }
    let (run, world) = audit_with("def needs(body): return 'deletes' in body and 'write'", &CALL_BOTH);
    run.exits(0).succeeded(2);
    assert_eq!(world.replies(), ["seen by ", "gone"]);
}

#[test]
fn a_step_up_keeps_the_old_scopes_and_is_asked_for_once() {
    let needs = "def needs(body): return 'write' if 'deletes' in body else 'read'";
    for (withheld, succeeded) in [("None", 2), ("'write'", 1)] {
        let (run, world) = audit_with(&format!("withheld = {withheld}\n{needs}"), &CALL_BOTH);
        run.exits(0).succeeded(succeeded);
        assert_eq!(asked(&world, "scope"), ["read", "read write"]);
    }
    let endless = "def needs(body): return f'more{len(logins)}' if 'deletes' in body else 'read'";
    audit_with(endless, &CALL_BOTH).0.succeeded(1).has_gap("still asks for another token");
}

#[test]
fn a_token_that_expires_is_refreshed_without_the_browser() {
    let settings = "def needs(body):\n    if 'deletes' in body and not expired: expired.append('Bearer letmein.read.0')\n    return 'read'";
    let (run, world) = audit_with(settings, &CALL_BOTH);
    run.exits(0).succeeded(2);
    assert_eq!(asked(&world, "scope"), ["read"]);
}

#[test]
fn a_flag_that_cannot_work_is_named() {
    let world = World::new();
    for (flag, value) in [
        ("--redirect-uri", "http://client.test/back"),
        ("--client-metadata-url", "http://client.test/mcp.json"),
        ("--client-id", " "),
        ("--issuer", "login"),
    ] {
        world.run(&["--login", flag, value, "python3", "honest_server.py"]).exits(1).says(flag);
    }
    world.run(&["--client-id", "mine", "python3", "honest_server.py"]).exits(1).says("--login");
}
