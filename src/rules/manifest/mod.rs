//! Rules about what a server declares: the names, descriptions and schemas of its tools.

mod hidden_text;
mod rug_pull;
mod tool_poisoning;
mod tool_shadowing;
mod toxic_flow;
