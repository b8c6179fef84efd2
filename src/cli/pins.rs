//! `mcp-behave pins list|show|forget`

use anyhow::{Context, bail};

use super::{Status, output};
use crate::pins::{PinFolder, Stored};
use crate::secrets::values::redact_command;
use crate::text::{command_line, counted, escape_control};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the pins, each with its key
    List,
    /// Print a pin as JSON
    Show(Selector),
    /// Delete a pin, so that the next audit makes a new one
    Forget(Selector),
}

#[derive(clap::Args)]
pub struct Selector {
    /// The start of the pin's key, or the server's name or command
    #[arg(value_name = "KEY OR COMMAND", required = true, trailing_var_arg = true)]
    words: Vec<String>,
}

pub fn run(command: &Command) -> anyhow::Result<Status> {
    let store = PinFolder::from_environment();
    let all = store.all().with_context(|| format!("cannot read {}", store.path().display()))?;
    match command {
        Command::List if all.is_empty() => output::note(&format!("no pins in {}", store.path().display())),
        Command::List => return output::print(&all.iter().map(line).collect::<String>()),
        Command::Show(selector) => return output::print(&crate::report::json(&selector.find(all)?.pin?)),
        Command::Forget(selector) => {
            let stored = selector.find(all)?;
            std::fs::remove_file(&stored.path).with_context(|| format!("cannot delete {}", stored.path.display()))?;
            output::note(&format!("forgot {}", line(&stored).trim_end()));
        }
    }
    Ok(Status::Passed)
}

fn line(stored: &Stored) -> String {
    let text = match &stored.pin {
        Ok(pin) => {
            let tools = pin.remembered.manifest.as_ref().map(|manifest| counted(manifest.tools.len(), "tool"));
            let day = pin.pinned_at.as_deref().and_then(|time| time.get(..10)).unwrap_or("Python's");
            let place =
                pin.name.as_ref().or(pin.entry_point.as_ref()).map(|entry| format!("  ({entry})")).unwrap_or_default();
            format!("{day:10}  {:>9}  {}{place}", tools.unwrap_or_default(), command_line(&pin.server_cmd))
        }
        Err(error) => error.to_string(),
    };
    format!("{}  {}\n", stored.key, escape_control(&text))
}

impl Selector {
    fn find(&self, all: Vec<Stored>) -> anyhow::Result<Stored> {
        let wanted = redact_command(&self.words).join(" ");
        let is_wanted = |Stored { key, pin, .. }: &Stored| {
            let is_named =
                pin.as_ref().is_ok_and(|pin| pin.server_cmd.join(" ") == wanted || pin.name.as_ref() == Some(&wanted));
            is_named || !wanted.is_empty() && key.starts_with(&wanted)
        };
        let mut found: Vec<Stored> = all.into_iter().filter(is_wanted).collect();
        if found.len() > 1 {
            bail!("`{wanted}` fits several pins; name one by its key:\n{}", found.iter().map(line).collect::<String>());
        }
        found.pop().with_context(|| format!("no pin fits `{wanted}`; `mcp-behave pins list` shows them"))
    }
}
