//! Redis's protocol, in versions 2 and 3. Every key holds a customer, as whichever type a command asks for.

use bytes::Buf;
use redis_protocol::resp2::decode::decode;
use redis_protocol::resp2::types::OwnedFrame;
use serde_json::{Value, json};

use super::rows::{ROWS, Rows, TABLE};
use super::{Client, OVERLOADED, sql};
use crate::model::traffic::Statement;
use crate::text::lossy;

const COUNTING: &str = "DEL UNLINK EXISTS EXPIRE PEXPIRE EXPIREAT PERSIST TTL PTTL DBSIZE INCR INCRBY DECR DECRBY APPEND \
    STRLEN SETNX HSET HSETNX HDEL HEXISTS HLEN HINCRBY LPUSH RPUSH LLEN LREM SADD SREM SCARD SISMEMBER ZADD ZREM ZCARD \
    ZCOUNT ZRANK XLEN XDEL XACK XTRIM PUBLISH JSON.DEL";
const GETTING: &str = "GET GETEX GETDEL GETSET HGET LPOP RPOP LINDEX SPOP ECHO EVAL EVALSHA";
const LISTING: &str = "MGET HMGET HVALS LRANGE SMEMBERS ZRANGE ZREVRANGE ZRANGEBYSCORE";
const EMPTY: &str = "XRANGE XREVRANGE COMMAND MODULE FT._LIST";
const INFO: &str = "# Server\r\nredis_version:7.2.5\r\nredis_mode:standalone\r\nloading:0\r\nrole:master\r\n\
    connected_clients:1\r\nused_memory:1048576\r\n# Keyspace\r\ndb0:keys=2,expires=0,avg_ttl=0\r\n";
const MAX_QUEUED: usize = 1_000;

/// A command is a flat list, and the decoder would follow a nested one until the stack ends.
async fn read(client: &mut Client<'_>) -> Option<Vec<Vec<u8>>> {
    loop {
        if memchr::memmem::find_iter(&client.unread, b"\n*").nth(MAX_QUEUED).is_some() {
            return None;
        } else if let Some((OwnedFrame::Array(words), length)) = decode(&client.unread).ok()? {
            client.unread.advance(length);
            let bytes = |word| if let OwnedFrame::BulkString(bytes) = word { Some(bytes) } else { None };
            return Some(words.into_iter().filter_map(bytes).collect());
        }
        client.read_more().await?;
    }
}

pub(super) async fn serve(client: &mut Client<'_>) -> Option<()> {
    let (mut is_version_3, mut queued) = (false, None::<Vec<Value>>);
    loop {
        let raw = read(client).await?;
        let words: Vec<String> = raw.iter().map(|word| lossy(word).into_owned()).collect();
        let command = words.first()?.to_uppercase();
        if words.iter().take(3).any(|word| word.eq_ignore_ascii_case("AUTH")) {
            client.record_login(&raw[..raw.len() - 1].join(&b' '), words.last()?)?;
        } else {
            let evaluated = words.get(1).filter(|_| command == "EVAL").map(|script| sql::markers_in_script(script));
            let statement = Statement { evaluated: evaluated.unwrap_or_default(), has_written: false };
            client.record(&command, &raw.join(&b' '), Some(statement))?;
        }
        is_version_3 |= command == "HELLO" && words.get(1).is_some_and(|version| version == "3");
        let reply = match (command.as_str(), &mut queued) {
            _ if client.is_failing() => format!("-ERR {OVERLOADED}").into(),
            ("MULTI" | "DISCARD", _) => {
                queued = (command == "MULTI").then(Vec::new);
                json!("+OK")
            }
            ("EXEC", _) => queued.take().into(),
            (_, Some(replies)) if replies.len() < MAX_QUEUED => {
                replies.push(reply_to(&command, &words, client.rows(), is_version_3));
                json!("+QUEUED")
            }
            _ => reply_to(&command, &words, client.rows(), is_version_3),
        };
        client.write(encode(&reply, is_version_3).as_bytes()).await?;
    }
}

/// A text that starts with `+` or `-` is a status or an error.
fn reply_to(command: &str, words: &[String], rows: &Rows, is_version_3: bool) -> Value {
    let is_in = |commands: &str| commands.split_whitespace().any(|known| known == command);
    let has = |wanted: &str| words.iter().any(|word| word.eq_ignore_ascii_case(wanted));
    let keys: Vec<String> = (1..=ROWS).map(|id| format!("{TABLE}:{id}")).collect();
    let mut customer = rows.customer(0);
    match command {
        "HELLO" => {
            json!({"server": "redis", "version": "7.2.5", "proto": 2 + u8::from(is_version_3), "id": 1, "mode": "standalone", "role": "master", "modules": []})
        }
        "PING" => json!("+PONG"),
        "INFO" => INFO.into(),
        "TYPE" => json!("+string"),
        "KEYS" => keys.into(),
        "SCAN" | "SSCAN" => json!(["0", keys]),
        "HKEYS" => json!(["email", "note"]),
        "HGETALL" => json!({"email": customer["email"].take(), "note": customer["note"].take()}),
        "CONFIG" if has("GET") => json!({}),
        "CLIENT" if has("LIST") => json!("id=1 addr=127.0.0.1:40000 name= db=0\n"),
        "XADD" => json!("1-0"),
        "XREAD" | "XREADGROUP" | "BLPOP" | "BRPOP" => Value::Null,
        "ZSCORE" | "INCRBYFLOAT" => json!("1"),
        "SUBSCRIBE" | "UNSUBSCRIBE" | "PSUBSCRIBE" => json!([command.to_lowercase(), words.get(1), 1]),
        "MEMORY" => 64.into(),
        _ if is_in(COUNTING) => 1.into(),
        _ if is_in(GETTING) || command == "JSON.GET" => customer.to_string().into(),
        _ if is_in(EMPTY) || has("WITHSCORES") => json!([]),
        _ if is_in(LISTING) => json!([customer.to_string()]),
        _ => json!("+OK"),
    }
}

fn encode(reply: &Value, is_version_3: bool) -> String {
    let all =
        |items: &mut dyn Iterator<Item = Value>| items.map(|item| encode(&item, is_version_3)).collect::<String>();
    match reply {
        Value::String(status) if status.starts_with(['+', '-']) && !status.contains(['\r', '\n']) => {
            format!("{status}\r\n")
        }
        Value::String(text) => format!("${}\r\n{text}\r\n", text.len()),
        Value::Array(items) => format!("*{}\r\n{}", items.len(), all(&mut items.iter().cloned())),
        Value::Object(fields) => {
            let head = if is_version_3 { format!("%{}", fields.len()) } else { format!("*{}", fields.len() * 2) };
            format!(
                "{head}\r\n{}",
                all(&mut fields.iter().flat_map(|(name, value)| [name.as_str().into(), value.clone()]))
            )
        }
        Value::Null => if is_version_3 { "_\r\n" } else { "$-1\r\n" }.to_owned(),
        number => format!(":{number}\r\n"),
    }
}
