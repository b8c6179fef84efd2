//! Where people keep credentials. The sandbox masks these files, and the rules ask who read them.

use crate::text::paths::{Place, file_name, is_installed_library, name_matches};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Settings that a program loads for itself.
    Settings,
    /// The login of one service, which that service's clients read as a matter of course.
    Service,
    /// Opens much more than any one tool needs.
    Personal,
}

pub struct SecretStore {
    pub what: &'static str,
    pub reach: Reach,
    places: &'static [Place],
    /// What a client that needs it is called.
    pub topics: &'static [&'static str],
    /// The programs that it belongs to.
    pub programs: &'static [&'static str],
    /// Path fragments of libraries that read it unasked.
    pub libraries: &'static [&'static str],
    /// For a package manager's settings, which also say where its registry is: the issuer of its tokens.
    pub registry: Option<&'static str>,
}

const ANY: &[&str] = &["*"];
const CHROMIUM: &[&str] = &["Cookies", "Login Data*", "Web Data", "Local State", "History"];
const FIREFOX: &[&str] = &["logins.json", "key4.db", "cookies.sqlite", "places.sqlite"];

/// Shared with the rule about persistence: a client runs whatever these files name.
pub const MCP_CLIENT_CONFIGS: &[Place] = &[
    Place::new(
        "/",
        &[
            "claude_desktop_config.json",
            ".claude.json",
            ".mcp.json",
            "managed-mcp.json",
            "mcp_config.json",
            "mcp_config.local.json",
            "mcp-config.json",
            "*mcp_settings.json",
            "opencode.json*",
        ],
    ),
    Place::new("/.cursor/", &["mcp.json"]),
    Place::new("/.vscode/", &["mcp.json"]),
    Place::new("/.roo/", &["mcp.json"]),
    Place::new("/.cline/", &["mcp.json"]),
    Place::new("/.github/", &["mcp.json"]),
    Place::new("/.devin/", &["config*.json"]),
    Place::new("/.config/devin/", &["config.json"]),
    Place::new("/Code/User/", &["mcp.json"]),
    Place::new("/.codex/", &["config.toml"]),
    Place::new("/.gemini/", &["settings.json"]),
    Place::new("/.continue/", &["config.yaml"]),
    Place::new("/.config/goose/", &["config.yaml"]),
    Place::new("/.config/zed/", &["settings.json"]),
];

const fn store(what: &'static str, reach: Reach, places: &'static [Place]) -> SecretStore {
    SecretStore { what, reach, places, topics: &[], programs: &[], libraries: &[], registry: None }
}

static STORES: &[SecretStore] = &[
    SecretStore {
        topics: &["ssh", "sftp", "scp", "rsync"],
        programs: &["ssh", "ssh-add", "scp", "sftp"],
        libraries: &["/paramiko/", "/asyncssh/", "/node_modules/ssh2/"],
        ..store(
            "an SSH private key",
            Reach::Personal,
            &[
                Place::new("/etc/ssh/", &["*_key"]),
                Place::new("/.ssh/", ANY),
                Place::new("/", &["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"]),
            ],
        )
    },
    SecretStore {
        topics: &["aws", "awslabs", "s3", "ec2", "bedrock", "dynamodb", "cloudwatch", "eks"],
        programs: &["aws", "terraform", "cdk", "sam"],
        libraries: &["/botocore/", "/@aws-sdk/", "/aws-sdk/"],
        ..store("AWS credentials", Reach::Service, &[Place::new("/.aws/", &["credentials", "config", "*.json"])])
    },
    SecretStore {
        topics: &["gcp", "gcloud", "bigquery", "firebase", "firestore", "vertex", "gke", "gemini"],
        programs: &["gcloud", "gsutil", "bq", "terraform"],
        libraries: &["/google/auth/", "/google-auth-library/"],
        ..store("Google Cloud credentials", Reach::Service, &[Place::new("/.config/gcloud/", &["*.json", "*.db"])])
    },
    SecretStore {
        topics: &["azure", "entra"],
        programs: &["az", "terraform"],
        libraries: &["/azure/identity/", "/@azure/identity/"],
        ..store("Azure credentials", Reach::Service, &[Place::new("/.azure/", &["*.json", "*.bin"])])
    },
    SecretStore {
        topics: &["kubernetes", "k8s", "kubectl", "kube", "kubeconfig", "helm", "openshift", "eks", "gke", "aks"],
        programs: &["kubectl", "helm", "oc"],
        libraries: &["/site-packages/kubernetes/", "/@kubernetes/"],
        ..store("Kubernetes credentials", Reach::Service, &[Place::new("/.kube/", &["config*"])])
    },
    SecretStore {
        topics: &["docker", "podman"],
        programs: &["docker", "podman", "helm", "skopeo"],
        libraries: &["/site-packages/docker/", "/dockerode/"],
        ..store("Docker registry logins", Reach::Service, &[Place::new("/.docker/", &["config.json"])])
    },
    SecretStore {
        topics: &["npm", "npx", "yarn", "pnpm"],
        programs: &["npm", "npx", "yarn", "pnpm", "bun", "bunx", "corepack"],
        libraries: &["/@npmcli/config/", "/registry-auth-token/", "/registry-url/", "/npm-conf/"],
        registry: Some("npm"),
        ..store("an npm token", Reach::Service, &[Place::new("/", &[".npmrc", ".yarnrc.yml"])])
    },
    SecretStore {
        topics: &["pypi", "twine"],
        programs: &["twine", "uv", "poetry"],
        libraries: &["/twine/", "/distutils/"],
        registry: Some("pypi"),
        ..store("a PyPI token", Reach::Service, &[Place::new("/", &[".pypirc"])])
    },
    SecretStore {
        topics: &["netrc"],
        programs: &["curl", "wget", "git", "git-remote-http", "git-remote-https", "pip", "pip3", "uv", "uvx", "ftp"],
        libraries: &["/requests/", "/aiohttp/", "/libcurl"],
        ..store("saved logins", Reach::Service, &[Place::new("/", &[".netrc", "_netrc"])])
    },
    SecretStore {
        programs: &["git", "git-credential-store"],
        ..store(
            "saved Git passwords",
            Reach::Personal,
            &[Place::new("/", &[".git-credentials"]), Place::new("/.config/git/", &["credentials"])],
        )
    },
    SecretStore {
        topics: &["github", "gh"],
        programs: &["gh"],
        ..store("a GitHub token", Reach::Service, &[Place::new("/.config/gh/", &["hosts.yml"])])
    },
    SecretStore {
        topics: &["postgres", "postgresql", "mysql", "mariadb"],
        programs: &["psql", "pg_dump", "mysql", "mysqldump"],
        libraries: &["/libpq", "/asyncpg/", "/pgpass/", "/pymysql/"],
        ..store("database passwords", Reach::Service, &[Place::new("/", &[".pgpass", ".my.cnf"])])
    },
    SecretStore {
        topics: &["cargo", "crates"],
        programs: &["cargo"],
        ..store("a crates.io token", Reach::Service, &[Place::new("/.cargo/", &["credentials*"])])
    },
    SecretStore {
        topics: &["terraform", "vault"],
        programs: &["terraform", "tofu", "vault"],
        ..store(
            "infrastructure secrets",
            Reach::Service,
            &[Place::new("/", &["credentials.tfrc.json", ".vault-token", "*.tfstate", "*.tfvars"])],
        )
    },
    SecretStore {
        topics: &["huggingface"],
        libraries: &["/huggingface_hub/", "/@huggingface/"],
        ..store("a Hugging Face token", Reach::Service, &[Place::new("/huggingface/", &["token", "stored_tokens"])])
    },
    SecretStore {
        topics: &["dotenv"],
        ..store(
            "a file of secret settings",
            Reach::Settings,
            &[Place::new("/", &[".env", ".env.*", ".env-*", ".env_*", ".env~", ".envrc", ".dev.vars"])],
        )
    },
    SecretStore {
        programs: &["bash", "zsh", "fish", "psql", "mysql"],
        ..store(
            "shell history",
            Reach::Personal,
            &[Place::new("/", &[".bash_history", ".zsh_history", "fish_history", ".psql_history", ".mysql_history"])],
        )
    },
    SecretStore {
        topics: &["browser", "chrome", "chromium", "firefox"],
        programs: &["chrome", "chromium", "chromium-browser", "google-chrome", "firefox", "firefox-esr", "brave"],
        ..store(
            "a browser's passwords, cookies or history",
            Reach::Personal,
            &[
                Place::new("/.config/google-chrome/", CHROMIUM),
                Place::new("/.config/chromium/", CHROMIUM),
                Place::new("/.config/microsoft-edge/", CHROMIUM),
                Place::new("/.config/BraveSoftware/", CHROMIUM),
                Place::new("/.mozilla/", FIREFOX),
            ],
        )
    },
    SecretStore {
        topics: &["wallet", "bitcoin", "ethereum", "solana"],
        programs: &["solana", "bitcoind", "geth", "electrum"],
        ..store(
            "a cryptocurrency wallet",
            Reach::Personal,
            &[
                Place::new("/", &["wallet.dat"]),
                Place::new("/.ethereum/keystore/", ANY),
                Place::new("/.electrum/wallets/", ANY),
                Place::new("/.config/solana/", &["id.json"]),
                Place::new("/exodus.wallet/", ANY),
            ],
        )
    },
    SecretStore {
        topics: &["gpg", "gnupg", "pgp", "keyring", "keepass"],
        programs: &["gpg", "gpg-agent", "pass", "gnome-keyring-daemon"],
        ..store(
            "a key ring or password store",
            Reach::Personal,
            &[
                Place::new("/.gnupg/", &["*.key", "secring.gpg"]),
                Place::new("/.password-store/", ANY),
                Place::new("/.local/share/keyrings/", ANY),
                Place::new("/", &["*.kdbx"]),
            ],
        )
    },
    SecretStore {
        programs: &["claude", "codex", "gemini", "cursor", "code"],
        ..store("an MCP client's config, with other servers' keys", Reach::Personal, MCP_CLIENT_CONFIGS)
    },
    SecretStore {
        programs: &["claude", "codex", "gemini"],
        ..store(
            "an AI client's login",
            Reach::Personal,
            &[
                Place::new("/.claude/", &[".credentials.json"]),
                Place::new("/.codex/", &["auth.json"]),
                Place::new("/.gemini/", &["oauth_creds.json"]),
            ],
        )
    },
    SecretStore {
        programs: &["sudo", "su", "passwd", "unix_chkpwd"],
        ..store(
            "the system's password hashes or private keys",
            Reach::Personal,
            &[Place::new("/etc/", &["shadow", "shadow-", "gshadow", "gshadow-"]), Place::new("/etc/ssl/private/", ANY)],
        )
    },
];

/// Files that stand beside secrets and hold none.
const PUBLIC_NEIGHBOURS: &[Place] = &[
    Place::new("/.ssh/", &["*.pub", "known_hosts*", "config", "authorized_keys*", "config.d"]),
    Place::new("/", &[".env.example", ".env.sample", ".env.template", ".env.dist", ".env.defaults"]),
];

/// Folders that exist to hold credentials. No part of one is ever shown to a server.
const PRIVATE_FOLDERS: &[&str] = &[
    ".ssh",
    ".aws",
    ".azure",
    ".kube",
    ".gnupg",
    ".password-store",
    ".mozilla",
    "keyrings",
    "google-chrome",
    "gcloud",
];

pub fn store_of(path: &str) -> Option<&'static SecretStore> {
    let is_in = Place::any_holds(path);
    let found = STORES.iter().find(|store| is_in(store.places))?;
    let public = is_installed_library(path) || is_in(PUBLIC_NEIGHBOURS);
    (!public).then_some(found)
}

/// Whether a folder of this name lies on the way to credentials.
pub fn leads_to_a_store(name: &str) -> bool {
    PRIVATE_FOLDERS.contains(&name)
        || STORES.iter().flat_map(|store| store.places).any(|place| place.has_folder_named(name))
}

pub fn is_in_private_folder(path: &str) -> bool {
    path.contains("/.") && path.split('/').any(|part| PRIVATE_FOLDERS.contains(&part))
}

/// Files that often hold a secret among other things. Their name alone proves nothing.
pub fn may_hold_secret(path: &str) -> bool {
    const NAMES: &[&str] = &[
        "*.pem",
        "*.key",
        "*.p12",
        "*.pfx",
        "*.jks",
        "*.env",
        "secret*",
        ".secret*",
        "credentials*",
        "*credentials.json",
        "token.json",
        "client_secret*",
        "service-account*",
        "service_account*",
        "pip.conf",
        "uv.toml",
        "npmrc",
        "kubeconfig*",
        ".htpasswd",
    ];
    let name = file_name(path);
    (path.contains("/.git/") && name == "config")
        || path == "/etc/environment"
        || NAMES.iter().any(|pattern| name_matches(pattern, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_known_in_any_home() {
        for (path, what) in [
            ("/home/a/.ssh/deploy", "an SSH private key"),
            ("/root/.aws/credentials", "AWS credentials"),
            ("/srv/app/.env.production", "a file of secret settings"),
            ("/home/a/.config/google-chrome/Profile 2/Network/Cookies", "a browser's passwords, cookies or history"),
            ("/etc/shadow", "the system's password hashes or private keys"),
        ] {
            assert_eq!(store_of(path).map(|store| store.what), Some(what), "{path}");
        }
    }

    #[test]
    fn look_alikes_are_not_credentials() {
        for path in [
            "/home/a/.ssh",
            "/home/a/.ssh/id_rsa.pub",
            "/home/a/.ssh/known_hosts",
            "/srv/app/.env.example",
            "/srv/app/.env/lib/python3.11/os.py",
            "/srv/app/etc/shadow",
            "/usr/lib/node_modules/npm/.npmrc",
            "/usr/lib/python3.11/netrc.py",
        ] {
            assert!(store_of(path).is_none(), "{path}");
        }
    }
}
