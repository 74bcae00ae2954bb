//! Completes the OpenAPI document with what all routes share: the token, the error response, and path parameters.

use serde_json::{Map, Value, json};
use utoipa::OpenApi;

use super::ApiError;
use super::event_schemas::StreamEvent;

/// The operations whose body may be empty. utoipa can say that only of a body that may also be `null`.
const OPTIONAL_BODIES: [&str; 3] = ["create_session", "abort_turns", "upload_file"];

#[derive(OpenApi)]
#[openapi(
    info(title = "Bowline", description = "Sessions, turns and deliverables. Answers may gain fields."),
    components(schemas(ApiError, StreamEvent))
)]
struct Common;

/// The whole document, given what utoipa derived from the routes' annotations.
pub fn complete(routes: utoipa::openapi::OpenApi) -> Value {
    let mut document = json!(Common::openapi().merge_from(routes));
    document["security"] = json!([{"token": []}]);
    let components = &mut document["components"];
    components["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    let content = json!({"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}});
    components["responses"] = json!({"Error": {"description": "Refused or failed", "content": content}});
    // utoipa marks a flattened `Option` as required, but a turn has a report only once it has finished.
    if let Some(report) = components.pointer_mut("/schemas/Turn/allOf/0") {
        *report = json!({"anyOf": [report.take(), {"type": "object"}]});
    }
    let paths = document["paths"].as_object().into_iter().flatten();
    document["paths"] =
        paths.map(|(path, item)| complete_route(path, item.clone())).collect::<Map<_, _>>().into();
    document
}

/// Adds the error response and the path parameters to a route, and returns it under its OpenAPI path.
fn complete_route(route: &str, mut item: Value) -> (String, Value) {
    for operation in item.as_object_mut().into_iter().flat_map(|methods| methods.values_mut()) {
        operation["responses"]["default"] = json!({"$ref": "#/components/responses/Error"});
        if OPTIONAL_BODIES.iter().any(|id| operation["operationId"] == *id) {
            operation["requestBody"]["required"] = json!(false);
        }
    }
    let path = route.replace("{*", "{");
    let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let parameters = names.map(|name| {
        let description = match name {
            "id" => "The session's id or name".to_owned(),
            "path" => "Relative to the workspace. It may hold slashes".to_owned(),
            _ => format!("The {name}'s id"),
        };
        let schema = match name {
            "reply" | "result" => json!({"type": "integer", "minimum": 0, "maximum": u32::MAX}),
            "path" => json!({"type": "string", "minLength": 1, "pattern": r"^[^\x00-\x1f\x7f-\x9f]+$"}),
            _ => json!({"type": "string", "minLength": 1}),
        };
        json!({"name": name, "in": "path", "required": true, "description": description, "schema": schema})
    });
    if path.contains('{') {
        item["parameters"] = parameters.collect();
    }
    (path, item)
}
