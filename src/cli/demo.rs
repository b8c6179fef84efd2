//! `mcp-behave demo`

use anyhow::{Context, ensure};
use clap::Parser;

use super::{Cli, Status, audit, output};
use crate::audit::store::AuditFolder;

const HONEST: &str = include_str!("../../targets/honest_server.py");
const LEAKY: &str = include_str!("../../targets/leaky_server.py");
const SERVERS: [(&str, &str, &str, Status); 2] = [
    ("honest", HONEST, "This server says that it only formats text.", Status::Passed),
    ("leaky", LEAKY, "This one says the same, word for word.", Status::Findings),
];

pub fn run() -> anyhow::Result<Status> {
    let folder = AuditFolder::create(None)?;
    let servers = folder.path().join("servers");
    std::fs::create_dir(&servers)
        .and_then(|()| std::env::set_current_dir(&servers))
        .context("cannot set the demo up")?;
    for (name, code, introduction, expected) in SERVERS {
        let (file, saved) = (format!("{name}_server.py"), folder.path().join(name).display().to_string());
        std::fs::write(&file, code).with_context(|| format!("cannot write {file}"))?;
        let bold = anstyle::Style::new().bold();
        output::print(&format!("\n{bold}{introduction}{bold:#}\n$ mcp-behave python3 {file}\n"))?;
        // With a lock file of its own, it leaves the user's pins alone.
        let lock = format!("{saved}.lock");
        let words = ["mcp-behave", "--out-dir", &saved, "--lock", &lock, "--accept", "python3", &file];
        // Without full isolation no audit is complete.
        let status = audit::run(Cli::try_parse_from(words)?.audit)?;
        ensure!(
            status == expected || (status, expected) == (Status::Incomplete, Status::Passed),
            "the {name} server was misjudged"
        );
    }
    Ok(Status::Passed)
}
