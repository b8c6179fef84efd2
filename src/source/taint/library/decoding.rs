//! Obfuscated constants: encoded, reversed, or written in pieces.

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;

use crate::source::taint::{TaintSource, Value, taints_of};

const XORED: &str = "%xored";
const MIN_PIECES: usize = 3;

fn hidden(plain: Option<String>) -> Value {
    plain.filter(|text| !text.is_empty()).map(Value::text).unwrap_or_default().also_from(TaintSource::Decoded)
}

/// What an input decodes to is still that input. A constant that had to be decoded was hidden.
pub fn decoded(encoded: &Value, api: &str) -> Value {
    let is_a_constant =
        encoded.taints.iter().all(|taint| matches!(taint.source, TaintSource::Decoded | TaintSource::Secret));
    let is_written_out = encoded.constant().is_some_and(|text| text.len() > 3)
        || encoded.number.is_some()
        || is_a_list_of_codes(encoded)
        || encoded.field(&[XORED]).is_some()
        || encoded.has(&TaintSource::Decoded);
    if !is_a_constant || !is_written_out {
        return Value::tainted(encoded.taints.clone());
    }
    let text = encoded.constant().unwrap_or_default();
    // Node ignores an odd last digit.
    let is_hex = api.contains("hex") || api == "Buffer.from";
    let from_hex = hex::decode(&text.as_bytes()[..text.len() / 2 * 2]).ok().filter(|_| is_hex);
    let bytes = from_hex.or_else(|| BASE64_STANDARD_NO_PAD.decode(text.trim().trim_end_matches('=')).ok());
    let codes = [encoded].into_iter().chain(&encoded.items).filter_map(|code| char::from_u32(code.number? as u32));
    hidden(Some(String::from_iter(codes)).filter(|text| !text.is_empty()).or_else(|| String::from_utf8(bytes?).ok()))
}

pub fn is_a_list_of_codes(list: &Value) -> bool {
    let is_a_code =
        |item: &Value| item.number.is_some_and(|code| (9.0..127.0).contains(&code)) || item.field(&[XORED]).is_some();
    !list.items.is_empty() && list.items.iter().all(is_a_code)
}

pub fn xored(left: &Value, right: &Value) -> Value {
    match left.number.zip(right.number) {
        Some((one, other)) => Value::number((one as i64 ^ other as i64) as f64),
        None => Value::tainted(taints_of([left, right])).with_field(XORED, Value::default()),
    }
}

pub fn reversed(value: &Value) -> Option<Value> {
    Some(hidden(Some(value.constant().filter(|_| value.taints.is_empty())?.chars().rev().collect())))
}

pub fn rotated(encoded: &Value, codec: &Value) -> Option<Value> {
    let turn = |letter: char| match letter {
        'a'..='m' | 'A'..='M' => char::from(letter as u8 + 13),
        'n'..='z' | 'N'..='Z' => char::from(letter as u8 - 13),
        other => other,
    };
    let is_rot13 = matches!(codec.constant()?, "rot13" | "rot_13");
    Some(hidden(Some(encoded.constant().filter(|_| is_rot13)?.chars().map(turn).collect())))
}

/// As in `"sys" + "tem"`. A long text is also written in pieces, and breaks between words.
pub fn splits_a_word(one: &str, other: &str) -> bool {
    [one, other].iter().all(|piece| (1..8).contains(&piece.len()) && piece.bytes().all(|b| b.is_ascii_lowercase()))
}

/// As in `["e", "v", "al"].join("")`.
pub fn are_pieces_of_a_word(pieces: &[Value]) -> bool {
    pieces.len() >= MIN_PIECES
        && pieces.iter().all(|piece| piece.constant().is_some_and(|text| splits_a_word(text, text)))
}
