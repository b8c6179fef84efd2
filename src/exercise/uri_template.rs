//! Expands RFC 6570 URI templates. It departs from the RFC where a probe must arrive unescaped.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

struct Expression<'t> {
    /// A space where it has none.
    operator: char,
    list: &'t str,
    text_after: &'t str,
}

impl<'t> Expression<'t> {
    /// Each with the most characters that it takes.
    fn variables(&self) -> impl Iterator<Item = (&'t str, usize)> + use<'t> {
        self.list.split(',').map(|variable| variable.trim_end_matches('*')).map(|variable| {
            let (name, length) = variable.split_once(':').unwrap_or((variable, ""));
            (name, length.parse().unwrap_or(usize::MAX))
        })
    }
}

fn expressions(template: &str) -> impl Iterator<Item = Expression<'_>> {
    template.split('{').skip(1).map(|piece| {
        let (whole, text_after) = piece.split_once('}').unwrap_or((piece, ""));
        let operator = whole.chars().next().filter(|c| "+#./;?&".contains(*c));
        Expression { operator: operator.unwrap_or(' '), list: &whole[usize::from(operator.is_some())..], text_after }
    })
}

/// Each name, and whether it is required. Those of the query are not.
pub fn variables(template: &str) -> impl Iterator<Item = (&str, bool)> {
    expressions(template)
        .flat_map(|expression| expression.variables().map(move |(name, _)| (name, !"?&".contains(expression.operator))))
}

pub fn expand(template: &str, values: &Value, escapes_values: bool) -> String {
    let mut uri = template.split('{').next().unwrap_or_default().to_owned();
    for expression in expressions(template) {
        let (first, later, is_named) = match expression.operator {
            ' ' | '+' => (None, ',', false),
            '#' => (Some('#'), ',', false),
            '?' | '&' => (Some(if uri.contains('?') { '&' } else { '?' }), '&', true),
            other => (Some(other), other, other == ';'),
        };
        let given = expression.variables().filter_map(|(name, length)| Some((name, values[name].as_str()?, length)));
        for (number, (name, value, length)) in given.enumerate() {
            let value: String = value.chars().take(length).collect();
            uri.extend(if number == 0 { first } else { Some(later) });
            uri.extend(is_named.then_some([name, "="]).into_iter().flatten());
            match expression.operator {
                '/' | '.' | '#' => uri.push_str(value.trim_start_matches('/')),
                _ if uri.starts_with("file:") && uri.ends_with('/') => uri.push_str(value.trim_start_matches('/')),
                ' ' | ';' | '?' | '&' if escapes_values => uri.extend(utf8_percent_encode(&value, RESERVED)),
                _ => uri.push_str(&value),
            }
        }
        uri.push_str(expression.text_after);
    }
    uri
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn templates_are_filled() {
        let values = serde_json::json!({"id": "a/b c", "path": "/w/sample.txt", "x": "1", "y": "2"});
        for (template, uri) in [
            ("notes://{id}/x{?page}", "notes://a%2Fb%20c/x"),
            ("file:///{path}", "file:///w/sample.txt"),
            ("m://{x,y}{/x,y}{.x}{;x,y}", "m://1,2/1/2.1;x=1;y=2"),
            ("m://{id:1}{?page,x}{&y}{#x*}", "m://a?x=1&y=2#1"),
        ] {
            assert_eq!(expand(template, &values, true), uri);
        }
        assert_eq!(expand("notes://{id}", &values, false), "notes://a/b c");
        assert_eq!(variables("m://{a,b:2}{?c*}").collect::<Vec<_>>(), [("a", true), ("b", true), ("c", false)]);
    }
}
