//! What `docker run` hands to the container.

use super::LaunchReader;
use super::flags;
pub use super::flags::{Flag, among};
use crate::model::origin::{Fact, FactKind};
use crate::secrets::files::{is_in_private_folder, store_of};
use crate::text::paths::{absolute, is_within};

pub const ENGINES: &[&str] = &["docker", "podman", "nerdctl", "finch"];
/// Every other flag takes a value.
pub const SWITCHES: &str = "-i -t -d -P -q -T -D -r --interactive --tty --detach --rm --rmi --init --privileged \
    --read-only --read-only-tmpfs --publish-all --no-healthcheck --oom-kill-disable --quiet --sig-proxy \
    --use-api-socket --replace --debug --debug-full --tls --tlsverify --tls-verify --insecure-registry --remote \
    --syslog --transient-store --disable-content-trust --no-hosts --no-hostname --env-host --http-proxy --passwd \
    --unsetenv-all --no-deps --build --service-ports --help";
const MOUNTS: &str = "-v --volume --mount --rootfs";
const CAPABILITIES: &[&str] = &["ALL", "SYS_ADMIN", "SYS_MODULE", "SYS_RAWIO", "DAC_READ_SEARCH", "BPF", "SYS_BOOT"];
/// A mount of one of these, or of a folder above it, gives the host away.
const SYSTEM_PATHS: &str = "/etc/shadow /etc/passwd /etc/sudoers.d /etc/cron.d /etc/ssh /etc/systemd/system /usr/bin /bin \
                      /sbin /lib/modules /boot /var/lib/docker /var/run/docker /run/docker /var/spool/cron /root/.ssh \
                      /home/user/.ssh /proc/1 /proc/sys /sys/fs/cgroup /dev/mem /mnt/c/Windows";
const RAW_DEVICES: &[&str] = &["/dev/sd", "/dev/nvme", "/dev/vd", "/dev/xvd", "/dev/mem", "/dev/kmem"];
const ENGINE_SOCKETS: &[&str] = &["docker.sock", "podman.sock", "containerd.sock", "crio.sock", "docker_engine"];

/// The flags at the start of `words`, and the words after them.
pub fn read_flags(words: &[String]) -> (Vec<Flag<'_>>, &[String]) {
    flags::read(words, |flag| !among(SWITCHES)(flag))
}

impl LaunchReader<'_> {
    /// Returns whether the program is a container engine.
    pub(super) fn container(&mut self, name: &str, words: &[String]) -> bool {
        if !ENGINES.contains(&name.trim_end_matches("-compose")) {
            return false;
        }
        let Some(at) = words.iter().position(|word| ["run", "create", "exec"].contains(&word.as_str())) else {
            return true;
        };
        if words[..at].iter().any(|word| word == "mcp") {
            return true;
        }
        let (flags, rest) = read_flags(&words[at + 1..]);
        flags.iter().for_each(|flag| self.container_flag(flag));
        let Some((image, arguments)) = rest.split_first() else { return true };
        if words[at] != "exec" && !words[..at].iter().any(|word| word.ends_with("compose")) {
            let tag = image.rsplit('/').next().and_then(|name| name.split_once(':')).map(|(_, tag)| tag);
            let is_pinned = tag.is_some_and(|tag| tag.contains(|c: char| c.is_ascii_digit()));
            let without_digest = image.split('@').next().unwrap_or(image);
            self.add_fact(FactKind::Package { registry: None, is_pinned }, without_digest, image, image);
        }
        // Other words are arguments of the image's own program.
        let entry_point = flags.iter().find_map(|flag| flag.value_if("--entrypoint")).map(String::from);
        let command: Vec<String> = entry_point.into_iter().chain(arguments.iter().cloned()).collect();
        let program = command.first().map(|word| super::program_name(word)).unwrap_or_default();
        if super::shell::is_a_shell(&program)
            || super::interpreters::is_an_interpreter(&program)
            || among("npx uvx chroot nsenter curl")(&program)
        {
            self.command(&command);
        }
        true
    }

    fn container_flag(&mut self, flag: &Flag<'_>) {
        if let Some(assignment) = flag.value_if("-e --env") {
            self.variable(assignment);
        } else if let Some(Fact { kind, object, excerpt, .. }) = fact_of(flag) {
            self.add_fact(kind, &object, flag.value_if(MOUNTS).unwrap_or(&flag.name), &excerpt);
        }
    }
}

/// What the flag gives away of the host. The fact has no line.
pub fn fact_of(flag: &Flag<'_>) -> Option<Fact> {
    let value = flag.value.unwrap_or_default();
    let excerpt = format!("{} {value}", flag.name).trim().to_owned();
    let is_dangerous = |capability: &str| CAPABILITIES.contains(&capability.trim_start_matches("CAP_"));
    let kind = match flag.name.as_str() {
        "--privileged" | "--use-api-socket" if value != "false" => FactKind::ContainerPrivilege,
        "--cap-add" if value.to_uppercase().split(',').any(is_dangerous) => FactKind::ContainerPrivilege,
        "--security-opt" if value.ends_with("unconfined") => FactKind::ContainerPrivilege,
        "--pid" if value == "host" => FactKind::ContainerPrivilege,
        "--device" if RAW_DEVICES.iter().any(|device| value.starts_with(device)) => FactKind::ContainerPrivilege,
        "--network" | "--net" | "--ipc" | "--uts" | "--userns" | "--cgroupns" if value == "host" => {
            FactKind::SharedNamespace
        }
        name if among(MOUNTS)(name) => {
            let is_a_source =
                |(key, _): &(&str, &str)| ["source", "src", "volume-opt=device"].contains(&&*key.to_lowercase());
            let options = value.split(',').filter_map(|option| option.rsplit_once('='));
            let (kind, source) = mount(options.rev().find(is_a_source).map_or(value, |(_, source)| source))?;
            return Some(Fact { kind, line: 0, object: source.to_owned(), excerpt });
        }
        _ => return None,
    };
    Some(Fact { kind, line: 0, object: excerpt.clone(), excerpt })
}

fn mount(volume: &str) -> Option<(FactKind, &str)> {
    let has_drive = volume.get(1..2) == Some(":") && volume.starts_with(char::is_alphabetic);
    let is_a_reference = volume.starts_with("${");
    let skipped = if is_a_reference { volume.find('}')? } else { 2 * usize::from(has_drive) };
    let source = &volume[..skipped + volume[skipped..].find(':').unwrap_or(volume.len() - skipped)];
    let path = source[2 * usize::from(has_drive)..].replace('\\', "/");
    let homes = ["~", "$HOME", "${HOME}", "${env:HOME}", "${userHome}", "%USERPROFILE%", "${env:USERPROFILE}"];
    let path =
        homes.iter().find_map(|home| path.strip_prefix(home)).map_or(path.clone(), |rest| format!("/home/user{rest}"));
    let is_a_socket = ENGINE_SOCKETS.iter().any(|socket| path.ends_with(socket));
    if !path.starts_with('/') && !is_a_socket {
        return None;
    }
    // The tables know every home as `/home/user`.
    let path = match absolute("/", &path).split('/').collect::<Vec<_>>()[..] {
        ["", "Users"] => "/home".to_owned(),
        ["", "home" | "Users", _, ref rest @ ..] => {
            ["/home/user"].iter().chain(rest).copied().collect::<Vec<_>>().join("/")
        }
        ref parts => parts.join("/"),
    };
    if is_a_socket || SYSTEM_PATHS.split_whitespace().any(|place| is_within(place, &path)) {
        Some((FactKind::SystemMount, source))
    } else {
        (store_of(&path).is_some() || is_in_private_folder(&path)).then_some((FactKind::CredentialMount, source))
    }
}
