//! The style sheet, the script and the icon, from inside the binary.

use std::sync::LazyLock;

use axum::http::header;
use axum::response::IntoResponse;
use picket_report::chart;
use sha2::{Digest, Sha256};

use crate::http_error::{Answer, HttpError};
use crate::input::Path;

const ASSETS: [(&str, &str, &[&str]); 3] = [
    ("console.css", "text/css; charset=utf-8", &[chart::STYLE, include_str!("assets/console.css")]),
    ("live.js", "text/javascript; charset=utf-8", &[include_str!("assets/live.js")]),
    ("icon.svg", "image/svg+xml", &[include_str!("assets/icon.svg")]),
];

/// Changes with the contents, so that browsers may keep them.
pub fn url(name: &str) -> String {
    static VERSION: LazyLock<String> =
        LazyLock::new(|| hex::encode(&Sha256::digest(ASSETS.map(|(.., parts)| parts.concat()).concat())[..6]));
    format!("/assets/{name}?{}", *VERSION)
}

pub async fn serve(Path(name): Path<String>) -> Answer<impl IntoResponse> {
    let (_, media_type, parts) = ASSETS
        .into_iter()
        .find(|asset| asset.0 == name)
        .ok_or_else(|| HttpError::not_found("there is no such file"))?;
    Ok(([(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "max-age=86400")], parts.concat()))
}
