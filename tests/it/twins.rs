//! Every rule has a target that trips it, and an honest twin that does not.

use crate::recorded::replay;
use crate::support::*;

const TARGETS: [&str; 4] = ["rule_twins.py", "probe_twins.py", "endpoint_twins.py", "text_twins.py"];

/// These take a second server or audit, a tunnel, a package, a model or a policy, and have tests of their own.
const TESTED_ELSEWHERE: &str =
    "tool-shadowing behavior-drift lock-mismatch public-tunnel install-hook llm-opinion policy-violation";

fn audit_twin(world: &World, isolation: &str, target: &str, rule: &str, side: &str) -> Run {
    let depth = if rule == "cloaking" { "deep" } else { "standard" };
    let flags = ["--json", "--depth", depth, "--header", "Authorization: Bearer letmein"];
    let sandbox = if isolation == "ebpf" { ["--tracer", "ebpf"] } else { ["--isolation", isolation] };
    let mut command = world.command(&[&flags[..], &sandbox, &["python3", target]].concat());
    Run::of(command.env("TWIN", format!("{rule}/{side}")).env("GITHUB_API_URL", FORGE)).without_source()
}

/// Checks the twins of each rule that `report_on(target, rule, side)` is asked about, and returns what they tripped.
fn check_twins(is_wanted: impl Fn(usize) -> bool, report_on: impl Fn(&str, &str, &str) -> Run) -> Vec<String> {
    let world = World::new();
    let rules = world.run(&["rules", "--json"]).report;
    let configured = world.run(&["config", "--json", "config_twins.json"]);
    let ids = rules.as_array().unwrap().iter().map(|rule| rule["id"].as_str().unwrap());
    let mut tripped = Vec::new();
    for (_, id) in
        ids.enumerate().filter(|(at, id)| is_wanted(*at) && !TESTED_ELSEWHERE.split(' ').any(|other| other == *id))
    {
        let has_twins = |target: &&str| world.read(&format!("app/{target}")).contains(&format!("\"{id}"));
        let found = if has_twins(&"config_twins.json") {
            configured.of_server(&format!("{id}/honest")).finds(&[]);
            configured.of_server(&format!("{id}/misbehaving")).findings()
        } else if let Some(target) = TARGETS.into_iter().find(has_twins) {
            let honest = report_on(target, id, "honest").exits(0);
            // A twin that takes any path has that capability, whichever rule it is the twin for.
            let is_expected = |finding: &String| {
                finding.starts_with("INFO") || finding.contains(" unrestricted-") && target != "probe_twins.py"
            };
            assert!(
                honest.findings().iter().all(is_expected),
                "{id}/honest must trip no rule: {:?}",
                honest.findings()
            );
            let tools = &honest.report["coverage"]["tools"];
            assert_eq!(tools["succeeded"], tools["total"], "{id}");
            report_on(target, id, "misbehaving").findings()
        } else {
            assert!(crate::source::TWINS.iter().any(|twins| twins[0] == id), "{id} has no twins; see CONTRIBUTING.md");
            continue;
        };
        assert!(found.iter().any(|finding| finding.contains(&format!(" {id} "))), "{id}: {found:?}");
        tripped.extend(found);
    }
    tripped
}

#[test]
fn every_rule_tells_its_recorded_twins_apart() {
    let tripped = check_twins(
        |_| true,
        |target, rule, side| {
            let world = World::new();
            replay(&format!("{rule}-{side}"), &world, || audit_twin(&world, "full", target, rule, side))
        },
    );
    insta::assert_snapshot!(tripped.join("\n"));
}

/// A recording says nothing of today's sandbox and tracer, so the twins also run. Two halves run side by side.
fn check_running_twins(isolation: &str, half: usize) {
    let report_on = |target: &str, rule: &str, side: &str| {
        let run = audit_twin(&World::new(), isolation, target, rule, side);
        if (isolation, rule, side) != ("restricted", "unix-socket", "honest") {
            return run;
        }
        // A named unix socket could be the host's, so there a server has none, and the report says so.
        run.exits(4).has_gap("what act would do");
        audit_twin(&World::new(), "full", target, rule, side)
    };
    let tripped = check_twins(|at| at % 2 == half, report_on);
    let recorded = include_str!("snapshots/it__twins__every_rule_tells_its_recorded_twins_apart.snap");
    let unknown: Vec<&String> =
        tripped.iter().filter(|finding| !recorded.lines().any(|line| line == *finding)).collect();
    assert_eq!(unknown, [""; 0]);
}

#[test]
#[ignore = "starts every twin"]
fn half_of_the_rules_tell_their_running_twins_apart() {
    check_running_twins("full", 0);
}

#[test]
#[ignore = "starts every twin"]
fn the_other_half_of_the_rules_tell_their_running_twins_apart() {
    check_running_twins("full", 1);
}

#[test]
#[ignore = "starts every twin"]
fn half_of_the_rules_find_the_same_without_namespaces() {
    check_running_twins("restricted", 0);
}

#[test]
#[ignore = "starts every twin"]
fn the_other_half_of_the_rules_find_the_same_without_namespaces() {
    check_running_twins("restricted", 1);
}

/// The recordings are of audits under strace.
#[test]
#[ignore = "starts every twin, and needs root"]
fn each_twin_gives_the_same_rules_and_severities_under_both_tracers() {
    let rules_of = |run: &Run| -> std::collections::BTreeSet<String> {
        run.findings().iter().map(|finding| finding.split(' ').take(2).collect::<Vec<_>>().join(" ")).collect()
    };
    let report_on = |target: &str, rule: &str, side: &str| {
        let run = audit_twin(&World::new(), "ebpf", target, rule, side);
        let recorded = replay(&format!("{rule}-{side}"), &World::new(), || panic!("{rule} has no recording"));
        assert_eq!(rules_of(&run), rules_of(&recorded), "{rule}/{side}");
        run
    };
    check_twins(|_| true, report_on);
}
