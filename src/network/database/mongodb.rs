//! MongoDB's protocol: a first `OP_QUERY`, and then `OP_MSG`.

use bson::spec::BinarySubtype;
use bson::{Binary, Bson, Document, RawBsonRef, RawDocument, doc};
use serde_json::{Value, json};

use super::rows::{DATABASE, ROWS, Rows, TABLE};
use super::scram::Exchange;
use super::{Client, OVERLOADED, sql};
use crate::model::tags::MARKERS;
use crate::model::traffic::Statement;
use crate::text::lossy;

const HEADER_BYTES: usize = 16;
const OP_REPLY: i32 = 1;
const OP_QUERY: i32 = 2004;
const OP_MSG: i32 = 2013;
const WANTS_NO_REPLY: i32 = 2;
const MAX_DEPTH: usize = 64;
const WRITES: &[&str] = &["insert", "update", "delete", "findAndModify", "create", "drop", "dropDatabase"];

fn number_at(bytes: &[u8], at: usize) -> Option<i32> {
    Some(i32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// As JSON, so that it can be searched and shown. What lies too deep is left out.
fn to_json(value: RawBsonRef<'_>, depth: usize) -> Value {
    match value {
        _ if depth > MAX_DEPTH => Value::Null,
        RawBsonRef::Document(fields) => {
            fields.iter().flatten().map(|(name, field)| (name.to_string(), to_json(field, depth + 1))).collect()
        }
        RawBsonRef::Array(items) => items.into_iter().flatten().map(|item| to_json(item, depth + 1)).collect(),
        RawBsonRef::String(text) | RawBsonRef::JavaScriptCode(text) => text.into(),
        RawBsonRef::Binary(binary) => lossy(binary.bytes).into(),
        RawBsonRef::RegularExpression(regex) => regex.pattern.to_string().into(),
        other => other.as_i32().map_or(Value::Null, Value::from),
    }
}

/// Takes one document off the front.
fn take_document(bytes: &mut &[u8]) -> Option<Value> {
    let document = bytes.split_off(..usize::try_from(number_at(bytes, 0)?).ok()?)?;
    Some(to_json(RawBsonRef::Document(RawDocument::from_bytes(document).ok()?), 0))
}

/// The command of an `OP_MSG`, with each sequence of documents as one of its fields.
fn read_sections(mut rest: &[u8]) -> Option<Value> {
    let (mut command, mut sequences) = (None, Vec::new());
    // Four bytes at the end are a checksum.
    while rest.len() > 4 {
        if *rest.split_off_first()? == 0 {
            command = Some(take_document(&mut rest)?);
            continue;
        }
        let section = rest.split_off(..usize::try_from(number_at(rest, 0)?).ok()?)?.get(4..)?;
        let (name, documents) = section.split_at(memchr::memchr(0, section)?);
        let mut documents = &documents[1..];
        sequences.push((lossy(name).into_owned(), std::iter::from_fn(|| take_document(&mut documents)).collect()));
    }
    command.as_mut()?.as_object_mut()?.extend(sequences);
    command
}

pub(super) async fn serve(client: &mut Client<'_>) -> Option<()> {
    let mut login = None;
    loop {
        client.fill(HEADER_BYTES).await?;
        client.fill(usize::try_from(number_at(&client.unread, 0)?).ok()?).await?;
        let [id, operation, flags] = [4, 12, HEADER_BYTES].map(|at| number_at(&client.unread, at));
        let body = client.unread.get(HEADER_BYTES + 4..)?;
        let (command, operation, head) = match operation? {
            // After the collection's name come two numbers.
            OP_QUERY => (
                take_document(&mut body.get(memchr::memchr(0, body)? + 9..)?)?,
                OP_REPLY,
                [&[0; 16][..], &1_i32.to_le_bytes()].concat(),
            ),
            OP_MSG => (read_sections(body)?, OP_MSG, vec![0; 5]),
            _ => return None,
        };
        let mut reply = answer(client, &command, &mut login)?;
        client.unread.clear();
        reply.insert("ok", if reply.contains_key("errmsg") { 0.0 } else { 1.0 });
        let body = [head, reply.to_vec().ok()?].concat();
        let header = [(HEADER_BYTES + body.len()) as i32, 0, id?, operation].map(i32::to_le_bytes).concat();
        if operation != OP_MSG || flags? & WANTS_NO_REPLY == 0 {
            client.write(&[header, body].concat()).await?;
        }
    }
}

/// The markers that are operands of an operator, or code in a `$where`.
fn evaluated(value: &Value, key: &str, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(name, field)| evaluated(field, name, found)),
        Value::Array(items) => items.iter().for_each(|item| evaluated(item, "", found)),
        Value::String(code) if key == "$where" => found.extend(sql::markers_in_script(code)),
        Value::String(operand) if key == "$ne" => found.extend(MARKERS.at_start(operand).map(String::from)),
        _ => {}
    }
}

fn answer(client: &Client<'_>, command: &Value, login: &mut Option<Exchange>) -> Option<Document> {
    let (name, payload) =
        (command.as_object()?.keys().next()?.as_str(), command["payload"].as_str().unwrap_or_default());
    let sasl = |done: bool, text: String| {
        doc! {"conversationId": 1, "done": done, "payload": Binary { subtype: BinarySubtype::Generic, bytes: text.into() }}
    };
    let refusal = |code: i32, message: &str| doc! {"code": code, "errmsg": message};
    let is_hello = ["hello", "ismaster"].contains(&name.to_lowercase().as_str());
    let mut statement =
        Statement { has_written: WRITES.contains(&name) && !client.is_failing(), ..Statement::default() };
    // In a document that is stored, an operator is only a name.
    let queries = command.as_object()?.iter().filter(|(field, _)| *field != "documents");
    queries.for_each(|(_, query)| evaluated(query, "", &mut statement.evaluated));
    // A driver repeats a bare hello for as long as it runs.
    if name != "saslContinue" && !(is_hello && command.as_object()?.len() <= 4 && command.to_string().len() < 64) {
        client.record(name, command.to_string().as_bytes(), Some(statement))?;
    }
    Some(match name {
        _ if is_hello => doc! {
            "helloOk": true, "ismaster": true, "isWritablePrimary": true, "minWireVersion": 0,
            "maxWireVersion": 21, "maxBsonObjectSize": 16 << 20, "maxMessageSizeBytes": 16 << 20, "maxWriteBatchSize": 1000,
            "logicalSessionTimeoutMinutes": 30, "connectionId": 1, "saslSupportedMechs": ["SCRAM-SHA-256"],
        },
        "saslStart" => {
            let (exchange, reply) = Exchange::begin(payload)?;
            *login = Some(exchange);
            sasl(false, reply)
        }
        "saslContinue" => {
            let passwords = client.network.shared.passwords.lock().clone();
            let Some((password, reply)) = login.take()?.finish(payload, &passwords) else {
                return Some(refusal(18, "Authentication failed."));
            };
            client.record_login(payload.as_bytes(), password).map(|()| sasl(true, reply))?
        }
        _ if client.is_failing() => refusal(8, OVERLOADED),
        _ => reply_to(name, command, client.rows()),
    })
}

fn to_bson(value: Value) -> Bson {
    match value {
        Value::Object(fields) => {
            Bson::Document(fields.into_iter().map(|(name, field)| (name, to_bson(field))).collect())
        }
        Value::Array(items) => Bson::Array(items.into_iter().map(to_bson).collect()),
        Value::String(text) => text.into(),
        other => other.as_i64().map_or(Bson::Null, |number| Bson::Int32(number as i32)),
    }
}

fn reply_to(name: &str, command: &Value, rows: &Rows) -> Document {
    let customer = |row: usize| {
        let mut customer = rows.customer(row);
        customer["_id"] = customer["id"].clone();
        to_bson(customer)
    };
    let cursor =
        |batch: Vec<Bson>| doc! {"cursor": {"id": 0_i64, "ns": format!("{DATABASE}.{TABLE}"), "firstBatch": batch}};
    let last_stage = command["pipeline"].as_array().and_then(|stages| stages.last()).unwrap_or(&Value::Null);
    let count = last_stage["$count"].as_str().or(last_stage["$group"].get("n").map(|_| "n"));
    match name {
        "aggregate" if let Some(field) = count => cursor(vec![to_bson(json!({field: ROWS}))]),
        "find" | "aggregate" => cursor((0..ROWS).map(customer).collect()),
        "listCollections" => cursor(vec![to_bson(json!({"name": TABLE, "type": "collection", "options": {}}))]),
        "listIndexes" => cursor(vec![to_bson(json!({"v": 2, "name": "_id_", "key": {"_id": 1}}))]),
        "listDatabases" => {
            doc! {"databases": [{"name": DATABASE, "sizeOnDisk": 4096, "empty": false}], "totalSize": 4096}
        }
        "findAndModify" => doc! {"value": customer(0), "lastErrorObject": {"n": 1}},
        "distinct" => doc! {"values": ["Ada", "Grace"]},
        "count" => doc! {"n": ROWS as i32},
        "buildInfo" | "buildinfo" | "serverStatus" => {
            doc! {"version": "7.0.14", "versionArray": [7, 0, 14, 0], "modules": []}
        }
        "dbStats" | "collStats" => {
            doc! {"db": DATABASE, "collections": 1, "objects": 2, "count": 2, "size": 4096, "dataSize": 4096}
        }
        "explain" => doc! {"queryPlanner": {"winningPlan": {"stage": "COLLSCAN"}}},
        _ => doc! {"n": 1, "nModified": 1},
    }
}
