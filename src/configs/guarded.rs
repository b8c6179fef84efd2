//! Knows an entry that starts its server through `mcp-behave guard`.

use super::Entry;
use crate::text::paths::file_name;

const VALUE_FLAGS: &str =
    "--policy --lock --name --log --state --isolation -e --env --transport --url --header -H --ca-cert";

impl Entry {
    /// Makes it the entry of the server itself, and keeps the guard's words apart.
    pub(super) fn without_guard(mut self) -> Self {
        let words: Vec<String> = self.command.iter().map(|word| word.text.clone()).collect();
        let [program, subcommand, rest @ ..] = &words[..] else { return self };
        let (_, server) = super::launch::read_flags(rest, super::launch::among(VALUE_FLAGS));
        if file_name(program) != "mcp-behave" || subcommand != "guard" || server.is_empty() {
            return self;
        }
        self.guard = self.command.drain(..words.len() - server.len()).collect();
        if let [url] = server
            && url.contains("://")
        {
            self.url = self.command.pop();
        }
        self.origin.is_guarded = true;
        self
    }
}
