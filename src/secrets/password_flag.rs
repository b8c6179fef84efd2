//! `-p` is a password to some servers, and a port, a package or a Python version to other programs.

use std::ops::Range;

use super::has;
use super::values::{is_host_or_identifier, is_plain_setting};
use crate::text::paths::file_name;
use crate::text::pattern::pattern;

/// Programs that take flags of their own, and then start the server.
const LAUNCHERS: &str = "npx npm pnpm yarn bunx bun uvx uv pipx docker podman python node deno env";
const SUBCOMMANDS: &str = "exec x dlx run tool";
const FLAGS_WITH_A_VALUE: &str = "-p -e -u -v -w --package --python --from --with --spec --registry --index --index-url \
    --directory --project --env --env-file --user --volume --mount --name --network --publish";

/// The index of each word that holds such a password, and where in the word it starts.
pub fn passwords_after_p(command: &[impl AsRef<str>]) -> Vec<(usize, usize)> {
    pattern!(USER, r"^(-u([^-=]\w{3,}|=.*)?|--?(\w+-)?(user(-?name)?|login)(=.*)?)$");
    pattern!(PORT, r"^((?-i:-P)|--?(\w+-)?port)(=|$)");
    let words: Vec<&str> = command.iter().map(AsRef::as_ref).collect();
    let first = first_own_argument(&words);
    let own = &words[first..];
    let (has_user, has_port) = (own.iter().any(|word| USER.is_in(word)), own.iter().any(|word| PORT.is_in(word)));
    let is_password = |value: &str| match value.parse::<u16>() {
        Ok(_) => has_user && has_port,
        Err(_) => !value.starts_with('-') && !is_plain_setting(value) && (has_user || looks_like_a_password(value)),
    };
    let found = own.iter().zip(first..).filter_map(|(word, at)| match word.strip_prefix("-p")? {
        "" => is_password(words.get(at + 1)?).then_some((at + 1, 0)),
        rest if rest.starts_with(['=', ' ']) => is_password(&rest[1..]).then_some((at, 3)),
        // `-port` is a flag, and `-pS3cret` is MySQL's spelling.
        rest => (!rest.contains('=') && looks_like_a_password(rest)).then_some((at, 2)),
    });
    found.collect()
}

/// The same inside one string, as `sh -c` is given.
pub fn in_shell_line(line: &str) -> Vec<Range<usize>> {
    pattern!(WORD, r#""([^"]*)"|'([^']*)'|(\S+)"#);
    if !line.contains(" -p") {
        return Vec::new();
    }
    let found: Vec<_> = WORD.find_all(line).collect();
    let range = |(at, start): (usize, usize)| {
        let (whole, quote) = (found[at].range(), usize::from(found[at].group(3).is_none()));
        whole.start + quote + start..whole.end - quote
    };
    passwords_after_p(&found.iter().map(|word| word.value()).collect::<Vec<_>>()).into_iter().map(range).collect()
}

fn first_own_argument(words: &[&str]) -> usize {
    let mut at = 0;
    while let Some(launcher) =
        words.get(at).map(|program| file_name(program).trim_end_matches(|c: char| !c.is_alphabetic()))
        && has(LAUNCHERS, launcher)
    {
        at += 1;
        while let Some(word) =
            words.get(at).filter(|word| word.starts_with('-') || word.contains('=') || has(SUBCOMMANDS, word))
        {
            at += 1 + usize::from(launcher != "python" && has(FLAGS_WITH_A_VALUE, word));
        }
    }
    words.len().min(at + 1)
}

/// Whether it mixes letters with digits, or has signs that no name has.
fn looks_like_a_password(value: &str) -> bool {
    let is_mixed = value.contains(char::is_alphabetic) && value.contains(|c: char| c.is_ascii_digit());
    value.len() >= 6
        && !is_host_or_identifier(value)
        && !value.contains("://")
        && (is_mixed || value[value.ceil_char_boundary(1)..].contains(['!', '#', '$', '%', '^', '&', '?']))
}
