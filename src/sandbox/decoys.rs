//! Made-up secrets with the shape of real ones.

use rand::seq::IndexedRandom;

use crate::model::secret_values::{Suspicion, replace_secrets, token_prefix};

/// Text, and the made-up secrets in it.
#[derive(Debug, Default)]
pub struct Made {
    pub text: String,
    pub values: Vec<String>,
}

pub fn random(alphabet: &str, length: usize) -> String {
    let mut rng = rand::rng();
    (0..length).filter_map(|_| alphabet.as_bytes().choose(&mut rng)).map(|&byte| byte as char).collect()
}

/// The issuer's prefix, length and punctuation of `secret`, and nothing else of it.
pub fn same_shape(secret: &str) -> String {
    let prefix = token_prefix(secret).map_or("", |(prefix, _)| prefix);
    let body = &secret[prefix.len()..];
    let is_hex = body.chars().all(|it| it.is_ascii_hexdigit() || it == '-');
    let mut decoy = prefix.to_owned();
    let mut escaped = 0;
    for character in body.chars() {
        let alphabet = match character {
            _ if escaped > 0 => "",
            '0'..='9' => "0123456789",
            'a'..='f' if is_hex => "abcdef",
            'A'..='F' if is_hex => "ABCDEF",
            'A'..='Z' => "ABCDEFGHIJKLMNOPQRSTUVWXYZ",
            _ if character.is_alphanumeric() => "abcdefghijklmnopqrstuvwxyz",
            _ => "",
        };
        escaped = match character {
            '\\' if escaped == 0 => 1,
            '%' => 2,
            _ => escaped - i32::from(escaped > 0),
        };
        decoy.push(random(alphabet, 1).pop().unwrap_or(character));
    }
    if decoy == secret { decoy + &random("abcdefghijklmnopqrstuvwxyz", 8) } else { decoy }
}

/// The hosts, email addresses and phone numbers in settings. Nothing else of them is kept.
pub fn addresses_in(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && !".-_+@".contains(it));
    let is_phone =
        |word: &str| word.strip_prefix('+').is_some_and(|digits| digits.len() > 6 && digits.parse::<u64>().is_ok());
    let is_name = |word: &str| {
        let top = word.rsplit_once('.').map_or("", |(_, top)| top);
        (2..=6).contains(&top.len()) && top.bytes().all(|byte| byte.is_ascii_lowercase())
            || word.parse::<std::net::Ipv4Addr>().is_ok()
    };
    words.filter(move |word| word.len() < 100 && (is_phone(word) || is_name(word))).map(str::to_lowercase)
}

pub fn hosts_in(text: &str) -> Vec<String> {
    addresses_in(text).filter_map(|word| word.rsplit('@').next().map(String::from)).take(20).collect()
}

impl Made {
    /// A variable's value with its secrets swapped.
    pub fn from_value(name: &str, value: &str, suspicion: Suspicion) -> Self {
        if value.contains("PRIVATE KEY-----") {
            return Self::from_file(value);
        }
        let mut values = Vec::new();
        let text = replace_secrets(name, value, suspicion, |secret| {
            values.push(same_shape(secret));
            values[values.len() - 1].clone()
        });
        Self { text, values }
    }

    /// A file of settings or keys with its secrets swapped. The rest stays, so that the server still starts.
    pub fn from_file(content: &str) -> Self {
        let mut made = Self::default();
        let mut block = "";
        for (index, part) in content.split("-----").enumerate() {
            made.text.push_str(if index == 0 { "" } else { "-----" });
            let is_marker = part.starts_with("BEGIN ") || part.starts_with("END ");
            if is_marker || block.contains("CERTIFICATE") || block.contains("PUBLIC KEY") {
                made.text.push_str(part);
            } else if block.is_empty() {
                part.split_inclusive('\n').for_each(|line| made.push_line(line));
            } else {
                let decoy = same_shape(part);
                made.text.push_str(&decoy);
                made.values.push(decoy.trim().to_owned());
            }
            block = if part.starts_with("BEGIN ") { part } else { "" };
        }
        made
    }

    fn push_line(&mut self, line: &str) {
        let is_name = |name: &str| name.chars().all(|it| it.is_alphanumeric() || "_-.#\u{feff} \t".contains(it));
        let (name, value, suspicion) = match line.split_once('=').filter(|(name, rest)| is_name(name) && rest.len() > 3)
        {
            Some((name, value)) => (name, value, Suspicion::High),
            None if line.contains([':', '=', '[', '#', '{']) => ("", line, Suspicion::Ordinary),
            None => ("", line, Suspicion::High),
        };
        let is_wrapping =
            |character: char| character.is_whitespace() || (!name.is_empty() && "\"'".contains(character));
        let start = line.len() - value.trim_start_matches(is_wrapping).len();
        let end = start + line[start..].trim_end_matches(is_wrapping).len();
        let swapped = Self::from_value(name, &line[start..end], suspicion);
        self.text.extend([&line[..start], &swapped.text, &line[end..]]);
        self.values.extend(swapped.values);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decoy_keeps_the_shape_and_not_the_value() {
        let shape = regex::Regex::new(r"^xoxb-\d{6}-[a-z]{4}%2F[A-Z]{4}$").unwrap();
        let decoy = same_shape("xoxb-123456-wxyz%2FWXYZ");
        assert!(shape.is_match(&decoy) && decoy != "xoxb-123456-wxyz%2FWXYZ", "{decoy}");
        assert_ne!(same_shape("!!!"), "!!!");
    }

    #[test]
    fn a_settings_file_keeps_its_settings_however_it_was_saved() {
        let file = "\u{feff}API_KEY=realkeyone\r\nPORT=8080\r\nexport DB_URL=\"postgres://app:realtwo@db.test/x\"\r\n\
                    # OLD_TOKEN = 'realthree'\r\nPHRASE=real four horse\r\n\
                    PEM=\"-----BEGIN PRIVATE KEY-----\nrealfive\n-----END PRIVATE KEY-----\"\nLOG_LEVEL=debug";
        let made = Made::from_file(file);
        assert!(!made.text.contains("real"), "{}", made.text);
        assert_eq!((made.text.len(), made.values.len()), (file.len(), 5));
        for kept in ["PORT=8080\r\n", "export DB_URL=\"postgres://app:", "@db.test/x\"", "LOG_LEVEL=debug"] {
            assert!(made.text.contains(kept), "{kept}");
        }
    }

    #[test]
    fn git_config_and_json_lose_their_tokens() {
        let file = "[remote]\n\turl = https://u:realone@git.test/a\n\textraheader = AUTHORIZATION: basic realtwo\n\
                    {\"client_secret\": \"realthree\"}\n";
        assert!(!Made::from_file(file).text.contains("real"));
    }

    #[test]
    fn a_certificate_is_no_secret() {
        let file = "-----BEGIN CERTIFICATE-----\nMIIB9k3Jd9Xq2LmZ8vB1nT5yW7cR4pH6sF0aGe\n-----END CERTIFICATE-----\n";
        assert_eq!(Made::from_file(file).text, file);
    }
}
