//! The OpenAPI document. Its schemas come from the types that the handlers use.

use std::sync::LazyLock;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::admin::{NewToken, NewWebhook};
use super::api::{AuditPair, Comparison, Health, WholeAudit};
use super::guard::Failure;
use super::triage::Decision;
use crate::dashboard::intake::Payload;
use crate::dashboard::state::{Deployment, Sighting};
use crate::dashboard::store::{
    Acceptance, AddedWebhook, Audit, AuditFilter, FindingFilter, ListedFinding, MintedToken, Page, Paging, Receipt,
    Server, ServerFilter, Token, Usage, UseFilter, Webhook,
};

pub static DOCUMENT: LazyLock<Value> = LazyLock::new(document);

/// The names that this route's GET accepts.
pub fn query_parameters(route: &str) -> Vec<&'static str> {
    let all = DOCUMENT["paths"][route]["get"]["parameters"].as_array().into_iter().flatten();
    all.filter(|parameter| parameter["in"] == "query").filter_map(|parameter| parameter["name"].as_str()).collect()
}

fn document() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut api = Api { schemas: settings.for_serialize().into_generator(), paths: json!({}) };
    api.route("get /api/health", "Whether the database answers").public().response::<Health>("200");
    api.route("get /api/openapi.json", "This document").public().response::<Value>("200");
    api.route("post /api/audits", "Store an audit. The answer is 200 if it was already stored")
        .body::<Payload>()
        .response::<Receipt>("201")
        .response::<Receipt>("200");
    api.route("get /api/audits", "Audits, the newest first").query::<AuditFilter>().page_of::<Audit>();
    api.route("get /api/audits/{id}", "An audit, with its report").response::<WholeAudit>("200");
    api.route("get /api/diff", "What changed between two audits").query::<AuditPair>().response::<Comparison>("200");
    api.route("get /api/servers", "Servers, as all their reports show them")
        .query::<ServerFilter>()
        .page_of::<Server>();
    api.route("get /api/servers.csv", "The same, whole").query::<ServerFilter>().text_response("text/csv");
    api.route("get /api/servers/{id}", "A server").response::<Server>("200");
    api.route("delete /api/servers/{id}", "Delete a server and its audits (admin)").no_content();
    api.route("get /api/servers/{id}/accepted", "A server's accepted findings").page_of::<Acceptance>();
    api.route("put /api/servers/{id}/accepted/{fingerprint}", "Accept an open finding (admin)")
        .body::<Decision>()
        .response::<Acceptance>("200");
    api.route("delete /api/servers/{id}/accepted/{fingerprint}", "Reopen a finding (admin)").no_content();
    api.route("get /api/servers/{id}/deployments", "Where a server is in use").page_of::<Deployment>();
    api.route("get /api/servers/{id}/sightings", "What was denied or seen in real use").page_of::<Sighting>();
    api.route("get /api/findings", "Open findings").query::<FindingFilter>().page_of::<ListedFinding>();
    api.route("get /api/findings.csv", "The same, whole").query::<FindingFilter>().text_response("text/csv");
    api.route("get /api/uses", "Who used a host, a program or a file").query::<UseFilter>().page_of::<Usage>();
    api.route("get /api/tokens", "Tokens (admin)").page_of::<Token>();
    api.route("post /api/tokens", "Mint a token (admin)").body::<NewToken>().response::<MintedToken>("201");
    api.route("delete /api/tokens/{id}", "Revoke a token (admin)").no_content();
    api.route("get /api/webhooks", "Webhooks (admin)").page_of::<Webhook>();
    api.route("post /api/webhooks", "Add a webhook (admin)").body::<NewWebhook>().response::<AddedWebhook>("201");
    api.route("delete /api/webhooks/{id}", "Remove a webhook (admin)").no_content();
    api.route("get /badge/{key}", "A server's verdict").public().text_response("image/svg+xml");
    json!({
        "openapi": "3.1.0",
        "info": {"title": "mcp-behave dashboard", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}],
        "paths": api.paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": api.schemas.take_definitions(true),
        },
    })
}

struct Api {
    schemas: SchemaGenerator,
    paths: Value,
}

struct Operation<'a> {
    schemas: &'a mut SchemaGenerator,
    json: &'a mut Value,
}

impl Api {
    fn route(&mut self, route: &str, summary: &str) -> Operation<'_> {
        let (method, path) = route.split_once(' ').unwrap_or_default();
        let variable = |name: &str| {
            let schema = json!({"type": if name == "id" { "integer" } else { "string" }});
            json!({"name": name, "in": "path", "required": true, "schema": schema})
        };
        let variables: Vec<_> =
            path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')).map(variable).collect();
        let json = &mut self.paths[path][method];
        *json = json!({"summary": summary, "parameters": variables});
        Operation { schemas: &mut self.schemas, json }.response::<Failure>("default")
    }
}

/// What a client may leave out of a request is not required of it.
fn request_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

impl Operation<'_> {
    fn public(self) -> Self {
        self.json["security"] = json!([]);
        self
    }

    fn query<T: JsonSchema>(self) -> Self {
        let schema = request_schema::<T>();
        let is_required = |name: &str| schema["required"].as_array().is_some_and(|names| names.contains(&name.into()));
        let parameter = |(name, field): (&String, _)| json!({"name": name, "in": "query", "required": is_required(name), "schema": field});
        if let Some(parameters) = self.json["parameters"].as_array_mut() {
            parameters.extend(schema["properties"].as_object().into_iter().flatten().map(parameter));
        }
        self
    }

    fn body<T: JsonSchema>(self) -> Self {
        self.json["requestBody"] =
            json!({"required": true, "content": {"application/json": {"schema": request_schema::<T>()}}});
        self
    }

    fn response<T: JsonSchema>(self, status: &str) -> Self {
        let content = json!({"application/json": {"schema": self.schemas.subschema_for::<T>()}});
        let description =
            if status == "default" { "Refused. With 429 and 503, Retry-After says when to try again" } else { "Done" };
        self.json["responses"][status] = json!({"description": description, "content": content});
        self
    }

    fn page_of<T: JsonSchema>(self) {
        self.query::<Paging>().response::<Page<T>>("200");
    }

    fn text_response(self, kind: &str) {
        self.json["responses"]["200"] =
            json!({"description": "Done", "content": {kind: {"schema": {"type": "string"}}}});
    }

    fn no_content(self) {
        self.json["responses"]["204"] = json!({"description": "Done"});
    }
}
