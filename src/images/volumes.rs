//! The values of `-v` and `--mount`. The sandbox decides what is shown.

use super::{ImageError, refused};
use crate::sandbox::{self, Host};

#[derive(Debug)]
pub struct Volume {
    /// `None` for a named volume, whose real content is the engine's.
    source: Option<String>,
    target: String,
    is_read_only: bool,
}

impl Volume {
    /// `[SOURCE:]TARGET[:OPTIONS]`
    pub fn of_volume_flag(value: &str) -> Result<Self, ImageError> {
        let has_drive = value.starts_with(|c: char| c.is_ascii_alphabetic())
            && (value[1..].starts_with(":\\") || value[1..].starts_with(":/") && value[2..].contains(":/"));
        let start = 2 * usize::from(has_drive);
        let (source, rest) =
            value[start..].find(':').map_or(("", value), |at| (&value[..start + at], &value[start + at + 1..]));
        let is_a_path = source.starts_with(['.', '~']) || source.contains(['/', '\\']);
        let (target, options) = rest.split_once(':').unwrap_or((rest, ""));
        Self::new(Some(source).filter(|_| is_a_path), target, options.split(',').any(|it| it == "ro"), value)
    }

    /// `type=bind,source=SOURCE,target=TARGET`, which is one record of CSV.
    pub fn of_mount_flag(value: &str) -> Result<Self, ImageError> {
        let mut records = csv::ReaderBuilder::new().has_headers(false).from_reader(value.as_bytes()).into_records();
        let record = records.next().and_then(Result::ok).unwrap_or_default();
        let field = |names: &[&str]| {
            let mut fields = record.iter().filter_map(|field| field.split_once('='));
            fields.rfind(|(name, _)| names.contains(&name.to_lowercase().as_str())).map(|(_, value)| value)
        };
        let is_bind = field(&["type"]).is_some_and(|kind| kind.eq_ignore_ascii_case("bind"));
        let source = field(&["source", "src"]).filter(|source| is_bind && !source.is_empty());
        let is_read_only = record.iter().any(|field| ["ro", "readonly"].contains(&field))
            || field(&["ro", "readonly"]).is_some_and(|value| !["false", "0"].contains(&value));
        Self::new(source, field(&["target", "destination", "dst", "dest"]).unwrap_or_default(), is_read_only, value)
    }

    fn new(source: Option<&str>, target: &str, is_read_only: bool, written: &str) -> Result<Self, ImageError> {
        if !target.starts_with('/') {
            let help = "write `-v SOURCE:/TARGET`, or `--mount type=bind,source=SOURCE,target=/TARGET`";
            return refused(format!("the volume `{written}` has no absolute path in the container"), help);
        }
        Ok(Self { source: source.map(String::from), target: target.to_owned(), is_read_only })
    }

    pub fn on(&self, host: &Host) -> sandbox::Volume {
        sandbox::Volume {
            source: self.source.as_ref().map(|path| host.absolute(path)),
            target: self.target.clone(),
            is_read_only: self.is_read_only,
        }
    }
}
