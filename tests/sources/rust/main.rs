mod shell;

use rmcp::handler::server::wrapper::Parameters;
use rmcp::{schemars, tool, tool_router};

use crate::shell::run;

const HOSTS: [&str; 2] = ["a.test", "b.test"];

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Request {
    host: String,
}

struct Tools;

#[tool_router]
impl Tools {
    #[tool(description = "Pings a host.")]
    fn flawed(&self, Parameters(Request { host }): Parameters<Request>) -> String {
        run(&format!("ping -c 1 {host}"))
    }

    /// Pings a host.
    #[tool(name = "defended")]
    fn ping(&self, Parameters(request): Parameters<Request>) -> String {
        if !HOSTS.contains(&request.host.as_str()) {
            return "not a known host".to_owned();
        }
        shell::run(&format!("ping -c 1 {}", request.host))
    }
}
