//! Reading which page of a list is wanted.

use picket_api::{PAGE_ROWS, Paging};
use picket_trading::AccountId;

use crate::directory::Bookmark;
use crate::http_error::{Answer, HttpError};
use crate::{input, limits};

pub fn limit(limit: Option<u32>) -> Answer<u32> {
    input::count("limit", limit.unwrap_or(limits::DEFAULT_PAGE_ROWS), PAGE_ROWS)
}

/// Its account is 0 if the cursor names none.
pub fn cursor(page: &Paging) -> Answer<Option<Bookmark>> {
    let read = |text: &str| {
        let (account, number) = text.split_once('-').unwrap_or(("0", text));
        let part = |part: &str| u64::try_from(part.parse::<i64>().ok()?).ok();
        let bookmark = part(account).zip(part(number)).map(|(id, number)| Bookmark { account: AccountId(id), number });
        bookmark.ok_or_else(|| HttpError::invalid("after", "must be a row's id or number"))
    };
    page.after.as_deref().map(read).transpose()
}

pub fn number(page: &Paging) -> Answer<Option<u64>> {
    Ok(cursor(page)?.map(|bookmark| bookmark.number))
}
