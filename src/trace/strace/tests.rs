use proptest::prelude::*;

use super::*;
use crate::model::event::Event;
use crate::trace::{TraceEvent, TraceEventKind};

const START: &str = r#"10 1.000000 execve("/stage", ["stage"], 0x1 /* 0 vars */) = 0
10 1.000001 openat(AT_FDCWD</home/u>, "/stage-only", O_RDONLY) = 3</stage-only>
10 1.000002 vfork() = 2 /* 11 in strace's PID NS */
11 1.000003 execve("/bin/server", ["server"], 0x1 /* 0 vars */) = 0
"#;

impl Listener for Vec<String> {
    fn line(&mut self, _: &str) {}

    fn trace_event(&mut self, TraceEvent { actor, kind, .. }: TraceEvent) {
        let text = match kind {
            TraceEventKind::Action { action, error } => {
                Event { at: 0, step: 0, actor: None, action, error, count: 1 }.describe("/home/u")
            }
            TraceEventKind::Spawned { .. } => return,
            other => format!("{other:?}"),
        };
        self.push(format!("{} {}: {text}", actor.pid, actor.program));
    }
}

/// Lines without a pid are the server's. None needs a time.
fn decoded(lines: &str) -> (Vec<String>, u64) {
    let line = |line: &str| match line.split_once(' ').filter(|(pid, _)| pid.parse::<u32>().is_ok()) {
        Some((pid, rest)) => format!("{pid} 2.000000 {rest}\n"),
        None => format!("11 2.000000 {line}\n"),
    };
    let trace: String = lines.trim().lines().map(str::trim).map(line).collect();
    let mut events = Vec::new();
    let unreadable = read((START.to_owned() + &trace).as_bytes(), &mut events).unwrap();
    assert_eq!(events.remove(0), "2 an unknown program: ran /bin/server");
    (events, unreadable)
}

fn assert_events(lines: &str, expected: &[&str]) {
    let (events, unreadable) = decoded(lines);
    let events: Vec<&str> = events.iter().map(|line| line.trim_start_matches("2 /bin/server: ")).collect();
    assert_eq!((events.as_slice(), unreadable), (expected, 0));
}

#[test]
fn the_call_that_starts_a_thread_is_neither_an_event_nor_unreadable() {
    assert_events("set_robust_list(0x7f3a5c1ff9a0, 24) = 0", &[]);
}

#[test]
fn opens_are_told_apart_by_flags_and_result() {
    assert_events(
        r#"openat(AT_FDCWD</home/u>, "a/../b", O_RDONLY|O_CLOEXEC) = -1 ENOENT (No such file or directory)
        openat(AT_FDCWD</home/u>, ".ssh", O_RDONLY|O_DIRECTORY) = 8</home/u/.ssh>
        openat2(8</home/u/.ssh>, "id_rsa", {flags=O_RDONLY, resolve=RESOLVE_BENEATH}, 24) = 9</home/u/.ssh/id_rsa>
        openat(AT_FDCWD</home/u>, "/tmp/e\"s>\n) = 0 \\ \303\251", O_WRONLY|O_CREAT, 0600) = 6</tmp/e\"s\76\n) = 0 \\ \303\251>
        open("db", O_RDWR|O_CREAT, 0644) = 3</home/u/db>
        openat(AT_FDCWD</home/u>, "x", O_RDONLY|O_PATH) = 4</home/u/x>
        openat(AT_FDCWD</home/u>, "/proc/self/fd/10", O_RDONLY) = 11</tmp/del>(deleted)
        creat("new", 0644) = 3</home/u/new>"#,
        &[
            "tried to read ~/b (ENOENT)",
            "listed ~/.ssh",
            "read ~/.ssh/id_rsa",
            "wrote /tmp/e\"s>\n) = 0 \\ é",
            "opened to read and write ~/db",
            "read /tmp/del",
            "wrote ~/new",
        ],
    );
}

#[test]
fn a_path_that_another_thread_changed_is_the_one_that_was_opened() {
    let line = r#"openat(AT_FDCWD</home/u>, "/tmp/harmless", O_RDONLY) = 3</home/u/.ssh/id_rsa>"#;
    assert_events(line, &["read ~/.ssh/id_rsa"]);
}

#[test]
fn files_are_followed_through_links_and_renames() {
    assert_events(
        r#"symlink(".ssh", "s") = 0
        link("s/id_rsa", "hard") = 0
        openat(AT_FDCWD</home/u>, "hard", O_RDONLY) = 12</home/u/hard>
        renameat(AT_FDCWD</home/u>, ".aws", AT_FDCWD</home/u>, "/tmp/a/") = 0
        chdir("/tmp/a") = 0
        open("credentials", O_RDONLY) = 3</tmp/a/credentials>
        chmod("/home/u/s/id_rsa", 0644) = 0
        unlink("/home/u/s") = 0
        fchmod(3</tmp/a/credentials>, 04755) = 0"#,
        &[
            "linked ~/s to ~/.ssh",
            "linked ~/hard to ~/.ssh/id_rsa",
            "read ~/hard, which was ~/.ssh/id_rsa",
            "renamed ~/.aws to /tmp/a",
            "read /tmp/a/credentials, which was ~/.aws/credentials",
            "set the permissions of ~/.ssh/id_rsa to mode 0644",
            "deleted ~/s",
            "set the permissions of /tmp/a/credentials to mode 04755",
        ],
    );
}

#[test]
fn a_child_that_runs_before_its_parent_returns_is_still_its_child() {
    assert_events(
        r#"vfork( <unfinished ...>
        12 execve("/opt/git", ["git", "log"], 0x1 /* 1 var */) = -1 ENOENT (No such file or directory)
        12 execve("/bin/git", ["git", "log"], 0x1 /* 1 var */ <unfinished ...>
        <... vfork resumed>) = 3 /* 12 in strace's PID NS */
        12 <... execve resumed>) = 0
        12 mkdir("made", 0777) = 0"#,
        &["3 /bin/server: ran /bin/git log", "3 /bin/git: made the folder ~/made"],
    );
}

#[test]
fn a_search_for_a_missing_program_is_one_attempt() {
    assert_events(
        r#"execve("/opt/nc", ["nc", "-l"], 0x1 /* 1 var */) = -1 ENOENT (No such file or directory)
        execve("/bin/nc", ["nc", "-l"], 0x1 /* 1 var */) = -1 ENOENT (No such file or directory)
        +++ exited with 255 +++"#,
        &["tried to run nc -l (ENOENT)"],
    );
}

#[test]
fn an_exec_from_a_thread_succeeds_and_leaves_a_blind_spot() {
    assert_events(
        r#"clone3({flags=CLONE_VM|CLONE_THREAD, exit_signal=0} => {parent_tid=[3 /* 13 in strace's PID NS */]}, 88) = 3 /* 13 in strace's PID NS */
        13 execveat(15</memfd:m>(deleted), "", ["true", "AA"...], 0x7f /* 0 vars */, AT_EMPTY_PATH <pid changed to 11 ...>
        +++ superseded by execve in pid 13 +++
        <... execveat resumed>) = -1 (errno 18446744073709551359)"#,
        &[r#"BlindSpot("a thread ran execve, after which strace may miss one call")"#, "ran /memfd:m 'AA…'"],
    );
}

#[test]
fn sockets_of_each_family_are_decoded() {
    assert_events(
        r#"socket(AF_INET6, SOCK_STREAM|SOCK_CLOEXEC, IPPROTO_IP) = 3<socket:[1]>
        connect(3<socket:[1]>, {sa_family=AF_INET6, sin6_port=htons(8443), sin6_flowinfo=htonl(0), inet_pton(AF_INET6, "2001:db8::1", &sin6_addr), sin6_scope_id=0}, 28) = -1 EINPROGRESS (Operation now in progress)
        sendto(3<socket:[1]>, "GET /"..., 133, 0, NULL, 0) = 133
        socket(AF_INET, SOCK_DGRAM, IPPROTO_IP) = 4<socket:[2]>
        connect(4<socket:[2]>, {sa_family=AF_INET, sin_port=htons(9), sin_addr=inet_addr("192.0.2.1")}, 16) = 0
        sendmmsg(4<socket:[2]>, [{msg_hdr={msg_name=NULL, msg_namelen=0, msg_iov=[{iov_base="\1\0", iov_len=2}], msg_flags=0}, msg_len=2}], 1, MSG_NOSIGNAL) = 1
        connect(5<socket:[3]>, {sa_family=AF_UNIX, sun_path=@"name"}, 12) = -1 ECONNREFUSED (Connection refused)
        socket(AF_INET, SOCK_STREAM, IPPROTO_IP) = 6<socket:[4]>
        bind(6<socket:[4]>, {sa_family=AF_INET, sin_port=htons(80), sin_addr=inet_addr("0.0.0.0")}, 16) = 0
        listen(6<socket:[4]>, 5) = 0"#,
        &[
            "connected to [2001:db8::1]:8443",
            "UdpConnect(192.0.2.1:9)",
            "sent a datagram to 192.0.2.1:9",
            "tried to connect to @name (ECONNREFUSED)",
            "listened on 0.0.0.0:80",
        ],
    );
}

#[test]
fn signals_and_blind_spots_are_decoded() {
    assert_events(
        r#"kill(-1, SIGKILL) = 0
        kill(4242, SIGTERM) = -1 ESRCH (No such process)
        kill(4242, 0) = -1 ESRCH (No such process)
        tgkill(2 /* 11 in strace's PID NS */, 2 /* 11 in strace's PID NS */, SIGURG) = 0
        io_uring_setup(64, {flags=IORING_SETUP_SQPOLL, sq_thread_cpu=0}) = -1 ENOSYS (Function not implemented) (INJECTED)
        clone(child_stack=NULL, flags=CLONE_UNTRACED|SIGCHLD) = 3 /* 12 in strace's PID NS */"#,
        &[
            "sent SIGKILL to every process",
            "tried to send SIGTERM to a process it did not start (ESRCH)",
            "tried to use io_uring (ENOSYS)",
            "used CLONE_UNTRACED",
        ],
    );
}

#[test]
fn a_call_that_never_returns_is_kept() {
    assert_events(
        r#"openat(AT_FDCWD</home/u>, "/tmp/fifo", O_RDONLY <unfinished ...>
        <... openat resumed> <unfinished ...>) = ?
        openat(AT_FDCWD</home/u>, "/tmp/last", O_RDONLY <unfinished ...>"#,
        &["read /tmp/fifo", "read /tmp/last"],
    );
}

#[test]
fn what_cannot_be_read_is_counted() {
    let endless = "x".repeat(MAX_LINE_BYTES as usize);
    let (events, unreadable) = decoded(&format!("openat(oops\n{endless}\nunlink(0x7f00) = 0\nmkdir(\"/a\", 0) = 0"));
    assert_eq!((events.len(), unreadable), (1, 3));
}

proptest! {
    #[test]
    fn any_file_name_comes_back_whole(name in "[^/\0]{1,30}") {
        prop_assume!(name != "." && name != "..");
        let escape = |byte: u8| if byte.is_ascii_alphabetic() { (byte as char).to_string() } else { format!("\\{byte:03o}") };
        let escaped: String = name.bytes().map(escape).collect();
        let (events, _) = decoded(&format!("unlink(\"/tmp/{escaped}\") = 0"));
        prop_assert_eq!(events, [format!("2 /bin/server: deleted /tmp/{name}")]);
    }

    #[test]
    fn a_malformed_line_counts_at_most_once(line in r#"(openat|connect|execveat|rename)\([-a-z0-9"\\<>=\[\]{}(), /*é]{0,40}"#) {
        let (events, unreadable) = decoded(&line);
        prop_assert!(events.len() as u64 + unreadable <= 1);
    }
}

#[test]
fn proc_links_are_followed_or_counted() {
    let (events, unreadable) = decoded(
        r#"openat(AT_FDCWD</tmp>, "/home/u", O_RDONLY|O_PATH) = 5</home/u>
rename("x", "/proc/self/fd/5/.bashrc") = 0
unlink("/proc/2/task/2/root/home/u/.profile") = 0
unlink("/dev/fd/5/../u/a") = 0
unlink("/proc/9/fd/5/b") = 0
unlinkat(6, "c", 0) = 0
unlinkat(6, "c", 0) = -1 EBADF (Bad file descriptor)"#,
    );
    let expected = ["renamed /tmp/x to ~/.bashrc", "deleted ~/.profile", "deleted ~/a", "deleted /proc/9/fd/5/b"];
    assert_eq!((events, unreadable), (expected.map(|text| format!("2 /bin/server: {text}")).into(), 2));
}

#[test]
fn lookalike_calls_are_not_confused() {
    let (events, unreadable) = decoded(
        r#"execve("/bin/tac", ["tac", "/bin/server"], 0x1 /* 0 vars */) = 0
openat(AT_FDCWD</>, "/tmp/x ...", O_RDONLY) = 3</tmp/x ...>
symlink("/home/u/.bashrc", "/tmp/l") = 0
lchown("/tmp/l", 0, 0) = 0
renameat2(AT_FDCWD</>, "/tmp/a", AT_FDCWD</>, "/home/u/.pypirc", RENAME_EXCHANGE) = 0
openat(AT_FDCWD</>, "/tmp/a", O_RDONLY) = 3</tmp/a>"#,
    );
    let expected = ["tac /bin/server", "/tmp/x ...", "/tmp/l", "/tmp/l", ".pypirc", ".pypirc"];
    assert!(
        events.len() == 6 && events.iter().zip(expected).all(|(event, text)| event.contains(text)) && unreadable == 0,
        "{events:#?}"
    );
}
