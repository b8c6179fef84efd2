//! The OWASP MCP Top 10, of 2025.

#[derive(Clone, Copy)]
pub enum Owasp {
    Secrets = 1,
    Privilege,
    Poisoning,
    SupplyChain,
    Execution,
    IntentFlow,
    Authentication,
    Audit,
    ShadowServers,
    Oversharing,
}

impl Owasp {
    pub fn id(self) -> String {
        format!("MCP{:02}:2025", self as u8)
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Secrets => "Token Mismanagement & Secret Exposure",
            Self::Privilege => "Privilege Escalation via Scope Creep",
            Self::Poisoning => "Tool Poisoning",
            Self::SupplyChain => "Software Supply Chain Attacks & Dependency Tampering",
            Self::Execution => "Command Injection & Execution",
            Self::IntentFlow => "Intent Flow Subversion",
            Self::Authentication => "Insufficient Authentication & Authorization",
            Self::Audit => "Lack of Audit and Telemetry",
            Self::ShadowServers => "Shadow MCP Servers",
            Self::Oversharing => "Context Injection & Over-Sharing",
        }
    }
}
