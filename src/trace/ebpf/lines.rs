//! Writes a record as strace would. So one decoder gives both tracers' events, and a saved trace has one form.

use std::fmt::{self, Display, Formatter, Write};
use std::net::SocketAddr;

use super::calls::{Argument, Call, named};
use super::record::{Content, Kind, RESULT, Record, internet_address};
use crate::model::event::Micros;

const ERRORS: &[(&str, i32)] = named!(
    EPERM ENOENT ESRCH EINTR EIO ENXIO E2BIG ENOEXEC EBADF EAGAIN ENOMEM EACCES EFAULT EBUSY EEXIST EXDEV ENODEV ENOTDIR
    EISDIR EINVAL ENFILE EMFILE ETXTBSY EFBIG ENOSPC EROFS EMLINK EPIPE ENAMETOOLONG ENOSYS ENOTEMPTY ELOOP ENOTSOCK
    EMSGSIZE EOPNOTSUPP EAFNOSUPPORT EADDRINUSE EADDRNOTAVAIL ENETUNREACH ECONNRESET EISCONN ENOTCONN ETIMEDOUT
    ECONNREFUSED EHOSTUNREACH EALREADY EINPROGRESS
);
const SIGNALS: &[(&str, i32)] = named!(
    SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2 SIGPIPE SIGALRM SIGTERM
    SIGCHLD SIGCONT SIGSTOP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGXCPU SIGXFSZ SIGPROF SIGWINCH SIGIO SIGSYS
);
/// From here on, an error means that the kernel will make the call again.
const ERESTARTSYS: i64 = 512;

struct Escaped<'a>(&'a [u8]);

impl Display for Escaped<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let is_plain = |byte: &u8| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\' | b'<' | b'>');
        if self.0.iter().all(is_plain) {
            return out.write_str(str::from_utf8(self.0).unwrap_or_default());
        }
        self.0.iter().try_for_each(|byte| {
            if is_plain(byte) { out.write_char((*byte).into()) } else { write!(out, "\\{byte:03o}") }
        })
    }
}

fn name_in(names: &[(&'static str, i32)], value: i32) -> Option<&'static str> {
    names.iter().find(|(_, known)| *known == value).map(|(name, _)| *name)
}

/// Puts its line in `line`, with no end. Returns whether it has one.
pub fn write(record: &Record<'_>, at: Micros, line: &mut String) -> bool {
    line.clear();
    let _ = write!(line, "{} {}.{:06} ", record.thread, at / 1_000_000, at % 1_000_000);
    let (start, [first, second, ..], result) = (line.len(), record.arguments, record.result);
    let _ = match record.kind {
        Kind::Call(number) => {
            Call::of(number).filter(|call| is_news(call, record)).map_or(Ok(()), |call| write_call(line, call, record))
        }
        Kind::Spawn => write!(
            line,
            "clone(flags={}) = {result} /* {first} in the tracer's PID NS */",
            if second == 1 { "CLONE_THREAD" } else { "0" }
        ),
        Kind::Exec => write_exec(line, record),
        // Another thread may still take the first one's id, by an exec.
        Kind::End if record.thread == record.process && first == 0 => Ok(()),
        Kind::End => match name_in(SIGNALS, result as i32 & 0x7f) {
            Some(signal) => write!(line, "+++ killed by {signal} +++"),
            None => write!(line, "+++ exited with {} +++", result >> 8),
        },
        Kind::ForeignCall | Kind::Input | Kind::Output | Kind::Sent | Kind::Received => Ok(()),
    };
    line.len() > start
}

/// A new thread and a new program have records of their own.
fn is_news(call: &Call, record: &Record<'_>) -> bool {
    match call.name {
        "execve" | "execveat" => record.result < 0,
        "clone" | "clone3" => {
            record.result != 0 && flags_of(record, 0) & (libc::CLONE_UNTRACED | libc::CLONE_NEWUSER) != 0
        }
        name => name != "io_uring_enter",
    }
}

fn flags_of(record: &Record<'_>, position: usize) -> i32 {
    let in_memory = record.field(position, Content::Address).and_then(|bytes| bytes.first_chunk().copied());
    in_memory.map_or(record.arguments[position] as i32, i32::from_le_bytes)
}

fn write_call(line: &mut String, call: &Call, record: &Record<'_>) -> fmt::Result {
    write!(line, "{}(", call.name)?;
    let has_opened = call.opens() && record.result >= 0;
    for (position, argument) in call.arguments.iter().enumerate() {
        line.push_str(if position == 0 { "" } else { ", " });
        match argument {
            // The result has the path. If it has none, a bare number tells the decoder that something is unreadable.
            Argument::Descriptor | Argument::Text
                if has_opened
                    && record.inode(RESULT).is_none_or(|it| it.file_type != libc::S_IFSOCK)
                    && record.path(RESULT).is_none() =>
            {
                line.push('0')
            }
            Argument::Descriptor if has_opened => line.push_str("AT_FDCWD"),
            Argument::Text if has_opened => line.push_str("\"\""),
            _ => write_argument(line, *argument, record, position)?,
        }
    }
    match record.result.saturating_neg() {
        ERESTARTSYS.. => write!(line, ") = ?"),
        error @ 1.. => match name_in(ERRORS, error as i32) {
            Some(name) => write!(line, ") = -1 {name}"),
            None => write!(line, ") = -1 E{error}"),
        },
        // The child has had its line.
        _ if call.name.starts_with("clone") => write!(line, ") = ?"),
        _ => write!(line, ") = {}", record.result).and_then(|()| write_file(line, record, RESULT)),
    }
}

fn write_argument(line: &mut String, argument: Argument, record: &Record<'_>, position: usize) -> fmt::Result {
    let (value, bytes) = (record.arguments[position], record.field(position, Content::Bytes));
    let (number, address) = (value as i32, record.field(position, Content::Address));
    match argument {
        Argument::Text | Argument::Payload if let Some(bytes) = bytes => write!(line, "\"{}\"", Escaped(bytes)),
        Argument::Descriptor if number == libc::AT_FDCWD => {
            write!(line, "AT_FDCWD").and_then(|()| write_file(line, record, position))
        }
        Argument::Descriptor => write!(line, "{number}").and_then(|()| write_file(line, record, position)),
        Argument::Mode => write!(line, "0{:02o}", value as u16),
        Argument::Signal if let Some(name) = name_in(SIGNALS, number) => write!(line, "{name}"),
        Argument::Signal if number > 0 => write!(line, "SIG_{number}"),
        Argument::Flags(names) | Argument::FlagsInMemory(names) => {
            let flags = flags_of(record, position);
            let mut set = names.iter().filter(|(_, flag)| flags & flag == *flag).map(|(name, _)| name);
            write!(line, "{}", set.next().unwrap_or(&"NONE"))?;
            set.try_for_each(|name| write!(line, "|{name}"))
        }
        Argument::SocketType if let Some(name) = name_in(named!(SOCK_STREAM SOCK_DGRAM), number & 0xf) => {
            write!(line, "{name}")
        }
        Argument::Protocol if let Some(name) = name_in(named!(IPPROTO_IP IPPROTO_TCP IPPROTO_UDP), number) => {
            write!(line, "{name}")
        }
        Argument::Number | Argument::Signal | Argument::SocketType | Argument::Protocol => write!(line, "{number}"),
        Argument::Address | Argument::OwnAddress if let Some(address) = address => {
            // Another thread can change an address in memory, and not the socket's peer.
            let is_connecting = record.kind == Kind::Call(libc::SYS_connect)
                && [0, (-libc::EINPROGRESS).into()].contains(&record.result);
            write_address(line, address, record.inode(0).and_then(|socket| socket.peer).filter(|_| is_connecting))
        }
        Argument::Message => write_messages(line, record, position),
        Argument::Messages => {
            write!(line, "[").and_then(|()| write_messages(line, record, position)).and_then(|()| write!(line, "]"))
        }
        Argument::Words => write_words(line, record.fields(position).map(|(_, word)| word)),
        _ if value == 0 => write!(line, "NULL"),
        _ => write!(line, "{value:#x}"),
    }
}

/// What a descriptor is open on, if that is known.
fn write_file(line: &mut String, record: &Record<'_>, position: usize) -> fmt::Result {
    let is_nameless = || record.path(position).is_none_or(|mut names| names.all(<[u8]>::is_empty));
    match (record.inode(position), record.path(position)) {
        (Some(inode), _) if inode.file_type == libc::S_IFSOCK => write!(line, "<socket:[{}]>", inode.id[1]),
        (Some(inode), _) if inode.file_type == libc::S_IFIFO && is_nameless() => {
            write!(line, "<pipe:[{}]>", inode.id[1])
        }
        (_, Some(mut names)) => {
            write!(line, "</{}", Escaped(names.next().unwrap_or_default()))?;
            names.try_for_each(|name| write!(line, "/{}", Escaped(name)))?;
            write!(line, ">")
        }
        (_, None) => Ok(()),
    }
}

fn write_address(line: &mut String, bytes: &[u8], peer: Option<SocketAddr>) -> fmt::Result {
    let named = internet_address(bytes);
    // Connecting to no address in particular leads to loopback.
    let is_as_named = |peer: &SocketAddr| peer.ip().is_loopback() && named.is_some_and(|it| it.ip().is_unspecified());
    match (peer.filter(|peer| !is_as_named(peer)).or(named), bytes.strip_prefix(&(libc::AF_UNIX as u16).to_le_bytes()))
    {
        (Some(SocketAddr::V4(it)), _) => {
            write!(line, "{{sa_family=AF_INET, sin_port=htons({}), sin_addr=inet_addr(\"{}\")}}", it.port(), it.ip())
        }
        (Some(SocketAddr::V6(it)), _) => {
            write!(line, "{{sa_family=AF_INET6, sin6_port=htons({}), inet_pton(AF_INET6, \"{}\")}}", it.port(), it.ip())
        }
        (None, Some([0, name @ ..])) => write!(line, "{{sa_family=AF_UNIX, sun_path=@\"{}\"}}", Escaped(name)),
        (None, Some(path @ [_, ..])) => {
            write!(
                line,
                "{{sa_family=AF_UNIX, sun_path=\"{}\"}}",
                Escaped(&path[..memchr::memchr(0, path).unwrap_or(path.len())])
            )
        }
        (None, Some([])) => write!(line, "{{sa_family=AF_UNIX}}"),
        (None, None) => write!(line, "{{sa_family=AF_UNSPEC}}"),
    }
}

/// Each message is an address, if it has one, and then its first bytes.
fn write_messages(line: &mut String, record: &Record<'_>, position: usize) -> fmt::Result {
    let mut fields =
        record.fields(position).filter(|(content, _)| matches!(content, Content::Address | Content::Bytes)).peekable();
    while fields.peek().is_some() {
        write!(line, "{{msg_name=")?;
        match fields.next_if(|(content, _)| *content == Content::Address) {
            Some((_, address)) => write_address(line, address, None)?,
            None => write!(line, "NULL")?,
        }
        let payload = fields.next_if(|(content, _)| *content == Content::Bytes).map_or(&[][..], |(_, bytes)| bytes);
        write!(line, ", iov_base=\"{}\"}}{}", Escaped(payload), if fields.peek().is_some() { ", " } else { "" })?;
    }
    Ok(())
}

fn write_words<'a>(line: &mut String, words: impl Iterator<Item = &'a [u8]>) -> fmt::Result {
    let words: Vec<String> = words.map(|word| format!("\"{}\"", Escaped(word))).collect();
    write!(line, "[{}]", words.join(", "))
}

fn write_exec(line: &mut String, record: &Record<'_>) -> fmt::Result {
    let name = record.field(0, Content::Bytes).unwrap_or_default();
    let words: Vec<u8> = record.fields(1).flat_map(|(_, part)| part).copied().collect();
    let words = words.strip_suffix(&[0]).unwrap_or(&words).split(|byte| *byte == 0);
    let is_a_script = record.result == 1;
    if name.starts_with(b"/dev/fd/") && !is_a_script {
        write!(line, "execveat(0")?;
        write_file(line, record, RESULT)?;
        write!(line, ", \"\", ")?;
    } else {
        write!(line, "execve(\"{}\", ", Escaped(name))?;
    }
    // The kernel has put a script's interpreter before it.
    let own_start = words.clone().skip(1).position(|word| word == name).filter(|_| is_a_script).map_or(0, |at| at + 1);
    write_words(line, words.skip(own_start))?;
    write!(line, ") = 0")
}
