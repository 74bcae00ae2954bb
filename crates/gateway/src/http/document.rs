//! What the OpenAPI document says of every route, so that no route has to.

use serde_json::{Value, json};
use utoipa::OpenApi;

use super::ApiError;

#[derive(OpenApi)]
#[openapi(
    info(title = "Bowline", description = "Sessions, turns and deliverables. Answers may gain fields."),
    components(schemas(ApiError))
)]
struct Frame;

pub fn complete(routes: utoipa::openapi::OpenApi) -> Value {
    let mut document = json!(Frame::openapi().merge_from(routes));
    document["components"]["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    document["security"] = json!([{"token": []}]);
    let content = json!({"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}});
    document["components"]["responses"] =
        json!({"Error": {"description": "Refused or failed", "content": content}});
    let paths = document["paths"].as_object_mut().into_iter().flat_map(|paths| paths.values_mut());
    for operation in paths.filter_map(Value::as_object_mut).flat_map(|methods| methods.values_mut()) {
        operation["responses"]["default"] = json!({"$ref": "#/components/responses/Error"});
    }
    document
}
