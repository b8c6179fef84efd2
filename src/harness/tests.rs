use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

type Property = fn(&[u8]);

const PROPERTIES: [(&str, Property); 9] = [
    ("ebpf_records", ebpf_records),
    ("image_layers", image_layers),
    ("databases", databases),
    ("guard_proxy", guard_proxy),
    ("strace_lines", strace_lines),
    ("marker_decoding", marker_decoding),
    ("sse", sse),
    ("launch_commands", launch_commands),
    ("schema_inputs", schema_inputs),
];

/// Where the fuzzers start from, and whatever they have found.
fn seeds(target: &str) -> Vec<Vec<u8>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/seeds").join(target);
    let mut files: Vec<_> = folder.read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    files.sort();
    files.into_iter().map(|path| std::fs::read(path).unwrap()).collect()
}

/// Pieces of the seeds, in any order, which get further into a parser than random bytes do.
fn spliced(target: &str) -> impl Strategy<Value = Vec<u8>> + use<> {
    let all = seeds(target).join(&b'\n');
    let piece = (0..all.len(), 1..200_usize).prop_map(move |(at, length)| all[at..all.len().min(at + length)].to_vec());
    let piece = prop_oneof![5 => piece, 1 => prop::collection::vec(any::<u8>(), 1..4)];
    prop::collection::vec(piece, 0..8).prop_map(|pieces| pieces.concat())
}

/// Each of these accepts some value.
fn satisfiable_schema() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        (-99..99, 1..20, 0..50).prop_map(|(min, step, room)| {
            json!({"type": "integer", "minimum": min, "maximum": min + step + room, "multipleOf": step})
        }),
        (-9.0..9.0, 0.01..9.0).prop_map(|(min, room): (f64, f64)| {
            json!({"type": "number", "exclusiveMinimum": min, "exclusiveMaximum": min + room})
        }),
        (0..40, 0..40).prop_map(|(min, room)| json!({"type": "string", "minLength": min, "maxLength": min + room})),
        r"\^(\\d|\[a-f\]|x|\(a\|bc\))(\{[1-5]\}|\+)-?\$"
            .prop_map(|pattern| json!({"type": "string", "pattern": pattern})),
        "date-time|date|email|uuid|uri|ipv4".prop_map(|format| json!({"type": "string", "format": format})),
        Just(json!({"type": ["boolean", "null"]})),
        Just(json!({"enum": [1, "a"]})),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            (inner.clone(), 0..3).prop_map(|(item, min)| json!({"type": "array", "items": item, "minItems": min})),
            (inner.clone(), inner.clone()).prop_map(|(one, other)| json!({"anyOf": [one, other]})),
            (inner.clone(), inner)
                .prop_map(|(a, b)| json!({"type": "object", "properties": {"a": a, "b": b}, "required": ["a"]})),
        ]
    })
}

#[test]
fn each_seed_keeps_its_property() {
    PROPERTIES.into_iter().for_each(|(target, holds)| seeds(target).iter().for_each(|seed| holds(seed)));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_trace_line_hides_a_later_one(bytes in spliced("strace_lines")) {
        strace_lines(&bytes);
    }

    #[test]
    fn nothing_before_a_canary_hides_it(bytes in spliced("marker_decoding")) {
        marker_decoding(&bytes);
    }

    #[test]
    fn any_event_stream_may_be_cut_anywhere(bytes in spliced("sse")) {
        sse(&bytes);
    }

    #[test]
    fn no_command_keeps_its_token(bytes in spliced("launch_commands")) {
        launch_commands(&bytes);
    }

    #[test]
    fn a_schema_that_can_be_met_is_met(field in satisfiable_schema()) {
        let schema = json!({"type": "object", "properties": {"value": field}, "required": ["value"]});
        for arguments in arguments_for(&schema) {
            prop_assert!(arguments.is_some_and(|value| jsonschema::is_valid(&schema, &value)));
        }
    }
}
