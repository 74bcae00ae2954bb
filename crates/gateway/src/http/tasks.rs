//! The route that lists the tasks which the operator has named.

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use crate::hub::Hub;

#[derive(Serialize, ToSchema)]
pub struct Tasks {
    tasks: Vec<NamedTask>,
}

#[derive(Serialize, ToSchema)]
struct NamedTask {
    name: String,
    /// A hash of its contracts and checks, by which a caller who has the task's file can tell that it is the same.
    digest: String,
}

/// List the tasks that a turn can name
#[utoipa::path(get, path = "/v1/tasks", tag = "turns", responses((status = 200, description = "By name", body = Tasks)))]
pub async fn list_tasks(State(hub): State<Hub>) -> Json<Tasks> {
    let tasks = hub.tasks.iter().map(|(name, file)| NamedTask {
        name: name.clone(),
        digest: crate::digest(&file.clone().into_task()),
    });
    Json(Tasks { tasks: tasks.collect() })
}
