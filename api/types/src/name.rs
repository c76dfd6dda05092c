//! A symbol, an account or a board may have any name that can be shown, typed and put in a URL.

const MAX_NAME_BYTES: usize = 200;

#[derive(Debug, thiserror::Error)]
#[error("{field} {start:?} {fault}")]
pub struct NameError {
    field: String,
    start: String,
    fault: String,
}

pub fn check_name(field: &str, name: &str) -> Result<(), NameError> {
    let fault = if name.is_empty() || name.len() > MAX_NAME_BYTES {
        format!("must be 1 to {MAX_NAME_BYTES} bytes long")
    } else if name.contains(char::is_control) || name.trim() != name {
        "must have no control characters, and no space at either end".into()
    } else if name == "." || name == ".." {
        "must be more than dots".into()
    } else {
        return Ok(());
    };
    Err(NameError { field: field.into(), start: name.chars().take(60).collect(), fault })
}
