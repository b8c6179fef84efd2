//! What every signed-in page has: the visitor, and the page's own address.

use std::borrow::Cow;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{Uri, header};
use jiff::Timestamp;
use url::form_urlencoded;

use crate::dashboard::web::App;
use crate::dashboard::web::auth::Session;
use crate::dashboard::web::openapi::query_parameters;
use crate::dashboard::web::problem::{Problem, Result};
use crate::text::{counted, readable_time};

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

    /// The export at `path` with this page's filters. It would refuse any other parameter.
    pub fn export(&self, path: &str) -> String {
        let known = query_parameters(path);
        link(path, self.query().filter(|(name, _)| known.contains(&&**name)))
    }

    /// This page from its start, with one parameter changed. An empty value takes it out.
    pub fn with(&self, name: &str, value: impl ToString) -> String {
        let others = self.query().filter(|(other, _)| other != name && other != "page");
        link(self.uri.path(), others.chain([(name.into(), value.to_string().into())]))
    }

    /// As in "3 days ago".
    pub fn ago(&self, time: &str) -> String {
        let seconds = Timestamp::now().as_second() - time.parse::<Timestamp>().unwrap_or_default().as_second();
        let units = [(365 * 86_400, "year"), (86_400, "day"), (3600, "hour"), (60, "minute")];
        let unit = units.into_iter().find(|(length, _)| seconds >= *length);
        unit.map_or("just now".to_owned(), |(length, name)| counted((seconds / length) as usize, name) + " ago")
    }

    pub fn when(&self, time: &str) -> String {
        readable_time(time)
    }
}

fn link<'a>(path: &str, parameters: impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)>) -> String {
    let given = parameters.filter(|(_, value)| !value.is_empty());
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}

pub fn encoded(value: &str) -> String {
    form_urlencoded::byte_serialize(value.as_bytes()).collect()
}
