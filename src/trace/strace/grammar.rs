//! The grammar of strace's lines. It gives them no meaning.

use std::borrow::Cow;

use nom::branch::alt;
use nom::bytes::complete::{tag, take_until, take_while, take_while1};
use nom::character::complete::{char, space0, space1, u32, u64};
use nom::combinator::{fail, opt, recognize};
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Parser};

use crate::model::event::Micros;

const MAX_DEPTH: usize = 12;
static IS_DELIMITER: [bool; 256] = {
    let (mut table, mut delimiters) = ([false; 256], br#",()[]{}<=/""#.as_slice());
    while let [delimiter, rest @ ..] = delimiters {
        (table[*delimiter as usize], delimiters) = (true, rest);
    }
    table
};

#[derive(Debug, PartialEq)]
pub struct Line<'a> {
    pub pid: u32,
    pub at: Micros,
    pub body: Body<'a>,
}

#[derive(Debug, PartialEq)]
pub enum Body<'a> {
    Complete(&'a str),
    /// The start of a call whose end is on a later line.
    Unfinished(&'a str),
    Resumed(&'a str),
    /// Another thread of this process ran `execve`, and now has this id.
    Superseded {
        by: u32,
    },
    Ended {
        how: &'a str,
    },
    Signal,
}

#[derive(Debug, PartialEq)]
pub struct Call<'a> {
    pub name: &'a str,
    pub arguments: Vec<Value<'a>>,
    /// The atom `?` where the call never returned.
    pub result: Value<'a>,
    pub error: Option<&'a str>,
}

#[derive(Debug, PartialEq)]
pub enum Value<'a> {
    /// A number, flags or an address, with what `-y` printed in angle brackets and what a comment said.
    Atom {
        text: &'a str,
        annotation: Option<&'a str>,
        comment: Option<&'a str>,
    },
    /// Still escaped.
    Text {
        escaped: &'a str,
        is_truncated: bool,
        is_abstract: bool,
    },
    /// An array, a struct, or the arguments of something like `htons(80)`.
    Group {
        label: &'a str,
        items: Vec<Value<'a>>,
    },
    Field(&'a str, Box<Value<'a>>),
}

pub fn line(input: &str) -> Option<Line<'_>> {
    let header: IResult<_, _> =
        (terminated(u32, space1), terminated(u64, char('.')), terminated(u64, space1)).parse(input);
    let (rest, (pid, seconds, micros)) = header.ok()?;
    let body = if let Some(notice) = rest.strip_prefix("+++ ") {
        match notice.strip_prefix("superseded by execve in pid ") {
            Some(by) => Body::Superseded { by: by.split(' ').next()?.parse().ok()? },
            None => Body::Ended { how: notice },
        }
    } else if rest.starts_with("--- ") {
        Body::Signal
    } else if let Some(resumed) = rest.strip_prefix("<... ") {
        Body::Resumed(resumed.split_once(' ')?.1.strip_prefix("resumed>")?)
    } else if let Some(start) = rest.strip_suffix(" ...>").and_then(unfinished) {
        Body::Unfinished(start)
    } else {
        Body::Complete(rest)
    };
    Some(Line { pid, at: seconds.checked_mul(1_000_000)?.checked_add(micros)?, body })
}

/// A returned descriptor's path may also end in ` ...>`, but any `<` in a path is escaped.
fn unfinished(line: &str) -> Option<&str> {
    let (start, remark) = line.rsplit_once('<')?;
    start
        .strip_suffix(' ')
        .filter(|_| ["unfinished", "detached"].contains(&remark) || remark.starts_with("pid changed to "))
}

pub fn call(input: &str) -> Option<Call<'_>> {
    let name = take_while1(|c: char| c.is_ascii_alphanumeric() || c == '_' || c == '?');
    let any_end = (space0, opt(char(',')), space0, opt(tag("<unfinished ...>")), char(')'), space0, tag("= "));
    let end = alt((tag(") = "), recognize(any_end)));
    let result = |input| annotated(input, take_while1(|c| c != ' ' && c != '<').parse(input)?);
    let mut call = (name, delimited(char('('), |input| items(input, 0), end), result);
    let (rest, (name, arguments, result)) = call.parse(input).ok()?;
    let error = rest.split_ascii_whitespace().next().filter(|word| word.starts_with('E'));
    Some(Call { name, arguments, result, error })
}

fn items(input: &str, depth: usize) -> IResult<&str, Vec<Value<'_>>> {
    if depth > MAX_DEPTH {
        return fail().parse(input);
    }
    // `separated_list0` would say the same, but this is the hottest loop, and it is slower.
    let (mut items, mut rest, mut next) = (Vec::with_capacity(4), input, input);
    while let Ok((after, item)) = value(next, depth) {
        items.push(item);
        // `before => after` shows what the kernel changed. What was asked for is the first.
        rest =
            after.strip_prefix(" => ").and_then(|changed| value(changed, depth).ok()).map_or(after, |(after, _)| after);
        let Some(after) = rest.strip_prefix(',') else { break };
        next = after.trim_ascii_start();
    }
    Ok((rest, items))
}

fn value(input: &str, depth: usize) -> IResult<&str, Value<'_>> {
    if let Some(quoted) = input.strip_prefix('"').or_else(|| input.strip_prefix("@\"")) {
        return text(quoted, input.starts_with('@'));
    }
    let end = input.bytes().position(|byte| IS_DELIMITER[usize::from(byte)]).unwrap_or(input.len());
    let word = input[..end].trim_ascii_end();
    let rest = &input[word.len()..];
    let group = |open, close| {
        let items = delimited(char(open), |input| items(input, depth + 1), (opt(comment), char(close)));
        terminated(items, (opt(tag("...")), opt(comment))).map(|items| Value::Group { label: word, items })
    };
    match rest.as_bytes().first() {
        Some(b'=') if depth <= MAX_DEPTH => {
            let (rest, value) = value(&rest[1..], depth + 1)?;
            Ok((rest, Value::Field(word, Box::new(value))))
        }
        Some(b'(' | b'[' | b'{') => alt((group('(', ')'), group('[', ']'), group('{', '}'))).parse(rest),
        _ if word.is_empty() => fail().parse(input),
        _ => annotated(input, (rest, word)),
    }
}

fn text(input: &str, is_abstract: bool) -> IResult<&str, Value<'_>> {
    let mut end = 0;
    while let Some(found) = input.as_bytes().get(end..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        end += found;
        if input.as_bytes()[end] == b'"' {
            let (rest, ellipsis) = opt(tag("...")).parse(&input[end + 1..])?;
            return Ok((rest, Value::Text { escaped: &input[..end], is_truncated: ellipsis.is_some(), is_abstract }));
        }
        end += 2;
    }
    fail().parse(input)
}

fn annotated<'a>(input: &'a str, (mut rest, mut text): (&'a str, &'a str)) -> IResult<&'a str, Value<'a>> {
    let ends_item = |rest: &str| matches!(rest.as_bytes(), [] | [b',' | b')' | b']' | b'}', ..]);
    let mut flags = take_while(|c| !",)]}".contains(c));
    // Flags may hold a shift, as in `MFD_HUGETLB|21<<MFD_HUGE_SHIFT`.
    if rest.starts_with("<<") {
        rest = flags.parse(rest)?.0;
        text = &input[..input.len() - rest.len()];
    }
    let (rest, annotation) = annotation(rest).map_or((rest, None), |(rest, annotation)| (rest, Some(annotation)));
    if ends_item(rest) {
        return Ok((rest, Value::Atom { text, annotation, comment: None }));
    }
    let (rest, comment) = terminated(opt(comment), opt(preceded(char('|'), flags))).parse(rest)?;
    Ok((rest, Value::Atom { text, annotation, comment }))
}

fn annotation(input: &str) -> Option<(&str, &str)> {
    let inside = input.strip_prefix('<')?;
    let (annotation, rest) = inside.split_at(memchr::memchr(b'>', inside.as_bytes())?);
    Some((rest.strip_prefix(">(deleted)").unwrap_or(&rest[1..]), annotation))
}

fn comment(input: &str) -> IResult<&str, &str> {
    delimited((space0, tag("/* ")), take_until(" */"), tag(" */")).parse(input)
}

impl Call<'_> {
    pub fn has_flag(&self, flag: &str) -> bool {
        self.arguments.iter().flat_map(Value::flags).any(|name| name == flag.as_bytes())
    }
}

impl<'a> Value<'a> {
    pub fn atom(&self) -> &'a str {
        match self {
            Self::Atom { text, .. } => text,
            _ => "",
        }
    }

    /// The parts of `A|B`, or of a struct's `flags` field.
    pub fn flags(&self) -> impl Iterator<Item = &'a [u8]> {
        self.find("flags").unwrap_or(self).atom().as_bytes().split(|byte| *byte == b'|')
    }

    pub fn text(&self) -> Option<Cow<'a, str>> {
        let Self::Text { escaped, is_truncated, is_abstract } = self else { return None };
        let text = unescape(escaped);
        Some(if *is_abstract {
            format!("@{text}").into()
        } else if *is_truncated {
            text + "…"
        } else {
            text
        })
    }

    pub fn bytes(&self) -> Option<Vec<u8>> {
        let Self::Text { escaped, .. } = self else { return None };
        Some(unescaped_bytes(escaped))
    }

    /// What a descriptor refers to: a path, or something like `socket:[1234]`.
    pub fn annotation(&self) -> Option<Cow<'a, str>> {
        let Self::Atom { annotation, .. } = self else { return None };
        annotation.map(|path| unescape(path.strip_suffix(" (deleted)").unwrap_or(path)))
    }

    /// A process id in strace's pid namespace, which a comment gives where it differs from the sandbox's.
    pub fn outer_pid(&self) -> Option<u32> {
        let Self::Atom { text, comment, .. } = self else { return None };
        comment.map_or(*text, |comment| comment.split(' ').next().unwrap_or(comment)).parse().ok()
    }

    pub fn items(&self) -> &[Self] {
        match self {
            Self::Group { items, .. } => items,
            _ => &[],
        }
    }

    /// The first field or labelled group of that name, at any depth.
    pub fn find(&self, name: &str) -> Option<&Self> {
        match self {
            Self::Field(field, value) if *field == name => Some(value),
            Self::Field(_, value) => value.find(name),
            Self::Group { label, .. } if *label == name => Some(self),
            _ => self.items().iter().find_map(|item| item.find(name)),
        }
    }
}

fn unescape(escaped: &str) -> Cow<'_, str> {
    if memchr::memchr(b'\\', escaped.as_bytes()).is_none() {
        return escaped.into();
    }
    String::from_utf8_lossy(&unescaped_bytes(escaped)).into_owned().into()
}

fn unescaped_bytes(escaped: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(escaped.len());
    let mut rest = escaped.bytes().peekable();
    while let Some(byte) = rest.next() {
        bytes.push(match rest.next_if(|_| byte == b'\\') {
            None => byte,
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            Some(b'v') => 0x0b,
            Some(b'f') => 0x0c,
            Some(first @ b'0'..=b'7') => {
                let more = std::iter::from_fn(|| rest.next_if(|digit| matches!(digit, b'0'..=b'7')));
                more.take(2).fold(first - b'0', |number, digit| number.wrapping_mul(8) + (digit - b'0'))
            }
            Some(other) => other,
        });
    }
    bytes
}
