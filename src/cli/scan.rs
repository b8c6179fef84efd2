//! `mcp-behave scan PATH…`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;

use super::values::seconds;
use super::{Status, block_on, output, read_each};
use crate::files;
use crate::llm::{self, Api, Provider};
use crate::source::{self, Knowledge};

#[derive(clap::Args)]
pub struct Args {
    /// A file or a tree of source. Each is one server
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Add the sources, sinks and guards of this TOML file
    #[arg(long, value_name = "FILE")]
    rules: Vec<PathBuf>,
    /// Also read tests, fixtures, docs and vendored code
    #[arg(long)]
    all_files: bool,
    /// Send each tool's description and dataflow to a model, for a second opinion
    #[arg(long, help_heading = "Second opinion")]
    llm: bool,
    /// The model, after `azure/`, `anthropic/` or `bedrock/` unless it is OpenAI-compatible
    #[arg(long, value_name = "NAME", env = "MCP_SCANNER_LLM_MODEL", help_heading = "Second opinion")]
    llm_model: Option<String>,
    /// Where it answers. The key is read from MCP_SCANNER_LLM_API_KEY
    #[arg(long, value_name = "URL", env = "MCP_SCANNER_LLM_BASE_URL", hide_env_values = true)]
    #[arg(help_heading = "Second opinion")]
    llm_base_url: Option<String>,
    /// The protocol that it speaks [default: by the model's prefix and the base URL]
    #[arg(long, value_name = "API", value_enum, ignore_case = true, help_heading = "Second opinion")]
    llm_api: Option<Api>,
    /// The most tokens for each answer, thinking included [default: the model's own limit; 16000 for Anthropic's API]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Second opinion")]
    llm_max_tokens: Option<u32>,
    /// The longest wait for each answer
    #[arg(long, value_name = "SECONDS", default_value = "180", value_parser = seconds, help_heading = "Second opinion")]
    llm_timeout: Duration,
    #[command(flatten)]
    output: output::Args,
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    let gate = args.output.gate()?;
    args.output.discard_old_report()?;
    let provider = args.llm.then(|| args.provider()).transpose()?;
    let mut knowledge = Knowledge::built_in();
    for file in &args.rules {
        let mut add = || knowledge.add(&files::read_text(file, files::MAX_FILE_BYTES)?).map_err(anyhow::Error::msg);
        add().with_context(|| format!("cannot read rules from {}", file.display()))?;
    }
    let scan = |path: &PathBuf| {
        source::scan(path, args.all_files, &knowledge).with_context(|| format!("cannot scan {}", path.display()))
    };
    let (mut all, status) = read_each(&args.paths, scan);
    for observation in &mut all {
        if let Some((provider, code)) = provider.as_ref().zip(observation.code.as_mut()) {
            observation.gaps.extend(block_on(llm::consult(provider, &observation.manifest, code))?);
        }
    }
    Ok(match &all[..] {
        [] => status,
        [only] if args.paths.len() == 1 => gate.deliver(only)?,
        _ => gate.deliver_all(&all, &|_, _| false)?.or(status),
    })
}

impl Args {
    fn provider(&self) -> anyhow::Result<Provider> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let model = self.llm_model.as_ref().context("`--llm` needs `--llm-model` or MCP_SCANNER_LLM_MODEL")?;
        let no_base = "`--llm` needs `--llm-base-url` or MCP_SCANNER_LLM_BASE_URL; no provider is assumed";
        Provider::new(llm::Settings {
            model,
            base_url: self.llm_base_url.as_ref().context(no_base)?,
            api: self.llm_api,
            key: variable("MCP_SCANNER_LLM_API_KEY"),
            azure_version: variable("MCP_SCANNER_LLM_API_VERSION"),
            max_tokens: self.llm_max_tokens,
            timeout: self.llm_timeout,
        })
    }
}
