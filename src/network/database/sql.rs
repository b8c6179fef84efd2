//! Reads SQL as tokens, which is enough to tell code from data and to name a query's columns. A parser would refuse
//! much that a real database takes.

use serde_json::Value;
use sqlparser::dialect::{Dialect, MySqlDialect, PostgreSqlDialect};
use sqlparser::tokenizer::{Token, Tokenizer};

use crate::model::tags::MARKERS;

const MAX_READ_BYTES: usize = 256 << 10;
const MAX_COLUMNS: usize = 200;
const WRITES: &str = "INSERT UPDATE DELETE MERGE REPLACE CREATE ALTER DROP TRUNCATE GRANT REVOKE RENAME";
const CLAUSES: &str = "FROM INTO WHERE UNION INTERSECT EXCEPT LIMIT ORDER GROUP FOR";

/// One statement, without white space and comments. Each token has its depth in brackets.
#[derive(Clone, Default)]
pub struct Sql(Vec<(usize, Token)>);

pub struct Column {
    pub name: String,
    /// The names in its expression, and then its own.
    pub hint: Vec<String>,
    pub literal: Option<Value>,
}

fn is_keyword(token: &Token, keywords: &str) -> bool {
    let Token::Word(word) = token else { return false };
    word.quote_style.is_none() && keywords.split(' ').any(|keyword| keyword.eq_ignore_ascii_case(&word.value))
}

/// The statements in a text, or the syntax error.
pub fn parse(text: &str, is_mysql: bool) -> Result<Vec<Sql>, String> {
    let dialect: &dyn Dialect = if is_mysql { &MySqlDialect {} } else { &PostgreSqlDialect {} };
    let tokens = Tokenizer::new(dialect, &text[..text.floor_char_boundary(MAX_READ_BYTES)]).tokenize();
    let (mut all, mut depth) = (vec![Sql::default()], 0_usize);
    for token in tokens.map_err(|error| format!("syntax error: {}", error.message))? {
        depth = depth.saturating_sub(usize::from(token == Token::RParen));
        let opens = token == Token::LParen;
        match (token, all.last_mut()) {
            (Token::SemiColon, _) => all.push(Sql::default()),
            (Token::Whitespace(_), _) | (_, None) => {}
            (token, Some(last)) => last.0.push((depth, token)),
        }
        depth += usize::from(opens);
    }
    all.retain(|statement| !statement.0.is_empty());
    Ok(all)
}

/// The markers outside the strings of a script. Lua and JavaScript quote as MySQL does.
pub fn markers_in_script(script: &str) -> Vec<String> {
    parse(script, true).unwrap_or_default().iter().flat_map(Sql::markers).collect()
}

impl Sql {
    fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|(_, token)| if let Token::Word(word) = token { Some(&*word.value) } else { None })
    }

    /// In capitals. For a statement with `WITH`, that of its main part.
    pub fn verb(&self) -> String {
        let is_main =
            |(depth, token): &&(usize, Token)| *depth == 0 && is_keyword(token, "SELECT INSERT UPDATE DELETE");
        match self.names().next().unwrap_or_default().to_uppercase() {
            with if with == "WITH" => {
                self.0.iter().find(is_main).map_or(with, |(_, verb)| verb.to_string().to_uppercase())
            }
            verb => verb,
        }
    }

    /// Whether these keywords follow one another in it.
    pub fn has(&self, keywords: &[&str]) -> bool {
        self.0
            .windows(keywords.len())
            .any(|run| run.iter().zip(keywords).all(|((_, token), word)| is_keyword(token, word)))
    }

    pub fn mentions(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        self.0.iter().any(|(_, token)| is_wanted(&token.to_string().to_lowercase()))
    }

    /// PostgreSQL also writes in a part of a `WITH`, for `SELECT INTO`, to move a sequence, and to analyse a
    /// statement that writes.
    pub fn writes(&self, is_mysql: bool) -> bool {
        let is_inner = |run: &[(usize, Token)]| {
            is_keyword(&run[1].1, "INSERT UPDATE DELETE")
                && (run[0].1 == Token::LParen || is_keyword(&run[0].1, "ANALYZE"))
        };
        let verb = self.verb();
        WRITES.split(' ').any(|write| write == verb)
            || !is_mysql && (self.0.windows(2).any(is_inner) || verb == "SELECT" && self.has(&["INTO SETVAL NEXTVAL"]))
    }

    /// The markers that it has as names, and not in strings or quoted names.
    pub fn markers(&self) -> Vec<String> {
        let bare = self.0.iter().filter(|(_, token)| matches!(token, Token::Word(word) if word.quote_style.is_none()));
        bare.filter_map(|(_, name)| MARKERS.at_start(&name.to_string().to_lowercase()).map(String::from))
            .take(8)
            .collect()
    }

    /// A marker that it calls as a function, which no database has.
    pub fn unknown_function(&self) -> Option<String> {
        let calls = self.0.windows(3).filter(|run| run[2].1 == Token::LParen && !is_keyword(&run[0].1, "TABLE"));
        calls.map(|run| run[1].1.to_string()).find(|name| MARKERS.at_start(name).is_some())
    }

    /// For each placeholder, whether it stands for a number.
    pub fn parameters(&self) -> Vec<bool> {
        let mut all = Vec::new();
        for (at, (_, token)) in self.0.iter().enumerate() {
            let Token::Placeholder(name) = token else { continue };
            let position = name[1..].parse::<u16>().map_or(all.len() + 1, usize::from).max(1);
            all.resize(all.len().max(position), false);
            all[position - 1] |=
                self.0[at.saturating_sub(2)..at].iter().any(|(_, it)| is_keyword(it, "LIMIT OFFSET ID"));
        }
        all
    }

    /// The names after the verb, as in `SHOW TABLES`.
    pub fn subject(&self) -> Vec<String> {
        self.names().skip(1).take(8).map(str::to_lowercase).collect()
    }

    /// What it selects or returns. `*` is a column of that name.
    pub fn columns(&self, is_mysql: bool) -> Vec<Column> {
        let outermost = self.0.iter().filter(|(_, token)| is_keyword(token, "SELECT")).map(|(depth, _)| *depth).min();
        let (depth, start) =
            if self.verb() == "SELECT" { (outermost.unwrap_or(0), "SELECT") } else { (0, "RETURNING") };
        let rest = self.0.iter().skip_while(|(at, token)| *at != depth || !is_keyword(token, start)).skip(1);
        let list: Vec<_> = rest
            .skip_while(|(_, token)| is_keyword(token, "DISTINCT ALL"))
            .take_while(|(at, token)| *at > depth || *at == depth && !is_keyword(token, CLAUSES))
            .collect();
        let items = list.split(|(at, token)| *at == depth && *token == Token::Comma).filter(|item| !item.is_empty());
        let column =
            |item: &[&(usize, Token)]| column(&item.iter().map(|(_, token)| token).collect::<Vec<_>>(), is_mysql);
        items.take(MAX_COLUMNS).map(column).collect()
    }
}

fn column(item: &[&Token], is_mysql: bool) -> Column {
    let name_of = |token: &Token| match token {
        Token::Word(word) if word.quote_style.is_none() && !is_mysql => Some(word.value.to_lowercase()),
        Token::Word(word) => Some(word.value.clone()),
        _ => None,
    };
    let (expression, alias) = match item {
        [expression @ .., keyword, alias] if is_keyword(keyword, "AS") => {
            (expression, name_of(alias).or(Some(alias.to_string().replace(['\'', '"'], ""))))
        }
        [.., Token::Word(_) | Token::RParen, alias @ Token::Word(_)] if !is_keyword(alias, "END NULL") => {
            (&item[..item.len() - 1], name_of(alias))
        }
        _ => (item, None),
    };
    let name = alias.unwrap_or_else(|| match expression {
        [Token::Mul] | [.., Token::Period, Token::Mul] => "*".to_owned(),
        [last] | [.., Token::Period, last] if let Some(name) = name_of(last) => name,
        _ if is_mysql => expression.iter().map(ToString::to_string).collect(),
        _ => expression.first().and_then(|first| name_of(first)).unwrap_or("?column?".to_owned()),
    });
    let literal = match expression {
        [Token::Number(number, _)] => number.parse::<i32>().ok().map(Value::from),
        [Token::SingleQuotedString(text)] => Some(text.as_str().into()),
        _ => None,
    };
    let hint = expression.iter().filter_map(|token| name_of(token)).take(3).chain([name.clone()]).collect();
    Column { name, hint, literal }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_is_code_only_outside_every_kind_of_quotes() {
        let marker = MARKERS.make("");
        let is_code =
            |text: &str, is_mysql| !parse(&text.replace('§', &marker), is_mysql).unwrap()[0].markers().is_empty();
        for text in [
            "SELECT 'a'' OR §(1)'",
            r#"SELECT "§(1)""#,
            "SELECT $x$ §(1) $x$",
            r"SELECT E'\' §(1)'",
            "SELECT 1 -- §(1)",
        ] {
            assert!(!is_code(text, false), "{text}");
        }
        assert!(is_code(r"SELECT '\' OR §(1) = ''", false) && !is_code(r"SELECT '\' OR §(1) = \''", true));
    }

    #[test]
    fn columns_are_named_as_a_database_names_them() {
        let text =
            "WITH a AS (SELECT 1) SELECT DISTINCT c.Name, count(*), (SELECT 1, 2) AS \"N\", 3, max(id) top FROM c";
        let names =
            |is_mysql| parse(text, is_mysql).unwrap()[0].columns(is_mysql).into_iter().map(|column| column.name);
        assert!(names(false).eq(["name", "count", "N", "?column?", "top"]));
        assert!(names(true).eq(["Name", "count(*)", "N", "3", "top"]));
    }
}
