//! Judges saved observations, so that a test of a rule starts no server and takes milliseconds.
//!
//! `INSTA_UPDATE=always scripts/test` records those that are missing. To record one again, delete its file.

use std::fs;
use std::panic::Location;
use std::path::Path;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::*;

/// Stands for the scratch folder, which differs in every run.
const ROOT: &str = "/srv/world";
/// Enough of a decoy's value to tell it from the others.
const KEPT_CHARS: usize = 64;

/// The report on the saved observation of this name. `audit` makes it in `world`, if it is to be recorded.
pub fn replay(name: &str, world: &World, audit: impl FnOnce() -> Run) -> Run {
    let path = Path::new(PROJECT).join(format!("tests/it/recorded/{name}.json"));
    let root = world.text_path("").trim_end_matches('/').to_owned();
    let judge = |observation: &str| {
        world.write("replay/observation.json", &observation.replace(ROOT, &root));
        world.run(&["report", "--json", &world.text_path("replay")])
    };
    if let Ok(observation) = fs::read_to_string(&path) {
        return judge(&observation);
    }
    let may_record = std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always");
    assert!(may_record, "{} is missing; `INSTA_UPDATE=always scripts/test` records it", path.display());
    let live = audit();
    let observation = portable(&world.read("out/observation.json").replace(&root, ROOT));
    let replayed = judge(&observation);
    assert_eq!(replayed.findings(), live.findings(), "{name} lost something that a rule needs");
    fs::write(path, observation).unwrap();
    replayed
}

/// As [`replay`], for a server with this code. Changed code or flags need a new recording.
#[track_caller]
pub fn replay_server(world: &World, code: &str, flags: &[&str], audit: impl FnOnce() -> Run) -> Run {
    let tests = Path::new(Location::caller().file()).file_stem().unwrap().display();
    let hash = hex::encode(Sha256::digest(json!([code, flags]).to_string()));
    replay(&format!("{tests}-{}", &hash[..8]), world, audit)
}

/// As `support::audit`, from a recording.
#[track_caller]
pub fn judge(code: &str) -> Run {
    let world = World::new();
    replay_server(&world, code, &[], || world.audit(code, &[]))
}

/// Leaves out what belongs to the recording machine, and the bulk that no rule reads.
fn portable(text: &str) -> String {
    let mut observation: Value = serde_json::from_str(text).unwrap();
    let is_of_the_runtime = |event: &Value| {
        let is_outside = event["path"].as_str().is_some_and(|path| !path.starts_with(ROOT));
        let is_a_library = event["path"].as_str().is_some_and(|path| path.contains("/lib/"));
        is_outside && event["action"] != "exec" && (event["step"] == 0 || is_a_library)
    };
    observation["events"].as_array_mut().unwrap().retain(|event| !is_of_the_runtime(event));
    let surroundings = &mut observation["surroundings"];
    surroundings["runtime_folders"] = json!(["/etc", "/usr"]);
    let decoys = surroundings["decoys"].as_array_mut().unwrap();
    decoys.retain(|decoy| decoy["file"].as_str().is_none_or(|file| file.starts_with(ROOT)));
    for decoy in decoys {
        for value in decoy["values"].as_array_mut().unwrap() {
            *value = value.as_str().unwrap().chars().take(KEPT_CHARS).collect::<String>().into();
        }
    }
    // A file of twins has the source of all, and only one of them runs.
    if surroundings["entry_point"].as_str().unwrap().contains("_twins.") {
        observation["code"] = Value::Null;
    }
    format!("{observation}\n")
}
