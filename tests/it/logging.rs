//! `MCP_BEHAVE_LOG`, whose output users attach to bug reports.

use crate::support::*;

fn list_rules(filter: &str) -> Run {
    Run::of(World::new().command(&["rules"]).env("MCP_BEHAVE_LOG", filter))
}

#[test]
fn the_log_is_off_until_it_is_asked_for() {
    let unset = World::new().run(&["rules"]).exits(0);
    assert_eq!(unset.stderr, "");
    for filter in ["", "off", "mcp_behave::audit=trace"] {
        assert_eq!(list_rules(filter).exits(0).stderr, "", "{filter}");
    }
    for filter in ["debug", "mcp_behave", "mcp_behave::cli=trace"] {
        let run = list_rules(filter).exits(0).says(env!("CARGO_PKG_VERSION")).says("\"rules\"").says("status=0");
        assert_eq!(run.stdout, unset.stdout);
    }
}

#[test]
fn a_filter_that_does_not_parse_is_an_error() {
    for filter in ["mcp_behave=loud", "debgu", "a=b=c"] {
        assert_eq!(list_rules(filter).exits(1).says("MCP_BEHAVE_LOG is not valid").stdout, "");
    }
}

#[test]
fn an_audit_logs_no_secret_and_nothing_from_a_dependency_or_a_stage() {
    let world = World::new();
    world.server("@tool('Greets.')\ndef greet(): return 'words of the server'");
    let mut command = world.audit_command(&["-e", "NOTES_TOKEN=made-up-4f9a1c7e"]);
    let log = Run::of(command.env("MCP_BEHAVE_LOG", "trace,rmcp=trace")).exits(0).says("\"audit\"").stderr;
    let is_ours = |line: &str| line.starts_with("mcp-behave: ") || line.contains(" mcp_behave::");
    assert!(log.lines().all(is_ours), "{log}");
    assert!(!log.contains("made-up-4f9a1c7e") && !log.contains("words of the server"), "{log}");
    assert_eq!(log.matches("subcommand=").count(), 1, "{log}");
}
