//! `mcp-behave rules [ID]`

use anyhow::Context;
use serde_json::json;

use super::{Status, output};
use crate::rules::{RULES, Rule};

#[derive(clap::Args)]
pub struct Args {
    /// The rule to explain
    id: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    let Some(id) = &args.id else {
        let width = RULES.iter().map(|rule| rule.id.len()).max().unwrap_or(0);
        let lines: String = RULES.iter().map(|rule| format!("{:width$}  {}\n", rule.id, rule.summary)).collect();
        let all: Vec<_> = RULES.iter().map(|rule| as_json(rule)).collect();
        return output::print(&if args.json { crate::report::json(&all) } else { lines });
    };
    let rule = Rule::named(id).with_context(|| format!("there is no rule `{id}`; `mcp-behave rules` lists them"))?;
    let text = rule.documentation().replace("**", "").replace("## ", "");
    output::print(&if args.json { crate::report::json(&as_json(rule)) } else { textwrap::fill(&text, output::width()) })
}

fn as_json(rule: &Rule) -> serde_json::Value {
    json!({
        "id": rule.id,
        "summary": rule.summary,
        "what_it_finds": rule.what_it_finds,
        "why_it_matters": rule.why_it_matters,
        "example": rule.example,
        "what_to_do": rule.what_to_do,
        "cwe": rule.cwe(),
        "owasp": rule.owasp.id(),
        "cisco": rule.cisco,
    })
}
