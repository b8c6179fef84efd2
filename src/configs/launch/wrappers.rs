//! Programs whose job is to start another.

use super::flags::{self, among};
use super::{LaunchReader, plain_words};
use crate::model::origin::FactKind;
use crate::text::command_line;

struct Wrapper {
    names: &'static str,
    subcommand: &'static str,
    /// The flags that take a value.
    value_flags: &'static str,
    /// How many words stand between its flags and the command.
    operands: usize,
    /// Whether the command works the same without it.
    is_transparent: bool,
}

const fn transparent(names: &'static str, value_flags: &'static str, operands: usize) -> Wrapper {
    Wrapper { names, subcommand: "", value_flags, operands, is_transparent: true }
}

const fn provider(names: &'static str, subcommand: &'static str, value_flags: &'static str) -> Wrapper {
    Wrapper { names, subcommand, value_flags, operands: 0, is_transparent: false }
}

const WRAPPERS: &[Wrapper] = &[
    transparent("env cross-env", "-u --unset -C --chdir -S --split-string", 0),
    transparent("exec command call nohup setsid time busybox caffeinate unbuffer", "", 0),
    transparent("nice ionice stdbuf", "-n -c -i -o -e --adjustment", 0),
    transparent("timeout", "-s -k --signal --kill-after", 1),
    transparent("sudo doas", "-u -g -C -D --user --group", 0),
    transparent("wsl", "-d -u --distribution --user --cd", 0),
    provider("start", "", ""),
    provider("xargs", "", "-I -n -P -a -d"),
    provider("xvfb-run", "", "-s -n"),
    provider("dotenv dotenv-cli env-cmd", "", "-e -f"),
    provider("op doppler infisical dotenvx", "run", "-f -p -c --env-file --project --config --env"),
    provider("poetry pipenv pdm hatch rye pixi", "run", "-C --directory"),
    provider("conda mamba micromamba", "run", "-n -p --name --prefix --cwd"),
    provider("pnpm yarn bundle asdf pyenv rbenv fnm", "exec", "--using"),
    provider("volta", "run", "--node"),
    Wrapper { operands: 1, ..provider("direnv aws-vault mise", "exec", "") },
    provider("mise", "x", ""),
    Wrapper { operands: 1, ..provider("ssh", "", "-i -p -l -o -F -J -L -R -D -E -b -c") },
];

impl LaunchReader<'_> {
    /// Returns whether the program is a wrapper.
    pub(super) fn wrapper(&mut self, name: &str, words: &[String]) -> bool {
        let fits = |wrapper: &&Wrapper| {
            among(wrapper.names)(name)
                && (wrapper.subcommand.is_empty() || words.get(1).is_some_and(|word| word == wrapper.subcommand))
        };
        let Some(wrapper) = WRAPPERS.iter().find(fits) else { return false };
        self.is_unwrapping &= wrapper.is_transparent;
        let (flags, rest) =
            flags::read(&words[1 + usize::from(!wrapper.subcommand.is_empty())..], among(wrapper.value_flags));
        // What stands before a `--` is the wrapper's, and so are the switches of `start`.
        let is_a_switch =
            |word: &&String| name == "start" && word.len() < 6 && (word.starts_with('/') || word.is_empty());
        let own = rest.iter().take(3).position(|word| word == "--").filter(|_| !wrapper.subcommand.is_empty());
        let skipped = own.unwrap_or(wrapper.operands + rest.iter().take_while(is_a_switch).count());
        let rest = rest.get(skipped..).unwrap_or_default();
        let mut command = rest.strip_prefix(&["--".to_owned()]).unwrap_or(rest).to_vec();
        for flag in &flags {
            if let Some(text) = flag.value_if("-S --split-string").filter(|_| name == "env") {
                command.splice(..0, plain_words(text).or_else(|| shlex::split(text)).unwrap_or_default());
            } else if let Some(folder) =
                flag.value_if("-C --chdir --cd").filter(|_| self.is_unwrapping && name != "sudo")
            {
                self.launch.folder = Some(folder.to_owned());
            } else if let Some(option) = flag.value_if("-o").filter(|option| option.to_lowercase().contains("command"))
            {
                self.side_command_text(option.split_once(['=', ' ']).map_or(option, |(_, text)| text));
            }
        }
        if command.iter().all(|word| super::is_an_assignment(word)) && name != "ssh" {
            self.add_fact(FactKind::NotAServer, name, &words[0], &command_line(words));
        } else if name == "ssh" {
            self.has_other_code = true;
            self.shell_text(&command.join(" "));
        } else {
            self.command(&command);
        }
        true
    }
}
