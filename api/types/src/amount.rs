//! The schema of an amount in a request, which may also be a JSON number.

use utoipa::openapi::schema::{ObjectBuilder, SchemaType};
use utoipa::openapi::{RefOr, Schema, Type};
use utoipa::{PartialSchema, ToSchema};

pub struct Amount;

impl ToSchema for Amount {}

impl PartialSchema for Amount {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new()
            .schema_type(SchemaType::from_iter([Type::String, Type::Number]))
            .pattern(Some(r"^[0-9]+(\.[0-9]+)?$"))
            .description(Some("A decimal, read exactly."))
            .into()
    }
}
