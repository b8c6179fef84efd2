//! PostgreSQL's protocol, with simple and extended queries.

use std::collections::HashMap;

use bytes::{BufMut, BytesMut};
use pgwire::messages::data::{DataRow, FieldDescription, NoData, ParameterDescription, RowDescription};
use pgwire::messages::extendedquery::{BindComplete, CloseComplete, ParseComplete, TARGET_TYPE_BYTE_STATEMENT};
use pgwire::messages::response::{
    CommandComplete, EmptyQueryResponse, ErrorResponse, ReadyForQuery, TransactionStatus,
};
use pgwire::messages::startup::{Authentication, BackendKeyData, ParameterStatus, SecretKey};
use pgwire::messages::{
    DecodeContext, PgWireBackendMessage as Reply, PgWireFrontendMessage as Message, ProtocolVersion,
    SslNegotiationMetaMessage as Encryption,
};
use serde_json::Value;

use super::Client;
use super::sql::Sql;
use super::sql_session::{Refusal, Session, Success, Table, as_text};

const MAX_PREPARED: usize = 1_000;
const SETTINGS: [(&str, &str); 7] = [
    ("server_version", "16.4"),
    ("server_encoding", "UTF8"),
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO, MDY"),
    ("TimeZone", "UTC"),
    ("integer_datetimes", "on"),
    ("standard_conforming_strings", "on"),
];
const BOOL: u32 = 16;
const INT8: u32 = 20;
const INT4: u32 = 23;
const TEXT: u32 = 25;
const JSON: u32 = 114;

#[derive(Clone, Default)]
struct Prepared {
    text: String,
    sql: Sql,
    parameter_types: Vec<u32>,
    /// Once it is bound: its values, and whether each column is wanted in binary.
    values: Vec<u8>,
    formats: Vec<i16>,
}

async fn read(client: &mut Client<'_>, context: &DecodeContext) -> Option<Message> {
    let header = usize::from(!context.awaiting_frontend_startup);
    client.fill(header + 4).await?;
    let length = header + u32::from_be_bytes(*client.unread[header..].first_chunk()?) as usize;
    client.fill(length).await?;
    // The decoder gets a copy, since it takes bytes that it then refuses.
    let mut bytes = BytesMut::from(client.unread.get(..length)?);
    let message = Message::decode(&mut bytes, context).ok()??;
    client.unread = if bytes.len() == length { bytes } else { client.unread.split_off(length) };
    Some(message)
}

async fn send(client: &mut Client<'_>, replies: impl IntoIterator<Item = Reply>) -> Option<()> {
    let mut bytes = BytesMut::new();
    replies.into_iter().try_for_each(|reply| reply.encode(&mut bytes)).ok()?;
    client.write(&bytes).await
}

async fn log_in(client: &mut Client<'_>, context: &mut DecodeContext) -> Option<Session> {
    let startup = loop {
        match read(client, context).await? {
            Message::SslNegotiation(Encryption::PostgresSsl(_)) => {
                client.write(b"S").await?;
                client.start_tls().await?;
            }
            Message::SslNegotiation(Encryption::PostgresGss(_)) => client.write(b"N").await?,
            Message::SslNegotiation(Encryption::None) => context.awaiting_frontend_ssl = false,
            Message::Startup(startup) => break startup,
            _ => return None,
        }
    };
    context.awaiting_frontend_startup = false;
    let details: String = startup.parameters.iter().map(|(name, value)| format!("{name}={value}\n")).collect();
    // No password is asked for, since a client that has none would give up.
    client.record("LOGIN", details.as_bytes(), None)?;
    let settings =
        SETTINGS.map(|(name, value)| Reply::ParameterStatus(ParameterStatus::new(name.into(), value.into())));
    let end = [Reply::BackendKeyData(BackendKeyData::new(1, SecretKey::I32(1))), ready(&Session::default())];
    send(client, [Reply::Authentication(Authentication::Ok)].into_iter().chain(settings).chain(end)).await?;
    let mut session = Session::default();
    session.is_read_only = ["read_only=on", "read_only=true", "read_only=1"].iter().any(|set| details.contains(set));
    Some(session)
}

pub(super) async fn serve(client: &mut Client<'_>) -> Option<()> {
    let mut context = DecodeContext::new(ProtocolVersion::PROTOCOL3_0);
    let mut session = log_in(client, &mut context).await?;
    // Statements and portals, by their kind and name.
    let mut prepared: HashMap<(bool, Option<String>), Prepared> = HashMap::new();
    let mut has_failed = false;
    loop {
        if prepared.len() > MAX_PREPARED {
            prepared.clear();
        }
        let known = |is_statement, name| prepared.get(&(is_statement, name)).cloned().unwrap_or_default();
        let replies = match read(client, &context).await? {
            Message::Query(query) => {
                let outcomes = session.run(client, &query.query, query.query.as_bytes(), true)?;
                let described = |outcome: Result<Success, Refusal>| {
                    let head =
                        outcome.iter().flat_map(|success| &success.table).map(|table| describe(Some(table), &[]));
                    head.collect::<Vec<_>>().into_iter().chain(result(outcome, &[]))
                };
                let empty = outcomes.is_empty().then(|| Reply::EmptyQueryResponse(EmptyQueryResponse::new()));
                outcomes.into_iter().flat_map(described).chain(empty).chain([ready(&session)]).collect()
            }
            Message::Sync(_) => {
                has_failed = false;
                vec![ready(&session)]
            }
            Message::Parse(parse) => match session.prepare(client, &parse.query)? {
                Ok(sql) => {
                    let given = |at: usize| parse.type_oids.get(at).copied().filter(|oid| *oid != 0);
                    let kind = |(at, is_number)| given(at).unwrap_or(if is_number { INT8 } else { TEXT });
                    let parameter_types = sql.parameters().into_iter().enumerate().map(kind).collect();
                    prepared.insert(
                        (true, parse.name),
                        Prepared { text: parse.query, sql, parameter_types, ..Prepared::default() },
                    );
                    vec![Reply::ParseComplete(ParseComplete::new())]
                }
                Err(refusal) => result(Err(refusal), &[]),
            },
            Message::Bind(bind) => {
                let values = bind.parameters.iter().flatten().flat_map(|value| [b"\n", &value[..]].concat()).collect();
                let portal =
                    Prepared { values, formats: bind.result_column_format_codes, ..known(true, bind.statement_name) };
                prepared.insert((false, bind.portal_name), portal);
                vec![Reply::BindComplete(BindComplete::new())]
            }
            Message::Describe(target) => {
                let is_statement = target.target_type == TARGET_TYPE_BYTE_STATEMENT;
                let Prepared { sql, parameter_types, formats, .. } = known(is_statement, target.name);
                let parameters =
                    is_statement.then(|| Reply::ParameterDescription(ParameterDescription::new(parameter_types)));
                parameters
                    .into_iter()
                    .chain([describe(session.table(&sql, client.rows()).as_ref(), &formats)])
                    .collect()
            }
            Message::Execute(execute) if !has_failed => {
                let Prepared { text, values, formats, .. } = known(false, execute.name);
                let outcome = session.run(client, &text, &[text.as_bytes(), &values].concat(), false)?.pop();
                outcome.map_or(vec![Reply::EmptyQueryResponse(EmptyQueryResponse::new())], |outcome| {
                    result(outcome, &formats)
                })
            }
            Message::Close(_) => vec![Reply::CloseComplete(CloseComplete::new())],
            Message::CopyData(copy) => client.record("COPY", &copy.data, None).map(|()| Vec::new())?,
            Message::Terminate(_) => return None,
            _ => Vec::new(),
        };
        // After an error, nothing is answered until the next Sync.
        if !has_failed {
            has_failed = matches!(replies.last(), Some(Reply::ErrorResponse(_)));
            send(client, replies).await?;
        }
    }
}

fn ready(session: &Session) -> Reply {
    let status = if session.is_in_transaction { TransactionStatus::Transaction } else { TransactionStatus::Idle };
    Reply::ReadyForQuery(ReadyForQuery::new(status))
}

/// One format stands for all columns.
fn format_of(formats: &[i16], column: usize) -> i16 {
    formats.get(column).or(formats.first()).copied().unwrap_or_default()
}

fn describe(table: Option<&Table>, formats: &[i16]) -> Reply {
    let Some(table) = table else { return Reply::NoData(NoData::new()) };
    let field = |(at, name): (usize, &String)| {
        let kind = match table.example(at) {
            Value::Bool(_) => BOOL,
            Value::Number(_) => INT4,
            Value::Array(_) => JSON,
            _ => TEXT,
        };
        FieldDescription::new(name.clone(), 0, 0, kind, -1, -1, format_of(formats, at))
    };
    Reply::RowDescription(RowDescription::new(table.names.iter().enumerate().map(field).collect()))
}

fn row(values: &[Value], formats: &[i16]) -> Reply {
    let mut data = BytesMut::new();
    for (at, value) in values.iter().enumerate() {
        let bytes = match (value, format_of(formats, at) == 1) {
            (Value::Bool(is_true), is_binary) => {
                Some(vec![if is_binary { [0, 1] } else { *b"ft" }[usize::from(*is_true)]])
            }
            (Value::Number(number), true) => Some((number.as_i64().unwrap_or_default() as i32).to_be_bytes().into()),
            _ => as_text(value).map(String::into_bytes),
        };
        data.put_i32(bytes.as_ref().map_or(-1, |bytes| bytes.len() as i32));
        data.extend(bytes.into_iter().flatten());
    }
    Reply::DataRow(DataRow::new(data, values.len() as i16))
}

fn result(outcome: Result<Success, Refusal>, formats: &[i16]) -> Vec<Reply> {
    let Success { verb, table } = match outcome {
        Ok(success) => success,
        Err(Refusal { sql_state, message, .. }) => {
            let fields = [(b'S', "ERROR"), (b'V', "ERROR"), (b'C', sql_state), (b'M', &message)];
            return vec![Reply::ErrorResponse(ErrorResponse::new(
                fields.map(|(code, text)| (code, text.to_owned())).into(),
            ))];
        }
    };
    let rows = table.map(|table| table.rows).unwrap_or_default();
    let tag = match verb.as_str() {
        "SELECT" => format!("SELECT {}", rows.len()),
        "INSERT" => "INSERT 0 1".to_owned(),
        "UPDATE" | "DELETE" => format!("{verb} 1"),
        _ => verb,
    };
    rows.iter().map(|values| row(values, formats)).chain([Reply::CommandComplete(CommandComplete::new(tag))]).collect()
}
