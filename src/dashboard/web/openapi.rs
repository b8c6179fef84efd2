//! The OpenAPI document. Its schemas come from the types that the handlers use.

use std::sync::LazyLock;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::api::{Comparison, Health, NewToken, Pair, Reason, WholeAudit};
use super::guard::Failure;
use crate::dashboard::intake::Payload;
use crate::dashboard::store::{
    Acceptance, Audit, AuditFilter, FindingFilter, ListedFinding, MintedToken, Page, Paging, Receipt, Server,
    ServerFilter, Token, Usage, UseFilter,
};

pub static DOCUMENT: LazyLock<Value> = LazyLock::new(document);

/// Those of a GET.
pub fn query_parameters(route: &str) -> Vec<&'static str> {
    let all = DOCUMENT["paths"][route]["get"]["parameters"].as_array().into_iter().flatten();
    all.filter(|it| it["in"] == "query").filter_map(|it| it["name"].as_str()).collect()
}

fn document() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let mut api = Api { schemas: settings.for_serialize().into_generator(), paths: json!({}) };
    api.route("get /api/health", "Whether the database answers").public().gives::<Health>("200");
    api.route("get /api/openapi.json", "This document").public().gives::<Value>("200");
    api.route("post /api/audits", "Store an audit. The answer is 200 if it was already stored")
        .takes::<Payload>()
        .gives::<Receipt>("201")
        .gives::<Receipt>("200");
    api.route("get /api/audits", "Audits, the newest first").asks::<AuditFilter>().lists::<Audit>();
    api.route("get /api/audits/{id}", "An audit, with its report").gives::<WholeAudit>("200");
    api.route("get /api/diff", "What changed between two audits").asks::<Pair>().gives::<Comparison>("200");
    api.route("get /api/servers", "Servers, with their latest audits").asks::<ServerFilter>().lists::<Server>();
    api.route("get /api/servers.csv", "The same, whole").asks::<ServerFilter>().gives_text("text/csv");
    api.route("get /api/servers/{id}", "A server").gives::<Server>("200");
    api.route("delete /api/servers/{id}", "Delete a server and its audits (admin)").gives_nothing();
    api.route("get /api/servers/{id}/accepted", "A server's accepted findings").lists::<Acceptance>();
    api.route("put /api/servers/{id}/accepted/{fingerprint}", "Accept a finding of the latest audit (admin)")
        .takes::<Reason>()
        .gives::<Acceptance>("200");
    api.route("delete /api/servers/{id}/accepted/{fingerprint}", "Reopen a finding (admin)").gives_nothing();
    api.route("get /api/findings", "The latest audits' findings").asks::<FindingFilter>().lists::<ListedFinding>();
    api.route("get /api/findings.csv", "The same, whole").asks::<FindingFilter>().gives_text("text/csv");
    api.route("get /api/uses", "Who reaches a host, or runs a program").asks::<UseFilter>().lists::<Usage>();
    api.route("get /api/tokens", "Tokens (admin)").lists::<Token>();
    api.route("post /api/tokens", "Mint a token (admin)").takes::<NewToken>().gives::<MintedToken>("201");
    api.route("delete /api/tokens/{id}", "Revoke a token (admin)").gives_nothing();
    api.route("get /badge/{key}", "A server's latest verdict").public().gives_text("image/svg+xml");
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
            path.split('/').filter_map(|it| it.strip_prefix('{')?.strip_suffix('}')).map(variable).collect();
        let json = &mut self.paths[path][method];
        *json = json!({"summary": summary, "parameters": variables});
        Operation { schemas: &mut self.schemas, json }.gives::<Failure>("default")
    }
}

/// What a client may leave out of a request is not required of it.
fn request_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

impl Operation<'_> {
    fn public(self) -> Self {
        self.json["security"] = json!([]);
        self
    }

    fn asks<T: JsonSchema>(self) -> Self {
        let schema = request_schema::<T>();
        let is_required = |name: &str| schema["required"].as_array().is_some_and(|names| names.contains(&name.into()));
        let parameter = |(name, field): (&String, _)| json!({"name": name, "in": "query", "required": is_required(name), "schema": field});
        if let Some(parameters) = self.json["parameters"].as_array_mut() {
            parameters.extend(schema["properties"].as_object().into_iter().flatten().map(parameter));
        }
        self
    }

    fn takes<T: JsonSchema>(self) -> Self {
        self.json["requestBody"] =
            json!({"required": true, "content": {"application/json": {"schema": request_schema::<T>()}}});
        self
    }

    fn gives<T: JsonSchema>(self, status: &str) -> Self {
        let content = json!({"application/json": {"schema": self.schemas.subschema_for::<T>()}});
        let description =
            if status == "default" { "Refused. With 429 and 503, Retry-After says when to try again" } else { "Done" };
        self.json["responses"][status] = json!({"description": description, "content": content});
        self
    }

    fn lists<T: JsonSchema>(self) {
        self.asks::<Paging>().gives::<Page<T>>("200");
    }

    fn gives_text(self, kind: &str) {
        self.json["responses"]["200"] =
            json!({"description": "Done", "content": {kind: {"schema": {"type": "string"}}}});
    }

    fn gives_nothing(self) {
        self.json["responses"]["204"] = json!({"description": "Done"});
    }
}
