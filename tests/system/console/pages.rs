//! What a person sees and does, by keyboard alone.

use serde_json::json;

use super::browser::Browser;
use crate::api::caller::{Caller, market};
use crate::support::*;

const MARKUP: &str = "<img src=x onerror=alert(1)>";
const LOUD: &str = r#"
PARAMS = {"note": "<img src=x onerror=alert(1)>"}

def on_bar(ctx):
    print(ctx.params.note)
    order_target(1)
    order(1000000)
    if ctx.position:
        fail(ctx.params.note)
"#;

/// No page is wider than a phone, none takes users' text for markup, and each follows the colour scheme.
async fn check_looks(browser: &mut Browser, name: &str) {
    for (width, scheme, background) in
        [(360, "light", "rgb(245, 246, 248)"), (1200, "dark", "rgb(15, 18, 23)"), (1200, "light", "rgb(245, 246, 248)")]
    {
        browser.emulate(width, scheme).await;
        browser.screenshot(&format!("{name}-{width}-{scheme}")).await;
        let looks = "[document.documentElement.scrollWidth <= innerWidth, getComputedStyle(document.body).backgroundColor, document.images.length]";
        assert_eq!(browser.eval(looks).await, json!([true, background, 1]), "{name} at {width} in {scheme}");
    }
    assert_eq!(browser.errors, [""; 0], "{name}");
}

#[tokio::test]
async fn an_operator_watches_and_steers() {
    let stack = TestStack::start().await;
    let (mut browser, url, bars) = (Browser::start().await, stack.url(), Bars::walk("S", 7, 300));
    browser.open(url).await;
    browser.until_shown("No accounts yet").await;
    check_looks(&mut browser, "empty").await;

    let sweep = ["--param", "fast=2..7", "--param", "slow=10..30:5", "--board", "trend"];
    stack.add_strategy("cross", picket_samples::SMA_CROSS, "S", &sweep).await;
    stack.add_strategy(&format!("{MARKUP}{}", "w".repeat(100)), LOUD, "S", &["--board", MARKUP]).await;
    stack.feed(&bars).await;
    stack.settle().await;
    let best = stack.json(&["leaderboard"]).await["entries"][0].clone();
    browser
        .until(&format!(
            "document.querySelector('tbody tr')?.textContent.includes('{}')",
            best["net_pnl"].as_str().unwrap().split('.').next().unwrap()
        ))
        .await;
    browser.until("document.querySelectorAll('.sparkline').length == 25").await;
    assert_eq!(browser.texts("tbody a").await, json!([]), "a stranger gets no links");
    browser.enter("[rel=next]", "").await;
    browser.until_shown("26–31 of 31").await;
    browser.enter("[name=search]", "CROSS-3-").await;
    browser.until_shown("1–5 of 5").await;
    let first = browser.texts("tbody tr:first-child :is(.rank, .name)").await;
    assert_eq!(stack.json(&["leaderboard", first[1].as_str().unwrap()]).await["rank"].to_string(), first[0]);
    browser.open(&format!("{url}/?board=trend")).await;
    browser.until_shown("1–25 of 30").await;

    browser.enter("a[href='/fleet']", "").await;
    browser.until("location.pathname == '/sign-in'").await;
    browser.enter("#token", "wrong").await;
    browser.until_shown("That token is wrong").await;
    check_looks(&mut browser, "sign-in").await;
    browser.enter("#token", stack.token()).await;
    browser.until("location.pathname == '/fleet'").await;
    assert_eq!(browser.eval("document.cookie").await, "");

    let owners = "new Set([...document.querySelectorAll('.shards li')].map(shard => shard.dataset.owner + shard.classList[1])).size";
    browser
        .until(&format!(
            "{owners} == 2 && !document.querySelector('.shards .unowned') && document.querySelector('.chart')"
        ))
        .await;
    browser.until_shown("For the order gateway").await;
    check_looks(&mut browser, "fleet").await;
    stack.process("worker-1").kill().await;
    browser.until(&format!("{owners} == 1 && document.querySelectorAll('.shards [data-owner]').length == 128")).await;

    browser.enter("a.name", "").await;
    browser.until_shown("Halted on the bar of 2000-01-02").await;
    assert_eq!(browser.texts("#failed").await, json!(["fail(ctx.params.note)"]));
    assert!(browser.texts(".log li").await[0].as_str().unwrap().ends_with(MARKUP));
    browser.until_shown("would raise the account's exposure").await;
    check_looks(&mut browser, "quarantined").await;

    browser.open(url).await;
    check_looks(&mut browser, "leaderboard").await;
    browser.open(&format!("{url}/accounts/1")).await;
    browser.until("document.querySelectorAll('.chart').length == 3 && document.querySelector('.chart .mark')").await;
    check_looks(&mut browser, "strategy").await;
    for (buttons, status) in [
        (&["[value=pause]"][..], "paused"),
        (&["[value=resume]"], "running"),
        (&["summary", "[value=flatten]"], "stopped"),
    ] {
        for button in buttons {
            browser.enter(button, "").await;
        }
        browser.until(&format!("document.querySelector('h1 .badge').textContent == '{status}'")).await;
        assert_eq!(stack.json(&["strategy", "show", "cross-2-10"]).await["status"], status);
    }

    browser.tab_to(".source").await;
    stack.process("api").kill().await;
    browser.until_shown("Reconnecting").await;
    stack.process("api").restart().await.unwrap();
    browser.until("pulse.dataset.state == 'Live'").await;
    assert_eq!(browser.eval("document.activeElement.matches('.source')").await, true, "an update keeps the focus");
    browser.enter("[action='/sign-out'] button", "").await;
    browser.until_shown("Sign in").await;
}

#[tokio::test]
async fn a_trader_follows_its_own_account_and_an_operator_a_shadow() {
    let wrong = Launch::from(RoleKind::worker_of("next")).env("PICKET_WRONG_INDICATOR", "1");
    let stack = TestStack::with(|options| options.workers(1).with(wrong)).await;
    let (mut browser, url, bars) = (Browser::start().await, stack.url(), Bars::walk("S", 7, 60));
    let trader = Caller::operator(&stack).open("alice", 10_000).await;
    stack.feed(&bars.slice(..20)).await;
    browser.open(&format!("{url}/sign-in?token={}", trader.token.as_ref().unwrap())).await;
    browser.until_shown("No orders yet").await;
    assert_eq!(browser.eval("location.href").await, format!("{url}/accounts/1"));
    trader.accepted(&market("buy", 5)).await;
    stack.feed(&bars.slice(..40)).await;
    browser.until("document.querySelectorAll('.chart .mark').length == 1").await;
    check_looks(&mut browser, "trader").await;
    stack.cli(&["account", "revoke", "alice"]).await.success();
    browser.until("location.pathname == '/sign-in'").await;

    browser.open(&format!("{url}/sign-in?token={}&next=/fleet", stack.token())).await;
    browser.until_shown("Gates of fleet next").await;
    stack.add_strategy("watched", "def on_bar(ctx):\n    ctx.state['average'] = sma(3)\n", "S", &[]).await;
    // The shadow compares only what comes after it has been seeded.
    let mut later = Bars::walk("S", 7, 2_000).0.into_iter().skip(40);
    eventually("the page shows the difference", async || {
        stack.feed(&Bars(later.next().into_iter().collect())).await;
        browser.eval("document.body.innerText.includes('watched')").await == true
    })
    .await;
    stack.cli(&["cutover", "set", "next", "25", "--force"]).await.success();
    browser.until("[...document.querySelectorAll('meter')].map(meter => meter.value).join() == '96,32'").await;
    check_looks(&mut browser, "cutover").await;
}
