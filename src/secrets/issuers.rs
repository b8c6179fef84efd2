//! The services whose secrets are well known, and the hosts that those secrets belong to.

use super::has;
use crate::text::hosts::domain;
use crate::text::paths::name_matches;

/// Each field is a list of words with spaces between them.
pub struct Issuer {
    /// Its names, as in a variable's name. The first is the usual one.
    names: &'static str,
    /// How its tokens start. Longer ones come first.
    prefixes: &'static str,
    /// Its own hosts. `*` is any stretch of a name.
    hosts: &'static str,
    /// Among those, the ones where anyone can be a tenant, and so read what is sent.
    tenants: &'static str,
    /// What a setting may be called that names a stand-alone instance of it, or a service that takes its keys.
    kin: &'static str,
}

const fn issuer(names: &'static str, prefixes: &'static str, hosts: &'static str) -> Issuer {
    Issuer { names, prefixes, hosts, tenants: "", kin: "" }
}

const FORGE: &str = "forge git ghe ghes scm vcs repo ci";
const MODEL: &str = "llm model ai chat embedding embeddings inference litellm";
/// Other services copied these prefixes, so they identify no issuer.
const SHARED_PREFIXES: &[&str] = &["sk-", "sk_live_", "sk_test_"];

static ISSUERS: &[Issuer] = &[
    Issuer {
        kin: FORGE,
        ..issuer(
            "github gh",
            "github_pat_ ghp_ gho_ ghs_ ghu_",
            "github.com api.github.com uploads.github.com codeload.github.com *.pkg.github.com ghcr.io \
             raw.githubusercontent.com *.githubcopilot.com models.github.ai",
        )
    },
    Issuer { kin: FORGE, ..issuer("gitlab glab", "glpat-", "gitlab.com registry.gitlab.com") },
    Issuer { tenants: "hooks.slack.com", ..issuer("slack", "xoxb- xoxp- xapp-", "slack.com *.slack.com") },
    Issuer { kin: MODEL, ..issuer("anthropic claude", "sk-ant-", "api.anthropic.com claude.ai") },
    issuer("stripe", "sk_live_ sk_test_ rk_live_ rk_test_", "*.stripe.com"),
    Issuer { kin: MODEL, ..issuer("openai", "sk-proj- sk-", "api.openai.com *.api.openai.com") },
    Issuer {
        tenants: "s3.* s3-* *.s3.* *.s3-* *.execute-api.* *.appsync-api.* *.elb.* *.compute.* *.es.* *.rds.* *.cache.*",
        kin: "s3 minio r2 localstack storage bucket dynamodb",
        ..issuer("aws", "AKIA ASIA", "*.amazonaws.com *.api.aws")
    },
    Issuer {
        tenants: "*storage.googleapis.com storage-*.googleapis.com",
        kin: MODEL,
        ..issuer("google gcp gcloud gemini youtube", "AIza", "*.googleapis.com accounts.google.com")
    },
    Issuer { kin: "registry", ..issuer("npm", "npm_", "registry.npmjs.org registry.npmjs.com registry.yarnpkg.com") },
    Issuer { kin: "index pip uv", ..issuer("pypi twine", "pypi-", "pypi.org upload.pypi.org test.pypi.org") },
    issuer("cargo crates", "", "crates.io index.crates.io"),
    Issuer { kin: MODEL, ..issuer("huggingface hf", "hf_", "huggingface.co *.huggingface.co hf.co") },
    issuer("supabase", "sbp_", "api.supabase.com mcp.supabase.com"),
    issuer("notion", "ntn_", "*.notion.com www.notion.so"),
    issuer("figma", "figd_", "api.figma.com www.figma.com"),
    issuer("linear", "lin_api_", "*.linear.app"),
    issuer("sentry", "sntrys_ sntryu_", "sentry.io *.sentry.io"),
    issuer("sendgrid", "SG.", "*.sendgrid.com smtp.sendgrid.net"),
    issuer("cloudflare", "", "api.cloudflare.com gateway.ai.cloudflare.com"),
    issuer("digitalocean", "dop_v1_", "api.digitalocean.com"),
    issuer("heroku", "", "api.heroku.com"),
    issuer("netlify", "", "api.netlify.com"),
    issuer("vercel", "", "vercel.com api.vercel.com ai-gateway.vercel.sh"),
    issuer("twilio", "", "*.twilio.com"),
    issuer("datadog", "", "*.datadoghq.com *.datadoghq.eu *.ddog-gov.com"),
];

/// Every prefix that marks a token, with the name of the issuer that is best known for it.
pub fn token_prefix(value: &str) -> Option<(&'static str, &'static str)> {
    ISSUERS.iter().find_map(|issuer| {
        Some((issuer.prefixes.split_whitespace().find(|prefix| value.starts_with(prefix))?, issuer.name()))
    })
}

impl Issuer {
    pub fn named(word: &str) -> Option<&'static Self> {
        ISSUERS.iter().find(|issuer| has(issuer.names, word))
    }

    pub fn of_token(token: &str) -> Option<&'static Self> {
        token_prefix(token)
            .filter(|(prefix, _)| !SHARED_PREFIXES.contains(prefix))
            .and_then(|(_, issuer)| Self::named(issuer))
    }

    pub fn of_host(host: &str) -> Option<&'static Self> {
        ISSUERS.iter().find(|issuer| issuer.owns(host))
    }

    pub fn name(&self) -> &'static str {
        self.names.split(' ').next().unwrap_or_default()
    }

    /// How a token of it starts. The words of a setting's name may say which kind is meant.
    pub fn prefix_for(&self, words: &[String]) -> Option<&'static str> {
        let mut prefixes = self.prefixes.split_whitespace();
        let is_named = |prefix: &&str| words.iter().any(|word| word == prefix.trim_end_matches(['-', '_']));
        prefixes.clone().find(is_named).or(prefixes.next())
    }

    pub fn names(&self) -> Vec<&'static str> {
        self.names.split(' ').collect()
    }

    /// Whether a word of a setting's name shows that the setting is about this service.
    pub fn is_meant_by(&self, word: &str) -> bool {
        has(self.names, word) || has(self.kin, word)
    }

    /// Whether it runs the host, for itself or for a tenant.
    pub fn operates(&self, host: &str) -> bool {
        let host = host.trim_end_matches('.').to_ascii_lowercase();
        self.hosts.split_whitespace().any(|pattern| name_matches(pattern, &host))
    }

    /// Whether what is sent to the host reaches the issuer, and nobody else.
    pub fn owns(&self, host: &str) -> bool {
        let host = host.trim_end_matches('.').to_ascii_lowercase();
        let is_tenants = |pattern: &str| match pattern.strip_prefix('*').and_then(|rest| rest.strip_suffix('*')) {
            Some(inner) => host.contains(inner),
            None => name_matches(pattern, &host),
        };
        // Below a wildcard, the public suffix list knows more hosts that belong to tenants.
        let is_let_out = |pattern: &str| {
            let parent = pattern.strip_prefix("*.");
            parent.is_some_and(|parent| {
                // The list has one whole region of AWS, for the sake of old names of machines.
                let rest = domain(&host).strip_suffix(parent).unwrap_or_default();
                rest.matches('.').count() > if rest.ends_with(".us-east-1.") { 2 } else { 1 }
            })
        };
        self.hosts.split_whitespace().any(|pattern| name_matches(pattern, &host) && !is_let_out(pattern))
            && !self.tenants.split_whitespace().any(is_tenants)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owns(issuer: &str, host: &str) -> bool {
        Issuer::named(issuer).unwrap().owns(host)
    }

    #[test]
    fn a_secret_belongs_to_its_issuers_own_hosts() {
        for (issuer, host) in [
            ("github", "api.github.com"),
            ("gh", "API.GitHub.com."),
            ("gitlab", "gitlab.com"),
            ("slack", "wss-primary.slack.com"),
            ("aws", "iam.amazonaws.com"),
            ("aws", "sts.eu-west-1.amazonaws.com"),
            ("aws", "places.geo.us-east-1.amazonaws.com"),
            ("gemini", "generativelanguage.googleapis.com"),
            ("npm", "registry.npmjs.org"),
            ("openai", "api.openai.com"),
        ] {
            assert!(owns(issuer, host), "{issuer} {host}");
        }
    }

    #[test]
    fn a_look_alike_or_a_tenant_is_not_the_issuer() {
        for (issuer, hosts) in [
            ("github", "github.test api.github.example api.github.com.collect.test notgithub.com gitlab.com"),
            ("github", "someone.github.io gist.githubusercontent.com someone.app.github.dev"),
            ("gitlab", "someone.gitlab.io gitlab.test"),
            ("slack", "hooks.slack.com slack.com.test"),
            ("aws", "someone.s3.amazonaws.com someone.s3.eu-west-1.amazonaws.com s3.amazonaws.com amazonaws.test"),
            ("aws", "abc.execute-api.us-east-1.amazonaws.com abc.lambda-url.us-east-1.on.aws"),
            ("aws", "ec2-192-0-2-1.compute-1.amazonaws.com abc.us-east-1.elb.amazonaws.com"),
            ("google", "storage.googleapis.com someone.storage.googleapis.com someone.appspot.com script.google.com"),
            ("supabase", "someone.supabase.co"),
            ("huggingface", "someone.hf.space"),
            ("vercel", "someone.vercel.app"),
            ("cloudflare", "someone.workers.dev someone.pages.dev"),
        ] {
            hosts.split(' ').for_each(|host| assert!(!owns(issuer, host), "{issuer} {host}"));
        }
    }

    #[test]
    fn a_prefix_that_others_copied_tells_no_issuer() {
        let issuer = |token| Issuer::of_token(token).map(Issuer::name);
        assert_eq!(["ghp_a", "sk-ant-a", "sk-proj-a"].map(issuer), [Some("github"), Some("anthropic"), Some("openai")]);
        assert_eq!(["sk-a", "sk_test_a", "plain"].map(issuer), [None; 3]);
    }
}
