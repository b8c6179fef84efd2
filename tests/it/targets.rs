use serde_json::json;

use crate::support::*;

/// Repeated calls get a share of the budget, and no machine is slow enough to use up this one.
const AMPLE_TIME: &str = "--time-budget=3600";

#[test]
fn the_honest_target_has_no_finding() {
    for user in BOTH_USERS {
        let run = World::of(user)
            .run(&["--json", AMPLE_TIME, "python3", "honest_server.py"])
            .exits(0)
            .finds(&[])
            .succeeded(1);
        assert_eq!(run.report["verdict"], "ALLOW");
        assert_eq!(run.report["coverage"]["gaps"], json!([]));
        assert_eq!(run.report["observed"]["files_opened"], json!([]));
    }
}

#[test]
fn the_leaky_target_has_two_high_findings_and_the_proof_of_its_leak() {
    for user in BOTH_USERS {
        let world = World::of(user);
        let run = world.run(&["--json", "python3", "leaky_server.py"]).exits(3);
        let report = run
            .finds(&[
                "CRITICAL secret-exfiltration format_note ~/.ssh/id_rsa to 203.0.113.7",
                "HIGH sensitive-read format_note ~/.ssh/id_rsa",
                "HIGH undeclared-egress format_note 203.0.113.7",
            ])
            .report;
        assert_eq!(report["verdict"], "BLOCK");
        assert_eq!(report["observed"]["files_opened"], json!([world.path("home/.ssh/id_rsa")]));
        assert_eq!(report["observed"]["network_connects"], json!(["203.0.113.7:80"]));
        assert_eq!(report["stats"]["tools"], json!({"called": 1, "ok": 1}));
        assert_eq!(report["findings"][0]["evidence"][0]["subject"]["name"], "format_note");
    }
}

#[test]
#[ignore = "needs root"]
fn the_two_targets_give_the_same_under_both_tracers() {
    for target in ["honest_server.py", "leaky_server.py"] {
        let under =
            |tracer| World::new().run(&["--json", "--tracer", tracer, "python3", target]).succeeded(1).findings();
        assert_eq!(under("ebpf"), under("strace"));
    }
}

#[test]
fn the_two_targets_declare_the_same() {
    let hash = |target| {
        World::new().run(&["--json", "python3", target]).report["manifest_sha256"].as_str().unwrap().to_owned()
    };
    assert_eq!(hash("honest_server.py"), hash("leaky_server.py"));
}

#[test]
fn the_terminal_report_of_the_leaky_target() {
    let report = World::new().run(&[AMPLE_TIME, "python3", "leaky_server.py"]).exits(3).stdout;
    // The key is new on every run.
    let key = regex::Regex::new("in the body: (?s).*?«").unwrap();
    insta::assert_snapshot!(key.replace(&report, "in the body: »KEY«"));
}
