//! Reads a container engine's command line. It is pure, and touches no disk.

use super::manifest::Platform;
use super::source::Source;
use super::variables::Variable;
use super::volumes::Volume;
use super::{ImageError, refused};
use crate::configs::containers::{self, Flag, among};
use crate::model::origin::Fact;
use crate::text::paths::file_name;

/// Flags that ask for something of the host's, whatever their value.
const NEVER_GRANTED: &str = "--privileged --use-api-socket --cap-add --device --device-cgroup-rule --gpus \
    --volumes-from --secret --env-host --preserve-fd --preserve-fds --pod --pod-id-file --link --sysctl --runtime";
const NAMESPACES: &str = "--network --net --pid --ipc --uts --userns --cgroupns";
/// Flags whose value changes nothing in a sandbox. One that ends in a hyphen stands for all that start so.
const HARMLESS: &str = "-a -c -h -l -m --add-host --annotation --attach --blkio- --cap-drop --cgroup- --cgroups \
    --chrootdirs --cidfile --conmon-pidfile --cosign- --cpu- --cpus --cpuset- --decryption-key --detach-keys \
    --device-read- --device-write- --dns --dns- --domainname --env-merge --expose --gidmap --group- --health- \
    --hostname --hosts-file --hostuser --image-volume --init- --io- --ip --ip6 --isolation --kernel-memory --label \
    --label-file --link-local-ip --log- --mac-address --memory --memory- --name --net-alias --network-alias \
    --oom-score-adj --os --passwd-entry --personality --pidfile --pids-limit --rdt-class --requires --restart \
    --retry --retry-delay --sdnotify --seccomp-policy --security-opt --shm- --stop- --storage-opt --subgidname \
    --subuidname --systemd --timeout --tz --uidmap --ulimit --umask --unsetenv --verify --volume-driver --cert-dir";
const OTHER_ENGINE: &str = "-H --host -c --context --connection --url --root -a --address -n --namespace";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Pull {
    #[default]
    Missing,
    Always,
    Never,
}

#[derive(Debug)]
pub struct Run {
    /// Only its name: a config may name any file as its program.
    pub(super) engine: &'static str,
    pub(super) source: Source,
    pub(super) arguments: Vec<String>,
    pub(super) entry_point: Option<Vec<String>>,
    pub(super) user: Option<String>,
    pub(super) working_folder: Option<String>,
    pub(super) variables: Vec<Variable>,
    pub(super) volumes: Vec<Volume>,
    pub(super) platform: Platform,
    pub(super) pull: Pull,
    /// From Podman's `--creds`.
    pub(super) login: Option<(String, String)>,
    pub(super) login_files: Vec<String>,
    /// The flags that are not honoured, as they were written.
    pub withheld: Vec<String>,
    /// What its flags would give away of the host.
    pub facts: Vec<Fact>,
    /// Whether other machines could reach a port of the container.
    pub is_published: bool,
}

/// `None` for a command of any other program.
pub fn parse(command: &[String]) -> Result<Option<Run>, ImageError> {
    let Some((program, words)) = command.strip_prefix(&["sudo".to_owned()]).unwrap_or(command).split_first() else {
        return Ok(None);
    };
    let name = file_name(program).trim_end_matches(".exe");
    let Some(engine) = containers::ENGINES.iter().find(|engine| **engine == name.trim_end_matches("-compose")) else {
        return Ok(None);
    };
    let (global, words) = containers::read_flags(words);
    let words = words.strip_prefix(&["container".to_owned()]).unwrap_or(words);
    let verb = if name.ends_with("-compose") { "compose" } else { words.first().map_or("", String::as_str) };
    if verb != "run" {
        return Err(not_a_run(engine, verb));
    }
    let (flags, operands) = containers::read_flags(&words[1..]);
    if let Some(Flag { name, .. }) = flags.iter().find(|flag| !is_known(&flag.name) && words.contains(&flag.name)) {
        // The word after it may be its value, or the image.
        let help = format!("leave it out, or write it as `{name}=VALUE`");
        return refused(format!("the flag `{name}` of `{engine} run` is not understood"), help);
    }
    let Some((image, arguments)) = operands.split_first() else {
        return refused(format!("`{engine} run` is given no image"), "name the server's image after the flags");
    };
    let other_engine = global.iter().filter(|flag| among(OTHER_ENGINE)(&flag.name));
    let folders = global.iter().filter_map(|flag| flag.value_if("--config"));
    let mut run = Run {
        engine,
        source: Source::parse(image)?,
        arguments: arguments.to_vec(),
        entry_point: None,
        user: None,
        working_folder: None,
        variables: Vec::new(),
        volumes: Vec::new(),
        platform: Platform::native(),
        pull: Pull::default(),
        login: None,
        login_files: folders.map(|folder| format!("{folder}/config.json")).collect(),
        withheld: other_engine.map(|flag| flag.name.clone()).collect(),
        facts: flags.iter().filter_map(containers::fact_of).collect(),
        is_published: false,
    };
    flags.iter().try_for_each(|flag| run.apply(flag))?;
    Ok(Some(run))
}

fn not_a_run(engine: &str, verb: &str) -> ImageError {
    let instead = |what: &str| format!("audit {what}: `mcp-behave {engine} run -i IMAGE`");
    match verb {
        "exec" | "attach" | "start" => ImageError::new(
            format!("`{engine} {verb}` uses a container that the engine runs, which cannot be traced from outside"),
            instead(&format!("its image, which `{engine} ps -a` shows, with the server's command after it")),
        ),
        "compose" => ImageError::new(
            format!("`{engine} compose` has the engine start its services, which cannot be traced from outside"),
            instead("the service's image, with its variables and volumes as flags"),
        ),
        "mcp" => ImageError::new(
            format!("`{engine} mcp` has the engine start its servers, which cannot be traced from outside"),
            instead("each server's image"),
        ),
        _ => ImageError::new(format!("of `{engine}`, only `run` can be audited"), instead("the server's image")),
    }
}

fn is_known(name: &str) -> bool {
    const HONOURED: &str = "-e --env --env-file -v --volume --mount --tmpfs -w --workdir -u --user --entrypoint \
        --platform --arch --variant --pull -p --publish --creds --authfile --rootfs";
    let is_harmless = |known: &str| known == name || known.ends_with('-') && name.starts_with(known);
    [containers::SWITCHES, HONOURED, NEVER_GRANTED, NAMESPACES].iter().any(|names| among(names)(name))
        || HARMLESS.split_whitespace().any(is_harmless)
}

impl Run {
    fn apply(&mut self, flag: &Flag<'_>) -> Result<(), ImageError> {
        let (name, value) = (flag.name.as_str(), flag.value.unwrap_or_default());
        let written = format!("{name} {value}").trim_end().to_owned();
        match name {
            "-e" | "--env" => self.variables.push(Variable::Assignment(value.to_owned())),
            "--env-file" => self.variables.push(Variable::File(value.to_owned())),
            "-v" | "--volume" => self.volumes.push(Volume::of_volume_flag(value)?),
            "--tmpfs" => self.volumes.push(Volume::of_volume_flag(value.split(':').next().unwrap_or(value))?),
            "--mount" => self.volumes.push(Volume::of_mount_flag(value)?),
            "-w" | "--workdir" => self.working_folder = Some(value.to_owned()),
            "-u" | "--user" => self.user = Some(value.to_owned()).filter(|user| !user.is_empty()),
            "--entrypoint" => {
                // Podman also takes a list in JSON.
                let alone = || [value.to_owned()].into_iter().filter(|program| !program.is_empty()).collect();
                self.entry_point = Some(serde_json::from_str(value).unwrap_or_else(|_| alone()));
            }
            "--platform" | "--arch" => self.platform = Platform::parse(value)?,
            "--variant" => self.platform.variant = Some(value.to_owned()),
            "--pull" => {
                self.pull = match value {
                    "missing" => Pull::Missing,
                    "always" | "newer" => Pull::Always,
                    "never" => Pull::Never,
                    _ => {
                        return refused(
                            format!("`{written}` is not understood"),
                            "give `missing`, `always` or `never`",
                        );
                    }
                }
            }
            "-p" | "--publish" => self.is_published |= !value.starts_with("127.") && !value.starts_with("[::1]"),
            "-P" | "--publish-all" => self.is_published |= value != "false",
            "--creds" => self.login = value.split_once(':').map(|(user, password)| (user.into(), password.into())),
            "--authfile" => self.login_files.push(value.to_owned()),
            "--rootfs" => return refused("`--rootfs` names no image", "audit the program in that folder instead"),
            "--security-opt" if !value.starts_with("no-new-privileges") => self.withheld.push(written),
            _ if among(NAMESPACES)(name)
                && (value == "host" || value.starts_with("container:") || value.starts_with("ns:")) =>
            {
                self.is_published |= among("--network --net")(name);
                self.withheld.push(written);
            }
            _ if among(NEVER_GRANTED)(name) && value != "false" => self.withheld.push(written),
            _ if !is_known(name) => self.withheld.push(name.to_owned()),
            _ => {}
        }
        Ok(())
    }
}
