//! Issuing, rotating and revoking tokens.

use serde_json::json;

use super::caller::*;
use super::events::Events;
use crate::support::*;

#[tokio::test]
async fn a_token_ends_at_once_in_every_process_and_is_stored_nowhere() {
    let stack = TestStack::with(|options| for_traders(options).with(RoleKind::Api)).await;
    Tape::start(&stack).await;
    let elsewhere = Caller::operator(&stack).at(stack.url_of("api-2"));
    let first =
        elsewhere.with_token(stack.json(&["account", "create", "alice", "--cash", "500"]).await["token"].as_str());
    let id = first.accepted(&limit("buy", 1, 90)).await;
    let mut events = Events::open(&first, "?only_new=true", None).await;

    let second = elsewhere.with_token(stack.json(&["account", "rotate", "alice"]).await["token"].as_str());
    first.get("account/pnl").await.problem(401, "unauthorized");
    assert_eq!(events.next().await, None);
    assert_eq!(second.outcome(&id).await, json!(["open", null]));
    let token = second.token.as_ref().unwrap();
    assert_eq!(stack.count(&format!("SELECT count(*) FROM qd_tokens WHERE hash = sha256('{token}')")).await, 1);

    let mallory = elsewhere.open("mallory", 500).await;
    mallory.accepted(&limit("buy", 1, 90)).await;
    mallory.get(&format!("account/orders/{id}")).await.problem(404, "not_found");
    mallory.cancel(&id).await.problem(404, "not_found");

    stack.cli(&["account", "revoke", "alice"]).await.success();
    second.cancel(&id).await.problem(401, "unauthorized");
    assert!(stack.cli(&["account", "show", "alice"]).await.success().contains("revoked"));
    assert!(stack.cli(&["account", "create", "alice"]).await.failure().contains("already in use"));
    for process in stack.processes() {
        assert!(!process.log().contains(token) && !process.log().contains(stack.token()), "{}", process.name());
    }
}

#[tokio::test]
async fn the_api_needs_a_strong_operator_token() {
    let stack = TestStack::bare().await;
    for token in ["", "secret"] {
        let mut env = stack.env().clone();
        env.extend([("PICKET_TOKEN".into(), token.into()), ("PICKET_API_ADDR".into(), "127.0.0.1:0".into())]);
        assert!(picket_with(&env, &["api"]).await.failure().contains("set PICKET_TOKEN"));
    }
}
