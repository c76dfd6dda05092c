//! The OpenAPI document. What all of a group's operations share is added here, once.

use axum::body::Bytes;
use picket_api::{PREFIX, Problem};
use utoipa::OpenApi as _;
use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Object, OpenApi, Ref, Required, ResponseBuilder, SecurityRequirement, Type};

use super::Routes;
use crate::http_error;

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        title = "Picket",
        description = "Amounts are exact decimals: strings in answers, and strings or numbers in requests. \
                       Times are RFC 3339. Every refusal is an RFC 9457 problem document.",
    ),
    components(schemas(Problem))
)]
struct Head;

#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Anyone,
    Account,
    Operator,
}

impl Audience {
    fn name(self) -> &'static str {
        match self {
            Self::Anyone => "anyone",
            Self::Account => "account",
            Self::Operator => "operator",
        }
    }
}

pub fn describe(mut routes: Routes, audience: Audience) -> Routes {
    for (path, item) in &mut routes.get_openapi_mut().paths.paths {
        for (method, operation) in [("get", &mut item.get), ("post", &mut item.post), ("delete", &mut item.delete)] {
            if let Some(operation) = operation {
                complete(operation, method, path, audience);
            }
        }
    }
    routes
}

fn complete(operation: &mut Operation, method: &str, path: &str, audience: Audience) {
    // One handler may serve several paths, so its name is not unique.
    operation.operation_id =
        Some(format!("{method}{path}").replace("/{", "_by_").replace('}', "").replace(['/', '-'], "_"));
    operation.tags = Some(vec![audience.name().into()]);
    if audience != Audience::Anyone {
        operation.security = Some(vec![SecurityRequirement::new(audience.name(), [""; 0])]);
    }
    if path.contains("{name}") {
        let name = ParameterBuilder::new().name("name").parameter_in(ParameterIn::Path).required(Required::True);
        let example = match path.split('/').nth(1) {
            Some("strategies") => "hold",
            Some("fleets") => "main",
            _ => "alice",
        };
        let name = name.schema(Some(Object::with_type(Type::String))).example(Some(example.into())).build();
        operation.parameters.get_or_insert_default().insert(0, name.into());
    }
    for (statuses, meaning) in [("4XX", "The request was refused"), ("503", "PostgreSQL is away; see Retry-After")] {
        let content = Content::new(Some(Ref::from_schema_name("Problem")));
        let response = ResponseBuilder::new().description(meaning).content(http_error::MEDIA_TYPE, content);
        operation.responses.responses.insert(statuses.into(), response.build().into());
    }
}

pub fn render(routes: OpenApi) -> Bytes {
    let mut document = Head::openapi().nest(PREFIX, routes);
    document.info.license = None;
    for audience in [Audience::Account, Audience::Operator] {
        let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        document.components.get_or_insert_default().add_security_scheme(audience.name(), bearer);
    }
    document.to_json().expect("the document is plain data").into()
}
