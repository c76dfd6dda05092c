//! Dates, zones and unfinished bars.

use picket_bar_files::{Contents, ReadOptions, read};
use picket_trading::time_zone;
use serde_json::json;

use crate::support::*;

fn file(times: &[impl AsRef<str>]) -> String {
    let rows =
        times.iter().zip(10..).map(|(time, price)| format!("{},{price},{price},{price},{price}\n", time.as_ref()));
    "time,open,high,low,close\n".to_owned() + &rows.collect::<String>()
}

fn check(times: &[&str], zone: &str) -> Contents {
    read(file(times).as_bytes(), &ReadOptions { zone: time_zone(zone), ..ReadOptions::default() }).unwrap()
}

fn opens(file: &Contents) -> Vec<String> {
    file.symbols[0].bars.iter().map(|bar| bar.time.timestamp().strftime("%m-%d %H:%M").to_string()).collect()
}

#[test]
fn a_daily_bar_is_the_date_in_its_file() {
    for (times, zone) in [
        (["2024-05-30 00:00+09:00", "2024-05-31 00:00+09:00"], "UTC"),
        (["2024-05-30 20:00-05:00", "2024-05-31 20:00-05:00"], "UTC"),
        (["2024-05-30", "2024-05-31"], "Pacific/Auckland"),
        (["1716994800", "1717081200"], "Asia/Tokyo"),
        (["1717027200", "1717113600"], "America/New_York"),
    ] {
        let file = check(&times, zone);
        assert_eq!(opens(&file), ["05-30 00:00", "05-31 00:00"], "{times:?}");
        assert_eq!(file.last.unwrap().time, file.symbols[0].bars[1].time);
    }
}

#[test]
fn daily_bars_at_an_eastern_midnight_that_name_no_date_ask_for_their_zone() {
    let asks = |times: [&str; 2]| {
        let notes = read(file(&times).as_bytes(), &ReadOptions::default()).unwrap().notes;
        notes.iter().any(|note| note.contains("--timezone"))
    };
    assert!(asks(["1716994800", "1717081200"]));
    assert!(!asks(["1716989400", "1717075800"]) && !asks(["2024-05-30 16:00", "2024-05-31 16:00"]));
}

#[test]
fn a_named_zone_follows_its_clocks_through_the_hour_that_comes_twice() {
    let mut times =
        ["00:30", "01:00", "01:30", "01:00", "01:30", "02:00", "02:30"].map(|time| format!("2024-11-03 {time}"));
    let expected = ["04:30", "05:00", "05:30", "06:00", "06:30", "07:00", "07:30"].map(|time| format!("11-03 {time}"));
    for _ in 0..2 {
        assert_eq!(opens(&check(&times.each_ref().map(String::as_str), "America/New_York")), expected);
        times.reverse();
    }
    assert_eq!(opens(&check(&["2024-01-02 09:30Z", "2024-01-02 10:30"], "Asia/Tokyo")), ["01-02 01:30", "01-02 09:30"]);
}

#[test]
fn an_extra_row_inside_the_last_bar_is_left_out_by_name() {
    for (times, timeframe, bars) in [
        (["2023-03-06", "2023-03-13", "2023-03-20", "2023-03-22"], "1w", 3),
        (["2023-03-03", "2023-03-10", "2023-03-17", "2023-03-24"], "1w", 4),
        (["2023-01-01", "2023-02-01", "2023-03-01", "2023-03-22"], "1mo", 3),
        (["2023-01-31", "2023-02-28", "2023-03-31", "2023-04-28"], "1mo", 4),
        (["2023-03-06", "2023-03-07", "2023-03-08", "2023-03-08 15:12"], "1d", 3),
    ] {
        let file = check(&times, "UTC");
        assert_eq!(
            (file.timeframe.unwrap().to_string(), file.symbols[0].bars.len()),
            (timeframe.into(), bars),
            "{times:?}"
        );
        assert_eq!(file.notes.iter().any(|note| note.contains("line 5 is an unfinished extra")), bars == 3);
    }
}

#[tokio::test]
async fn a_month_that_has_not_ended_is_unfinished() {
    let stack = TestStack::start().await;
    // The last is next month, so that the test cannot fall on the turn of one.
    let month = picket_platform::now().date().first_of_month();
    let path = stack
        .file("m.csv", file(&[-3, -2, -1, 1].map(|months| (month + jiff::Span::new().months(months)).to_string())));
    assert!(stack.json(&["bars", "check", &path]).await["notes"].to_string().contains("unfinished"));
    stack.cli(&["bars", "replay", &path, "--symbol", "M"]).await.failure();
    let replayed = stack.json(&["bars", "replay", &path, "--symbol", "M", "--skip-invalid"]).await;
    assert_eq!((&replayed["timeframe"], &replayed["stored"]), (&json!("1mo"), &json!(3)));
}

#[tokio::test]
async fn a_scripts_zone_moves_the_calendar_of_shorter_bars_only() {
    let folder = Folder::new();
    let source =
        "TIMEZONE = 'America/New_York'\ndef on_bar(ctx):\n    print(ctx.bar.date, ctx.bar.hour, bar(1).hour)\n";
    let script = folder.file("s.star", source);
    for (times, expected) in [
        (
            &["2024-03-08 14:00", "2024-03-08 15:00", "2024-03-11 13:00", "2024-03-12 01:00"][..],
            json!(["2024-03-08 10 9", "2024-03-11 9 10", "2024-03-11 21 9"]),
        ),
        (&["2024-03-07", "2024-03-08"], json!(["2024-03-08 0 0"])),
    ] {
        let bars = folder.file("s.csv", &file(times));
        let result = picket(&["backtest", &script, "--bars", &bars, "--logs", "--json"]).await.json();
        assert_eq!(crate::api::caller::pluck(&result["results"][0]["logs"], "text"), expected);
    }
}
