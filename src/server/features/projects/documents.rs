//! A project as the API shows it.

use serde::Serialize;

use crate::server::http::jsonapi::Resource;
use crate::server::model::Project;

#[derive(Serialize)]
pub struct ProjectAttributes {
    name: String,
    description: String,
}

pub fn project_resource(project: &Project) -> Resource<ProjectAttributes> {
    let attributes =
        ProjectAttributes { name: project.name.clone(), description: project.description.clone() };
    let resource = Resource::new("projects", &project.id, attributes);
    resource.in_organization()
}
