//! The container that a process is in: its id from the control group, and the rest from Docker's own record, which only
//! root can read. The engine's socket is not asked.

use std::path::Path;

use serde_json::Value;

use super::processes::RunningProcess;
use crate::files::read_start;
use crate::model::origin::Container;

const MAX_RECORD_BYTES: u64 = 4 << 20;

pub fn of(process: &RunningProcess, root: &Path) -> Option<Container> {
    let groups = read_start(&process.proc_folder.join("cgroup"), MAX_RECORD_BYTES)?;
    let id = groups.split(|c: char| !c.is_ascii_hexdigit()).rfind(|run| run.len() == 64)?;
    let record = read_start(&root.join(format!("var/lib/docker/containers/{id}/config.v2.json")), MAX_RECORD_BYTES);
    let record: Value = record.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
    let text = |value: &Value| value.as_str().map(|text| text.trim_start_matches('/').to_owned());
    let label = |name: &str| text(&record["Config"]["Labels"][format!("com.docker.compose.{name}")]);
    let bindings =
        record["NetworkSettings"]["Ports"].as_object().into_iter().flatten().filter_map(|(_, list)| list.as_array());
    let mut published_ports: Vec<u16> =
        bindings.flatten().filter_map(|binding| binding["HostPort"].as_str()?.parse().ok()).collect();
    published_ports.dedup();
    Some(Container {
        id: id[..12].to_owned(),
        name: text(&record["Name"]),
        image: text(&record["Config"]["Image"]),
        compose_project: label("project"),
        compose_service: label("service"),
        published_ports,
    })
}
