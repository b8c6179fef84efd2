//! The wheel and the npm package, as their users start them.

use std::process::Command;

use crate::real_servers::installed;
use crate::support::*;

#[test]
#[ignore = "needs uv and npm"]
fn the_wheel_and_the_npm_package_audit_a_server_with_the_users_own_python() {
    let world = World::new();
    let binary = world.text_path("stripped");
    Run::of(Command::new("strip").args([env!("CARGO_BIN_EXE_mcp-behave"), "-o", &binary])).exits(0);
    let mut pack = Command::new("python3");
    pack.args([&format!("{PROJECT}/scripts/pack.py"), &world.text_path("dist"), &binary])
        .env("PACKAGE_NAME", "some-name");
    let packed = Run::of(&mut pack).exits(0).stdout;
    let [wheel, tarball] = packed.lines().collect::<Vec<_>>()[..] else { panic!("{packed}") };
    assert!(wheel.contains("/some_name-") && tarball.contains("/some-name-"), "{packed}");

    let audit = ["mcp-behave", "--json", "--depth", "quick", "python3", "leaky_server.py"];
    let uvx = format!("{}/bin/uvx", installed("uv"));
    for launcher in
        [[&*uvx, "--offline", "--from", wheel], ["npx", "--offline", "--yes", &format!("--package={tarball}")]]
    {
        let start = |words: &[&str]| {
            let (model, mut command) = (world.command(&[""; 0]), Command::new(launcher[0]));
            command.args(&launcher[1..]).args(words).current_dir(world.path("app")).env_clear();
            Run::of(command.envs(model.get_envs().filter_map(|(name, value)| Some((name, value?)))))
        };
        let run = start(&audit).exits(3);
        assert_eq!(run.report["findings"][0]["rule"], "secret-exfiltration");
        assert!(!world.read("out/trace.log").contains("/.cache/uv/"));

        // The client's entry must outlast the launcher's cache.
        let kept = world.text_path("pins/guard/bin/mcp-behave");
        let approved =
            start(&["mcp-behave", "approve", "--yes", "--depth", "quick", "python3", "honest_server.py"]).exits(0);
        assert!(approved.stdout.contains(&kept), "{}", approved.stdout);
        Run::of(Command::new(&kept).arg("--version")).exits(0);
        std::fs::remove_file(kept).unwrap();
    }
}
