//! A policy as a list of what is in force.

use super::allow::{List, Scope};
use super::{Policy, Send};

/// One setting, and the line that it came from.
#[derive(serde::Serialize)]
pub struct Part {
    pub part: &'static str,
    pub applies_to: String,
    pub value: String,
    pub line: usize,
}

impl Policy {
    pub fn parts(&self) -> Vec<Part> {
        let mut parts = allowed(&self.common, "every server");
        parts.extend(self.servers.iter().flat_map(|(name, scope)| allowed(scope, &format!("server {name}"))));
        let part = |part, applies_to: &dyn ToString, value, line| Part {
            part,
            applies_to: applies_to.to_string(),
            value,
            line,
        };
        parts.extend(
            self.severities.iter().map(|(rule, entry)| part("severity", rule, entry.value.to_string(), entry.line)),
        );
        parts.extend(self.advice.iter().map(|(rule, entry)| part("advice", rule, entry.value.clone(), entry.line)));
        for ignore in &self.ignores {
            let term = match ignore.expires {
                Some(day) if ignore.has_expired(self.today) => format!(" (expired on {day}: not in force)"),
                Some(day) => format!(" (until {day})"),
                None => String::new(),
            };
            parts.push(part("ignore", ignore, format!("{}{term}", ignore.reason), ignore.line));
        }
        parts
    }
}

fn allowed(scope: &Scope, server: &str) -> Vec<Part> {
    let of_list = |(applies_to, list): (String, &List)| {
        let classes = list.classes.iter().map(|class| (class.value.class().to_owned(), class.line));
        let patterns =
            list.patterns.iter().map(|entry| (format!("{} {}", entry.value.kind, entry.value.text), entry.line));
        let mut values: Vec<(String, usize)> = classes.chain(patterns).collect();
        values.extend(values.is_empty().then(|| ("nothing".to_owned(), list.line)));
        values.into_iter().map(move |(value, line)| Part { part: "allow", applies_to: applies_to.clone(), value, line })
    };
    let tools = scope.tools.iter().map(|(tool, list)| (format!("tool {tool} of {server}"), list));
    let of_send = |send: &Send| {
        let hosts = send.hosts.iter().map(|host| host.text.as_str()).collect::<Vec<_>>().join(", ");
        let value = format!("{} to {hosts}, {}", send.secret, send.delivery);
        Part { part: "send", applies_to: server.to_owned(), value, line: send.line }
    };
    let lists = scope.whole.iter().map(|list| (server.to_owned(), list)).chain(tools).flat_map(of_list);
    lists.chain(scope.sends.iter().map(of_send)).collect()
}
