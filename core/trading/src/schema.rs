//! How amounts and times are written in JSON, for the OpenAPI document.

use std::borrow::Cow;

use utoipa::openapi::schema::{KnownFormat, ObjectBuilder, SchemaFormat};
use utoipa::openapi::{RefOr, Schema, Type};
use utoipa::{PartialSchema, ToSchema};

use crate::{Money, Price, Quantity, Ratio, Split, Time, Timeframe, Trail, WrittenTime};

macro_rules! strings {
    ($($($type:ty),+ => $name:literal, $schema:expr;)*) => {$($(
        impl ToSchema for $type {
            fn name() -> Cow<'static, str> {
                $name.into()
            }
        }

        impl PartialSchema for $type {
            fn schema() -> RefOr<Schema> {
                $schema.into()
            }
        }
    )+)*};
}

fn string() -> ObjectBuilder {
    ObjectBuilder::new().schema_type(Type::String)
}

strings! {
    Money, Price, Quantity, Ratio, Split, Trail => "Decimal",
        string().pattern(Some(r"^-?[0-9]+(\.[0-9]+)?$")).description(Some("An exact decimal."));
    Time, WrittenTime => "Instant", string().format(Some(SchemaFormat::KnownFormat(KnownFormat::DateTime)));
    Timeframe => "Timeframe", string().pattern(Some("^[1-9][0-9]*[smhdw]$|^1mo$")).examples(["1d"]);
}
