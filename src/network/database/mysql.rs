//! MySQL's protocol, with text queries and prepared statements.

use std::collections::BTreeMap;

use mysql_common::constants::{CapabilityFlags as Can, ColumnType, Command, StatusFlags};
use mysql_common::io::{BufMutExt, ParseBuf};
use mysql_common::packets::{Column, HandshakePacket, HandshakeResponse};
use mysql_common::proto::{MyDeserialize, MySerialize};
use serde_json::Value;

use super::Client;
use super::sql_session::{Refusal, Session, Success, Table, as_text};
use crate::text::lossy;

const CAPABILITIES: [Can; 12] = [
    Can::CLIENT_LONG_PASSWORD,
    Can::CLIENT_FOUND_ROWS,
    Can::CLIENT_LONG_FLAG,
    Can::CLIENT_CONNECT_WITH_DB,
    Can::CLIENT_PROTOCOL_41,
    Can::CLIENT_SSL,
    Can::CLIENT_TRANSACTIONS,
    Can::CLIENT_SECURE_CONNECTION,
    Can::CLIENT_MULTI_STATEMENTS,
    Can::CLIENT_MULTI_RESULTS,
    Can::CLIENT_PLUGIN_AUTH,
    Can::CLIENT_CONNECT_ATTRS,
];
const UTF8: u8 = 45;
const TLS_REQUEST_BYTES: usize = 32;
const MAX_PREPARED: usize = 1_000;
const MAX_LOGIN_BYTES: usize = 64 << 10;

type Packet = Vec<u8>;

fn serialized(value: &impl MySerialize) -> Packet {
    let mut packet = Vec::new();
    value.serialize(&mut packet);
    packet
}

/// The number for the next packet, and this one's content. It stays unread.
async fn peek(client: &mut Client<'_>, max_bytes: usize) -> Option<(u8, Packet)> {
    client.fill(4).await?;
    let [low, middle, high, number] = *client.unread.first_chunk()?;
    let length = Some(u32::from_le_bytes([low, middle, high, 0]) as usize).filter(|length| *length <= max_bytes)?;
    client.fill(4 + length).await?;
    Some((number.wrapping_add(1), client.unread[4..].to_vec()))
}

async fn answer(client: &mut Client<'_>, first_number: u8, packets: Vec<Packet>) -> Option<()> {
    client.unread.clear();
    let framed = |(at, packet): (usize, Packet)| {
        [&packet.len().to_le_bytes()[..3], &[first_number.wrapping_add(at as u8)], &packet].concat()
    };
    client.write(&packets.into_iter().enumerate().flat_map(framed).collect::<Vec<u8>>()).await
}

/// Returns whether a query may hold several statements.
async fn log_in(client: &mut Client<'_>) -> Option<bool> {
    let (scramble, plugin) = (Some(&b"ijklmnopqrst\0"[..]), Some(&b"mysql_native_password\0"[..]));
    let (can, status) = (Can::from_iter(CAPABILITIES), StatusFlags::SERVER_STATUS_AUTOCOMMIT);
    let greeting = HandshakePacket::new(10, &b"8.0.39"[..], 1, *b"abcdefgh", scramble, can, UTF8, status, plugin);
    answer(client, 0, vec![serialized(&greeting)]).await?;
    let (mut number, mut packet) = peek(client, MAX_LOGIN_BYTES).await?;
    if packet.len() == TLS_REQUEST_BYTES {
        client.unread.clear();
        client.start_tls().await?;
        (number, packet) = peek(client, MAX_LOGIN_BYTES).await?;
    }
    let can = HandshakeResponse::deserialize((), &mut ParseBuf(&packet)).ok()?.capabilities();
    client.record("LOGIN", &packet, None)?;
    answer(client, number, vec![ok(0, status)]).await.map(|()| can.contains(Can::CLIENT_MULTI_STATEMENTS))
}

pub(super) async fn serve(client: &mut Client<'_>) -> Option<()> {
    const QUIT: u8 = Command::COM_QUIT as u8;
    const QUERY: u8 = Command::COM_QUERY as u8;
    const PING: u8 = Command::COM_PING as u8;
    const PREPARE: u8 = Command::COM_STMT_PREPARE as u8;
    const EXECUTE: u8 = Command::COM_STMT_EXECUTE as u8;
    const CLOSE: u8 = Command::COM_STMT_CLOSE as u8;
    let allows_several = log_in(client).await?;
    let (mut session, mut prepared) = (Session::mysql(), BTreeMap::<u32, String>::new());
    loop {
        let (number, packet) = peek(client, usize::MAX).await?;
        let (command, body) = packet.split_first()?;
        let text = lossy(body);
        let packets = match *command {
            QUERY => results(session.run(client, &text, body, allows_several)?, &session, false),
            PREPARE => match session.prepare(client, &text)? {
                Ok(sql) => {
                    let id = prepared.last_key_value().map_or(1, |(last, _)| last.wrapping_add(1));
                    prepared.insert(id, text.into_owned());
                    prepared.retain(|known, _| known.saturating_add(MAX_PREPARED as u32) > id);
                    description(id, sql.parameters().len(), session.table(&sql, client.rows()))
                }
                Err(refusal) => results(vec![Err(refusal)], &session, false),
            },
            EXECUTE => {
                let text = prepared.get(&u32::from_le_bytes(*body.first_chunk()?))?;
                let values = body.escape_ascii().to_string();
                results(session.run(client, text, format!("{text}\n{values}").as_bytes(), false)?, &session, true)
            }
            QUIT | CLOSE if body.len() <= 4 => Vec::new(),
            PING if body.is_empty() => results(Vec::new(), &session, false),
            _ => client.record("COMMAND", body, None).map(|()| results(Vec::new(), &session, false))?,
        };
        answer(client, number, packets).await?;
    }
}

fn ok(changed_rows: u8, status: StatusFlags) -> Packet {
    [&[0, changed_rows, changed_rows][..], &status.bits().to_le_bytes(), &[0, 0]].concat()
}

fn end(status: StatusFlags) -> Packet {
    [&[0xfe, 0, 0][..], &status.bits().to_le_bytes()].concat()
}

fn column(name: &str, example: &Value) -> Packet {
    let is_a_number = example.is_number() || example.is_boolean();
    let kind = if is_a_number { ColumnType::MYSQL_TYPE_LONG } else { ColumnType::MYSQL_TYPE_VAR_STRING };
    serialized(&Column::new(kind).with_name(name.as_bytes()).with_character_set(UTF8.into()).with_column_length(255))
}

fn columns(table: &Table) -> impl Iterator<Item = Packet> {
    table.names.iter().enumerate().map(|(at, name)| column(name, table.example(at))).chain([end(StatusFlags::empty())])
}

fn description(id: u32, parameters: usize, table: Option<Table>) -> Vec<Packet> {
    let [column_count, parameter_count] =
        [table.as_ref().map_or(0, |table| table.names.len()), parameters].map(|count| (count as u16).to_le_bytes());
    let head = [&[0][..], &id.to_le_bytes(), &column_count, &parameter_count, &[0; 3]].concat();
    let placeholders =
        (0..parameters).map(|_| column("?", &Value::Null)).chain((parameters > 0).then(|| end(StatusFlags::empty())));
    [head].into_iter().chain(placeholders).chain(table.iter().flat_map(columns)).collect()
}

fn row(values: &[Value], is_binary: bool) -> Packet {
    // A binary row starts with a zero, and a bit for each NULL from the third bit on.
    let mut packet = vec![0; if is_binary { 1 + (values.len() + 2).div_ceil(8) } else { 0 }];
    for (at, value) in values.iter().enumerate() {
        match (value.as_i64().or(value.as_bool().map(i64::from)), as_text(value)) {
            (Some(number), _) if is_binary => packet.extend((number as i32).to_le_bytes()),
            (Some(number), _) => packet.put_lenenc_str(number.to_string().as_bytes()),
            (_, Some(text)) => packet.put_lenenc_str(text.as_bytes()),
            (_, None) if is_binary => packet[1 + (at + 2) / 8] |= 1 << ((at + 2) % 8),
            (_, None) => packet.push(0xfb),
        }
    }
    packet
}

fn results(outcomes: Vec<Result<Success, Refusal>>, session: &Session, is_binary: bool) -> Vec<Packet> {
    let (mut packets, count, mut status) = (Vec::new(), outcomes.len(), StatusFlags::SERVER_STATUS_AUTOCOMMIT);
    status.set(StatusFlags::SERVER_STATUS_IN_TRANS, session.is_in_transaction);
    for (at, outcome) in outcomes.into_iter().enumerate() {
        status.set(StatusFlags::SERVER_MORE_RESULTS_EXISTS, at + 1 < count);
        match outcome {
            Ok(Success { table: Some(table), .. }) => {
                packets.push_mut(Vec::new()).put_lenenc_int(table.names.len() as u64);
                packets.extend(
                    columns(&table).chain(table.rows.iter().map(|values| row(values, is_binary))).chain([end(status)]),
                );
            }
            Ok(Success { verb, .. }) => {
                packets.push(ok(["INSERT", "UPDATE", "DELETE"].contains(&verb.as_str()).into(), status))
            }
            Err(Refusal { sql_state, mysql_code, message }) => {
                packets.push(
                    [&[0xff][..], &mysql_code.to_le_bytes(), format!("#{sql_state}{message}").as_bytes()].concat(),
                );
            }
        }
    }
    packets.extend((count == 0).then(|| ok(0, status)));
    packets
}
