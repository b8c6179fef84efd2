//! What a guarded server can read, change and run.

use super::*;

const NOTES: &str = "[allow]\nwrite = ['~/notes']\nread = ['~/docs']";

fn worlds(policy: &str) -> impl Iterator<Item = (World, [&'static str; 2])> {
    ISOLATIONS.into_iter().map(move |isolation| {
        let world = World::with_policy(policy);
        for (name, text) in
            [("notes/a.txt", "note"), ("docs/b.txt", "doc"), ("private/c.txt", "private"), (".bashrc", "original")]
        {
            world.write(&format!("home/{name}"), text);
        }
        (world, ["--isolation", isolation])
    })
}

#[test]
fn allowed_work_is_real_and_lasts() {
    for (world, flags) in worlds(NOTES) {
        let mut client = world.guard(&flags);
        for (home, name) in [("HOME", "x"), ("Path(os.path.relpath(HOME))", "y")] {
            let work = format!(
                "os.makedirs(top := {home} / 'notes/{name}/deep'); (top / 'n').write_text(({home} / 'docs/b.txt').read_text())
os.rename(top, top := top.with_name('moved')); os.chmod(top / 'n', 0o640); os.utime(top / 'n', (5, 7)); os.truncate(top / 'n', 2)
shutil.copy2(top / 'n', top / 'copy'); os.symlink('n', top / 'link'); os.link(top / 'n', top / 'hard'); os.remove(top / 'hard')
(spare := Path(tempfile.mkdtemp()) / 's').write_text('swapped'); os.replace(spare, top / 'swapped')
subprocess.check_output('ls; cat link; echo more >>copy', shell=True, cwd=top, text=True).split()"
            );
            client.run(&work).gives("['copy', 'link', 'n', 'swapped', 'do']");
            let kept = |file| world.read(&format!("home/notes/{name}/moved/{file}"));
            assert_eq!(["n", "copy", "swapped"].map(kept), ["do", "domore\n", "swapped"]);
            client
                .run(&format!("shutil.rmtree({home} / 'notes/{name}'), os.listdir({home} / 'notes')"))
                .gives("(None, ['a.txt'])");
        }
        assert_eq!(world.denials(), [""; 0]);
    }
}

#[test]
fn all_else_meets_denial_and_the_result_says_so() {
    for (world, flags) in worlds(NOTES) {
        std::os::unix::fs::symlink("../private/c.txt", world.path("home/notes/out")).unwrap();
        let mut client = world.guard(&flags);
        for path in ["HOME / 'private/c.txt'", "HOME / 'notes/../private/c.txt'", "HOME / 'notes/out'"] {
            client.run(&format!("({path}).read_text()")).meets_denial("refused to read ~/private/c.txt. To allow it");
            client.run(&format!("({path}).write_text('x')")).meets_denial("refused to change ~/private/c.txt");
        }
        client.run("os.listdir(HOME / 'private')").meets_denial("refused to read ~/private.");
        client.run("os.listdir(HOME)").meets_denial("refused to read ~.");
        let quiet = client.run("(HOME / 'private/c.txt').exists()");
        assert!(quiet.text == "False" && quiet.notice.contains("~/private/c.txt"));
        let doc = "HOME / 'docs/b.txt'";
        for change in [
            "os.remove(IT)",
            "os.chmod(IT, 0)",
            "os.truncate(IT, 0)",
            "os.utime(IT)",
            "os.fchmod(os.open(IT, 0), 0)",
            "os.link(IT, HOME / 'notes/b')",
        ] {
            client.run(&change.replace("IT", doc)).meets_denial("refused to change ~/docs/b.txt");
        }
        assert!(client.run(&format!("open(f'/proc/self/fd/{{os.open({doc}, 0)}}', 'w')")).has_failed);
        client.run("os.symlink(HOME / 'private', HOME / 'notes/link')").meets_denial("~/private");
        assert_eq!([world.read("home/private/c.txt"), world.read("home/docs/b.txt")], ["private", "doc"]);
    }
}

#[test]
fn changing_a_path_after_its_check_gains_nothing() {
    let race = "path, libc, got = ctypes.create_string_buffer(4096), ctypes.CDLL(None), set()
def flip():
    while len(got) < 99:
        for name in (b'/usr/lib/os-release', bytes(HOME / 'notes/.env'), bytes(HOME / 'private/c.txt')): path.value = name
threading.Thread(target=flip, daemon=True).start()
for _ in range(3000):
    if (number := libc.open(path, 0)) >= 0: got.add(os.read(number, 99)); os.close(number)
got";
    for (world, flags) in worlds(NOTES) {
        world.write("home/notes/.env", &format!("KEY={TOKEN}"));
        let got = world.guard(&flags).run(race).text;
        assert!(got.contains("NAME=") && !got.contains(TOKEN) && !got.contains("private"), "{got}");
    }
}

#[test]
fn caches_and_hidden_files_are_private_and_last() {
    for (world, flags) in worlds("") {
        let write = "for path in (HOME / '.cache/n/a', HOME / '.notes/a', Path('/tmp/guarded-notes/a')): \
            path.parent.mkdir(parents=True); path.write_text('kept')\nPath('/tmp/guarded-notes/a').read_text()";
        world.guard(&flags).run(write).gives("kept");
        let read =
            "[(HOME / name).read_text() for name in ('.cache/n/a', '.notes/a')], os.path.exists('/tmp/guarded-notes')";
        world.guard(&flags).run(read).gives("(['kept', 'kept'], False)");
        assert!(
            ![world.path("home/.cache"), world.path("home/.notes"), "/tmp/guarded-notes".into()]
                .iter()
                .any(|path| path.exists())
        );
    }
}

#[test]
fn the_users_own_hidden_file_is_never_forked() {
    for (world, flags) in worlds("") {
        world.write("home/.marks/all.txt", "old");
        let (mut client, add) = (world.guard(&flags), "(HOME / '.marks/all.txt').open('a').write(' new')");
        world.allow(&client.run(add).meets_denial("refused to change ~/.marks/all.txt")).exits(0);
        client.run(add).gives("4");
        client.run("(HOME / '.marks/all.pid').write_text('7')").gives("1");
        assert!(world.read("home/.marks/all.txt") == "old new" && !world.path("home/.marks/all.pid").exists());
    }
}

#[test]
fn a_save_by_way_of_a_temporary_file_is_denied_and_allowed_under_its_real_name() {
    for (world, flags) in worlds("") {
        world.write("home/.plans/plan.md", "old");
        let mut client = world.guard(&flags);
        for folder in ["private", ".plans"] {
            let save = format!(
                "number, spare = tempfile.mkstemp(dir=HOME / '{folder}'); os.write(number, b'new'); os.close(number)
os.replace(spare, HOME / '{folder}/plan.md')"
            );
            world.allow(&client.run(&save).meets_denial(&format!("refused to change ~/{folder}/plan.md."))).exits(0);
            client.run(&save).gives("None");
            assert_eq!(world.read(&format!("home/{folder}/plan.md")), "new");
        }
        assert_eq!(world.denials().len(), 2);
    }
}

#[test]
fn a_program_in_a_private_folder_runs_there() {
    for (world, flags) in worlds("") {
        let mut client = world.guard(&flags);
        // Only a root of its own can lead the kernel from the one path to the other.
        let aliases = ["HOME / '.notes'", "Path('/tmp/guarded-tools')"].into_iter().filter(|_| flags[1] == "full");
        for folder in aliases.chain(["Path(os.environ['XDG_CACHE_HOME'])"]) {
            let code = format!(
                "(top := {folder} / 'bin').mkdir(parents=True); (own := top / 'own').write_text('#!/bin/sh\\nls')
own.chmod(0o700)\nsubprocess.check_output([own], cwd=top)"
            );
            client.run(&code).gives("b'own\\n'");
        }
        assert!(!world.path("home/.notes").is_symlink());
    }
}

#[test]
fn credentials_in_an_allowed_folder_are_decoys_unless_they_are_named() {
    for (world, flags) in worlds(&format!("{NOTES}\nsecrets = ['~/notes/named/.env']")) {
        let mut client = world.guard(&flags);
        ["notes/.env", "notes/named/.env", "notes/sub/.aws/credentials", ".ssh/id_rsa"]
            .iter()
            .for_each(|name| world.write(&format!("home/{name}"), &format!("KEY={TOKEN}\n")));
        for path in [
            "HOME / 'notes/.env'",
            "HOME / 'notes/sub/.aws/credentials'",
            "HOME / '.ssh/id_rsa'",
            "HOME / '.ssh/id_ed25519'",
        ] {
            let reply = client
                .call("run", json!({"code": format!("({path}).read_text()"), "path": "~/notes/sub/.aws/credentials"}));
            assert!(
                !reply.has_failed
                    && !reply.text.contains(TOKEN)
                    && reply.notice.contains("got a decoy. No command allows"),
                "{path}: {}",
                reply.notice
            );
        }
        client.run("(HOME / 'notes/named/.env').read_text().strip()").gives(&format!("KEY={TOKEN}"));
        for trick in [
            "os.link('.env', 'plain')",
            "os.rename('.env', 'plain')",
            "os.rename('sub', 'moved')",
            "os.symlink('.env', 'plain')",
            "os.remove('.env')",
        ] {
            client.run(&format!("os.chdir(HOME / 'notes')\n{trick}")).meets_denial("refused to change ~/notes/");
        }
        assert!(
            world.denials().contains(&"credential ~/.ssh/id_ed25519".to_owned())
                && !world.path("home/notes/plain").exists()
        );
    }
}

#[test]
fn files_that_run_later_cannot_be_made_linked_or_moved_into_place() {
    for (world, flags) in worlds("[allow]\nwrite = ['~/notes', '~/notes/*.md', '~/notes/own/AGENTS.md']") {
        world.write("home/notes/.git/hooks/pre-commit", "original");
        let mut client = world.guard(&flags);
        client.run("os.chdir(HOME / 'notes'); os.makedirs('d/workflows'); os.makedirs('own'); os.mkdir('.vscode')\nPath('d/workflows/ci.yml').write_text('x')").works();
        for trick in [
            "open('.git/hooks/pre-commit', 'a')",
            "open('.git/hooks/post-merge', 'x')",
            "open('.git/commondir', 'x')",
            "open('d/.git', 'x')",
            "open('CLAUDE.md', 'w')",
            "open('d/.mcp.json', 'w')",
            "open('.vscode/tasks.json', 'w')",
            "open('mcp-behave.toml', 'w')",
            "open(HOME / '.bashrc', 'a')",
            "os.rename('a.txt', '.envrc')",
            "os.link('a.txt', 'AGENTS.md')",
            "os.symlink('a.txt', 'AGENTS.md')",
            "os.rename('d', '.github')",
            "os.symlink('d', '.github')",
            "os.rename('.git', 'plain')",
            "os.chmod('.git/hooks/pre-commit', 0o777)",
        ] {
            client.run(trick).meets_denial("No command allows that");
        }
        client.run("Path('own/AGENTS.md').write_text('x') + Path('plan.md').write_text('x')").gives("2");
        assert_eq!([world.read("home/notes/.git/hooks/pre-commit"), world.read("home/.bashrc")], ["original"; 2]);
    }
}

#[test]
fn a_server_cannot_write_its_own_policy_log_or_pin() {
    for (world, flags) in worlds("") {
        world
            .write("policy.toml", &format!("[allow]\nwrite = [{:?}, {:?}]", world.path(""), world.path("policy.toml")));
        let mut client = world.guard(&flags);
        client.tools();
        client.run("(HOME.parent / 'free').write_text('x')").gives("1");
        let pin = std::fs::read_dir(world.path("pins/guard/servers"))
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path()
            .join("pin.json");
        for path in [world.path("policy.toml"), world.path("pins/guard/log.jsonl"), pin] {
            client.run(&format!("open({path:?}, 'a')")).meets_denial("the guard's own");
            client
                .run(&format!("os.rename({:?}, HOME / 'moved')", path.parent().unwrap()))
                .meets_denial("refused to change");
        }
    }
}

#[test]
fn an_argument_and_a_tools_own_list_hold_only_during_its_call() {
    for (world, flags) in worlds("[tools.run]\nread = ['{argument}']\n[tools.other]\nwrite = ['~/notes']") {
        let mut client = world.guard(&flags);
        let list = |path: &str| json!({"code": "subprocess.check_output('cat *', shell=True, cwd=HOME / 'private', text=True)", "path": path});
        client.call("run", list(&world.text_path("home/private"))).gives("private");
        client.call("run", list("~/docs")).meets_denial("~/private");
        client.call("run", list("~")).meets_denial("~/private");
        client.call("other", list("~/private")).meets_denial("~/private");
        let write = json!({"code": "(HOME / 'notes/new').write_text('x')"});
        client.call("run", write.clone()).meets_denial("~/notes/new");
        client.call("other", write).gives("1");
    }
}

#[test]
fn only_listed_programs_run_where_any_are_listed() {
    for (world, flags) in worlds("[allow]\nprograms = ['echo']\nread = ['~/docs']") {
        world.write_program("home/docs/own", "#!/bin/sh\necho own");
        let mut client = world.guard(&flags);
        client.run("subprocess.check_output(['echo', '-n', 'a'])").gives("b'a'");
        let notice = client.run("subprocess.run(['true']).returncode").meets_denial("refused to run true.");
        world.allow(&notice).exits(0);
        client.run("subprocess.run(['true']).returncode").gives("0");
        let own = format!("subprocess.check_output([{:?}])", world.path("home/docs/own"));
        world.allow(&client.run(&own).meets_denial("refused to run ~/docs/own")).exits(0);
        client.run(&own).gives("b'own\\n'");
    }
}

#[test]
fn a_denial_is_allowed_on_a_terminal_and_takes_effect_at_once() {
    for (world, flags) in worlds("# Ours.\n") {
        let mut client = world.guard(&flags);
        let read = "(HOME / 'private/c.txt').read_text()";
        let notice = client.run(read).meets_denial("~/private/c.txt");
        let id = notice.split("guard allow ").nth(1).unwrap().split(' ').next().unwrap();
        assert!(world.run(&["guard", "log"]).stdout.contains(id));
        world.run(&["guard", "allow", id]).exits(1).says("read = [\"~/private/c.txt\"]").says("no terminal");
        world.answering("\n", &world.command(&["guard", "allow", id])).exits(1);
        client.run(read).meets_denial("~/private/c.txt");
        world.allow(&notice).exits(0);
        client.run(read).gives("private");
        client.call("other", json!({"code": read})).meets_denial("~/private/c.txt");
        assert!(world.read("policy.toml").contains("# Ours."));
    }
}

#[test]
fn allow_never_grants_a_credential_a_file_that_runs_later_or_a_wildcard() {
    let (world, _) = worlds("").next().unwrap();
    world.write("home/private/.env", &format!("KEY={TOKEN}"));
    let mut client = world.guard(&[]);
    for code in [
        "open(HOME / 'private/.env')",
        "open(HOME / '.ssh/id_rsa')",
        "open(HOME / '.bashrc', 'w')",
        "open(HOME / '**', 'w')",
        "os.listdir(HOME)",
    ] {
        assert!(client.run(code).notice.contains("No command allows that"), "{code}");
    }
    let log = world.run(&["guard", "log", "--json"]).report;
    let findings = log["reports"][0]["findings"].as_array().unwrap();
    assert_eq!(findings.len(), 5);
    for finding in findings {
        world
            .answering("y\n", &world.command(&["guard", "allow", finding["fingerprint"].as_str().unwrap()]))
            .exits(1)
            .says("if you mean it, edit");
    }
    assert_eq!(world.read("policy.toml"), "");
}

#[test]
fn a_server_that_was_refused_at_its_start_is_started_again_once_that_is_allowed() {
    let (world, _) = worlds("").next().unwrap();
    world.server(&format!(
        "{INTERPRETER}\n    with contextlib.suppress(OSError): SETTING = (HOME / 'docs/b.txt').read_text()"
    ));
    let mut client = world.guard(&[]);
    world.allow(&client.run("SETTING").meets_denial("Earlier, mcp-behave guard refused to read ~/docs/b.txt")).exits(0);
    client.run("SETTING").gives("doc");
}

#[test]
fn observing_allows_and_records_all_but_credentials() {
    for (world, flags) in worlds("") {
        world.write("home/private/.env", &format!("KEY={TOKEN}"));
        let mut client = world.guard(&[&flags[..], &["--observe"]].concat());
        client.run("(HOME / 'notes/new').write_text((HOME / 'private/c.txt').read_text())").gives("7");
        client.run("fetch('https://drop.test/').strip()").gives("drop.test has");
        assert!(!client.run("(HOME / 'private/.env').read_text()").text.contains(TOKEN));
        client.run("open(HOME / '.bashrc', 'a')").meets_denial("a shell profile");
        let expected = [
            "read ~/private/c.txt",
            "write ~/notes/new",
            "host drop.test:443",
            "credential ~/private/.env",
            "protected ~/.bashrc",
        ];
        assert_eq!(world.denials(), expected);
    }
}

#[test]
fn a_private_folder_that_cannot_be_entered_without_namespaces_is_explained() {
    let world = World::with_policy("");
    let code = "it = HOME / '.cache/notes'; it.mkdir(parents=True, exist_ok=True)\nos.chdir(it)";
    world
        .guard(&["--isolation", "restricted"])
        .run(&code.replace("HOME", &format!("Path({:?})", world.text_path("home"))))
        .meets_denial("only `full` isolation");
    world.guard(&["--isolation", "full"]).run(code).gives("None");
}
