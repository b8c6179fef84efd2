//! Rules about a server's entry in a client's config or in the lock file.

mod auto_approve;
mod container_escape;
mod launch_injection;
mod lock_mismatch;
mod lookalike_package;
mod plaintext_secret;
mod unpinned_package;
mod untrusted_source;
