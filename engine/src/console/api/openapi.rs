//! The OpenAPI document. Every schema in it is derived from a type, and every description from a doc comment.

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Map, Value, json};

use crate::{console::problem::ProblemBody, request::Verb};

pub(super) struct OpenApi {
    paths: Map<String, Value>,
    requests: SchemaGenerator,
    responses: SchemaGenerator,
}

impl Default for OpenApi {
    fn default() -> Self {
        let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
        let settings = settings.with_transform(RecursiveTransform(describe_variants));
        Self {
            paths: Map::new(),
            requests: settings.clone().for_deserialize().into_generator(),
            responses: settings.for_serialize().into_generator(),
        }
    }
}

impl OpenApi {
    pub fn command<V: Verb<Scope: JsonSchema> + JsonSchema, Response: JsonSchema>(&mut self) {
        let scope = V::Scope::json_schema(&mut self.requests).to_value();
        let verb = V::json_schema(&mut self.requests).to_value();
        let properties: Value =
            [&scope, &verb].into_iter().flat_map(properties).map(|(name, it)| (name, it.clone())).collect();
        let required: Vec<_> = [&scope, &verb].into_iter().flat_map(required).collect();
        let body =
            json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});

        let about = "A repeat with the same key changes nothing, and gives the latest result.";
        let key = parameter("Idempotency-Key", "header", about);
        let gives = self.json_of::<Response>();
        let mut post = self.operation(V::NAME, &verb, vec![key], gives);
        post["requestBody"] = json!({"required": true, "content": {"application/json": {"schema": body}}});
        self.paths.insert(format!("/{}", V::NAME), json!({ "post": post }));
    }

    pub fn query_parameters<Query: JsonSchema>(&mut self) -> Vec<Value> {
        let query = Query::json_schema(&mut self.requests).to_value();
        let parameters = properties(&query).map(|(name, schema)| {
            let required = required(&query).any(|required| required == name);
            json!({"name": name, "in": "query", "required": required, "description": schema["description"], "schema": schema})
        });
        parameters.collect()
    }

    pub fn json_of<Response: JsonSchema>(&mut self) -> Value {
        json!({"application/json": {"schema": self.responses.subschema_for::<Response>()}})
    }

    /// Describes a route that reads, and gives the names that its query may have.
    pub fn get<Query: JsonSchema>(&mut self, path: &str, parameters: Vec<Value>, gives: Value) -> Vec<String> {
        let in_query = parameters.iter().filter(|parameter| parameter["in"] == "query");
        let names = in_query.filter_map(|parameter| Some(parameter["name"].as_str()?.to_owned())).collect();
        let query = Query::json_schema(&mut self.requests).to_value();
        let name = match path {
            "told" | "report" => format!("personal-{path}"),
            _ => path.replace("conversations/{id}/", "").replace("s/{id}", ""),
        };
        let get = self.operation(&name, &query, parameters, gives);
        self.paths.insert(format!("/{path}"), json!({ "get": get }));
        names
    }

    fn operation(&mut self, name: &str, request: &Value, parameters: Vec<Value>, gives: Value) -> Value {
        let problem = self.json_of::<ProblemBody>();
        let responses = json!({
            "200": {"description": "Done as asked. What an agent made of a message is in the document.", "content": gives},
            "default": {"description": "It failed or was refused.", "content": problem},
        });
        json!({"operationId": name, "summary": request["description"], "parameters": parameters, "responses": responses})
    }

    /// All of the document but its `servers`, which depend on where the console is mounted.
    pub fn into_document(mut self) -> Value {
        let mut schemas = self.requests.take_definitions(true);
        schemas.extend(self.responses.take_definitions(true));
        json!({
            "openapi": "3.1.0",
            "info": {"title": "a2a-ledger", "version": env!("CARGO_PKG_VERSION")},
            "security": [{"token": []}],
            "paths": self.paths,
            "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        })
    }
}

/// A variant that holds data is an object with one property. This gives that property the variant's description.
fn describe_variants(schema: &mut Schema) {
    for variant in schema.get_mut("oneOf").and_then(Value::as_array_mut).into_iter().flatten() {
        let description = variant["description"].clone();
        let properties = variant.get_mut("properties").and_then(Value::as_object_mut);
        for property in properties.into_iter().flat_map(Map::values_mut) {
            property["description"] = description.clone();
        }
    }
}

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn required(schema: &Value) -> impl Iterator<Item = &Value> {
    schema["required"].as_array().into_iter().flatten()
}

pub(super) fn parameter(name: &str, place: &str, description: &str) -> Value {
    json!({"name": name, "in": place, "required": place == "path", "description": description, "schema": {"type": "string"}})
}
