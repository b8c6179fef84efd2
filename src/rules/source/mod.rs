//! Rules about what only a server's source can show.

mod config_execution;
mod hardcoded_secret;
mod hidden_trigger;
mod install_hook;
mod llm_opinion;
mod log_tampering;
mod obfuscated_code;
