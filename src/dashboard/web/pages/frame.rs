//! What every signed-in page has: the visitor, and the page's own address.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{Uri, header};
use jiff::Timestamp;
use url::form_urlencoded;

use crate::dashboard::web::App;
use crate::dashboard::web::auth::Session;
use crate::dashboard::web::problem::{Problem, Result};
use crate::text::counted;

pub struct Frame {
    pub session: Session,
    uri: Uri,
    /// What to give to `push`.
    pub origin: String,
}

impl FromRequestParts<App> for Frame {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self> {
        let host = request.headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        let public = app.settings.public_urls.first().map(|url| url.origin().ascii_serialization());
        let origin = public.unwrap_or(format!("http://{host}"));
        Ok(Self { session: Session::from_request_parts(request, app).await?, uri: request.uri.clone(), origin })
    }
}

impl Frame {
    pub fn is_admin(&self) -> bool {
        self.session.caller.is_admin()
    }

    pub fn is_at(&self, path: &str) -> bool {
        self.uri.path() == path
    }

    fn query(&self) -> form_urlencoded::Parse<'_> {
        form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes())
    }

    /// The value of one field of the query, or nothing.
    pub fn parameter(&self, name: &str) -> String {
        self.query().find(|(known, _)| known == name).map(|(_, value)| value.into_owned()).unwrap_or_default()
    }

    pub fn selected(&self, name: &str, value: impl ToString) -> &'static str {
        if self.parameter(name).eq_ignore_ascii_case(&value.to_string()) { "selected" } else { "" }
    }

    /// This page's filters, for another path.
    pub fn filtered(&self, path: &str) -> String {
        let filters = self.query().filter(|(name, value)| name != "page" && !value.is_empty());
        format!("{path}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(filters).finish())
    }

    pub fn at_page(&self, page: u32) -> String {
        let start = self.filtered(self.uri.path());
        format!("{start}{}page={page}", if start.ends_with('?') { "" } else { "&" })
    }

    /// As in "3 days ago".
    pub fn ago(&self, time: &str) -> String {
        let seconds = Timestamp::now().as_second() - time.parse::<Timestamp>().unwrap_or_default().as_second();
        let units = [(365 * 86_400, "year"), (86_400, "day"), (3600, "hour"), (60, "minute")];
        let unit = units.into_iter().find(|(length, _)| seconds >= *length);
        unit.map_or("just now".to_owned(), |(length, name)| counted((seconds / length) as usize, name) + " ago")
    }

    /// As in "2026-01-31 12:00 UTC".
    pub fn when(&self, time: &str) -> String {
        time.parse::<Timestamp>().unwrap_or_default().strftime("%Y-%m-%d %H:%M UTC").to_string()
    }
}

pub fn encoded(value: &str) -> String {
    form_urlencoded::byte_serialize(value.as_bytes()).collect()
}
