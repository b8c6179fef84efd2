//! Commands as instructions for Windows give them: `cmd /c npx …`, or `C:\Program Files\nodejs\npx.cmd …`.

/// The same command for Linux.
pub fn translated(command: &[String]) -> Vec<String> {
    let mut command = inside_cmd(command).unwrap_or_else(|| command.to_vec());
    if let Some(program) = command.first_mut() {
        *program = bare_name(program).unwrap_or(program.clone());
    }
    command
}

fn bare_name(program: &str) -> Option<String> {
    let name = program.rsplit(['/', '\\']).next()?.to_lowercase();
    [".cmd", ".exe", ".ps1"].iter().find_map(|ending| name.strip_suffix(ending)).map(String::from)
}

fn inside_cmd(command: &[String]) -> Option<Vec<String>> {
    let (program, rest) = command.split_first()?;
    let mut switches = rest.iter().take_while(|word| word.starts_with('/'));
    let at = switches.position(|word| ["/c", "/k"].contains(&&*word.to_lowercase()))?;
    let words = &rest[at + 1..];
    // Several commands in one line are no single launcher's.
    let is_one = |word: &String| !["&", "&&", "|", "||"].contains(&&**word);
    // A backslash escapes nothing there.
    let words = if let [line] = words { shlex::split(&line.replace('\\', "\\\\"))? } else { words.to_vec() };
    (bare_name(program).unwrap_or(program.to_lowercase()) == "cmd" && words.iter().all(is_one)).then_some(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_windows_command_is_its_launchers() {
        for (command, expected) in [
            (&["cmd", "/c", "npx", "-y", "a"][..], "npx,-y,a"),
            (&["CMD.EXE", "/d", "/s", "/C", r"npx.cmd -y a C:\notes"], r"npx,-y,a,C:\notes"),
            (&[r"C:\Program Files\nodejs\npx.cmd", "a"], "npx,a"),
            (&["cmd", "/c", "npx a && b"], "cmd,/c,npx a && b"),
            (&["server", "/c", "npx"], "server,/c,npx"),
        ] {
            let command: Vec<String> = command.iter().map(|word| word.to_string()).collect();
            assert_eq!(translated(&command).join(","), expected);
        }
    }
}
